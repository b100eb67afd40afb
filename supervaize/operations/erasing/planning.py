"""Working out what goes with what was found, and what must be left alone."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef
from django.utils import timezone

from approvals.models import ApprovalRequest, File
from cases.models import Case, Job, JobQuerySet, Step
from scheduling.models import OUTSTANDING, Occurrence, Work
from supervaize.operations.erasing import finding, rows
from supervaize.operations.erasing.finding import Found
from supervaize.operations.models import Receipt
from supervaize.protocol.erasures import LeftAlone
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import facts

# So that no manager can hide whom yesterday's payment went to.
OPERATORS_ALONE_FOR = timedelta(days=30)
_OPEN = "It is in a job that is open, or that has an unspent approval or an unknown outcome."
_RECENT = "It ended under 30 days ago, so only the operator can erase it."
# Not listed, since nobody asked for it to go.
_NOT_THAT_OLD = "It is not that old."


@dataclass
class Plan:
    """What is to go. It is stored before anything goes, so that a crash loses none of it."""

    # Each id, with the keys of the steps that record its decisions and outcomes.
    requests: dict[str, list[int]] = field(default_factory=dict)
    cases: list[int] = field(default_factory=list)
    # The jobs that go whole, and those that keep other cases and lose only their own text.
    jobs: list[int] = field(default_factory=list)
    blanked_jobs: list[int] = field(default_factory=list)
    # Of those, the ones whose id is to be replaced as well.
    renamed_jobs: list[int] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    events: list[int] = field(default_factory=list)
    receipts: list[int] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    occurrences: list[int] = field(default_factory=list)
    refusals: list[int] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        counted = {name: len(getattr(self, name)) for name in ("requests", "cases", "files")}
        jobs = len(self.jobs) + len(self.blanked_jobs)
        return {**counted, "jobs": jobs, "events": len(self.events)}


def settled_jobs() -> JobQuerySet:
    """The jobs in which nothing more can happen by itself."""
    requests = ApprovalRequest.objects.filter(job=OuterRef("pk"))
    return Job.objects.filter(
        ~Exists(Work.objects.filter(job=OuterRef("pk"), status__in=OUTSTANDING)),
        ~Exists(requests.pending()),
        ~Exists(requests.redeemable().exclude(action_name="")),
        ~Exists(requests.filter(redemption__outcome_status="")),
        finished_at__isnull=False,
    )


class Planner:
    def __init__(self, actor: Actor, found: Found, *, cutoff: datetime | None = None) -> None:
        """With `cutoff`, whatever went on after that time stays."""
        self._workspace, self._found, self._cutoff = actor.workspace, found, cutoff
        self._protected_after = timezone.now() - OPERATORS_ALONE_FOR
        self._is_operator = actor.is_installation
        self.plan, self.left = Plan(), list[LeftAlone]()
        # Why each job that has been looked at must stay as it is, or None if it need not.
        self._hindrances: dict[int, str | None] = {}
        self._job_ids: dict[int, str] = {}
        # The jobs that lose a request or a case, and the files that are gone or going.
        self._jobs_of_requests: set[int] = set()
        self._jobs_of_cases: set[int] = set()
        self._file_ids: set[str] = set()

    def make(self) -> Plan:
        self._widen()
        events = self._events()
        self._plan_requests(events)
        self._plan_cases()
        self._plan_jobs()
        self._plan_files()
        self._plan_other_events(events)
        self._plan_leftovers()
        for kind, name in sorted(self._found.settings):
            self._leave("setting", name, f"A manager set this {kind}, and has to change it.")
        return self.plan

    def _widen(self) -> None:
        """Add the requests of the cases that were found, and those that attach a found file."""
        found, ids = (
            self._found,
            ApprovalRequest.objects.values_list("approval_request_id", flat=True),
        )
        found.requests |= set(rows.where_in(ids, "case", found.cases))
        if self._cutoff is None:
            found.requests |= set(rows.where_in(ids, "files", found.files))

    def _events(self) -> list[dict[str, Any]]:
        """The whole events that could go, each with the few details that say whose it is."""
        kept = []
        for event in finding.whole_events(self._workspace, "details"):
            details, name = event.pop("details"), event["event"]
            event["request"] = details.get("approval_request_id") if name == "grant.given" else None
            if name.startswith(facts.ABOUT_A_REQUEST):
                event["request"] = event["subject"]
                event["files"] = [file["file_id"] for file in details.get("attachments") or ()]
            if event["request"] is None or event["request"] in self._found.requests:
                kept.append(event)
        return kept

    def _plan_requests(self, events: list[dict[str, Any]]) -> None:
        jobs, own_events = defaultdict(list), defaultdict(list)
        rounds = self._workspace.requests.values_list("approval_request_id", "job")
        for request_id, job in rows.where_in(rounds, "approval_request_id", self._found.requests):
            jobs[request_id].append(job)
        for event in events:
            own_events[event["request"]].append(event)
        self._look_at(job for some in jobs.values() for job in some)
        for request_id in sorted(self._found.requests):
            causes = [self._hindrances[job] for job in jobs[request_id]]
            causes += [self._why_too_new(event["at"]) for event in own_events[request_id]]
            if self._may_go("request", request_id, *causes):
                self.plan.requests[request_id] = []
                self.plan.events += [event["pk"] for event in own_events[request_id]]
                self._file_ids.update(*(event.get("files", ()) for event in own_events[request_id]))
        self._jobs_of_requests = {job for one in self.plan.requests for job in jobs[one]}
        recorded = Step.objects.filter(step_type__in=finding.OF_A_REQUEST).values_list(
            "pk", "payload"
        )
        for pk, payload in rows.where_in(recorded, "case__job", self._jobs_of_requests):
            self.plan.requests.get((payload or {}).get("approval_request_id", ""), []).append(pk)

    def _plan_cases(self) -> None:
        going = self._workspace.requests.filter(case__implicit=True).values_list("case", flat=True)
        keys = self._found.cases | set(
            rows.where_in(going, "approval_request_id", self.plan.requests)
        )
        asked = ApprovalRequest.objects.values_list("case", "approval_request_id")
        staying = {
            case
            for case, one in rows.where_in(asked, "case", keys)
            if one not in self.plan.requests
        }
        cases = sorted(
            rows.where_in(Case.objects.values_list("pk", "job", "case_id", "implicit"), "pk", keys)
        )
        self._look_at(job for _, job, *_ in cases)
        for pk, job, case_id, is_implicit in cases:
            cause = self._hindrances[job] or ("A request in it stays." if pk in staying else None)
            # The request of an implicit one is listed already.
            is_silent = cause and (is_implicit or (self._cutoff and pk in staying))
            if not is_silent and self._may_go("case", f"{self._job_ids[job]}/{case_id}", cause):
                self.plan.cases.append(pk)
                self._jobs_of_cases.add(job)

    def _plan_jobs(self) -> None:
        keys, going = self._found.jobs | self._jobs_of_cases, set(self.plan.cases)
        cases = rows.where_in(Case.objects.values_list("pk", "job"), "job", keys)
        keeping_cases = {job for pk, job in cases if pk not in going}
        implicit = set(
            rows.where_in(
                Job.objects.filter(implicit=True).values_list("pk", flat=True), "pk", keys
            )
        )
        self._look_at(keys)
        for job in sorted(keys):
            if job in implicit and job in keeping_cases:
                continue
            if job not in keeping_cases and self._may_go(
                "job", self._job_ids[job], self._hindrances[job]
            ):
                self.plan.jobs.append(job)
            elif job in keeping_cases & self._found.jobs and self._may_go(
                "job", self._job_ids[job], self._hindrances[job]
            ):
                self.plan.blanked_jobs.append(job)

    def _plan_files(self) -> None:
        """A file that was found or attached goes, unless a request that stays has it too."""
        own = self._workspace.files.values_list("pk", flat=True)
        attached = set(rows.where_in(own, "requests__approval_request_id", self.plan.requests))
        keys = self._found.files | attached | set(rows.where_in(own, "file_id", self._file_ids))
        uses = File.requests.through.objects.values_list(
            "file", "approvalrequest__approval_request_id"
        )
        staying = {
            file for file, one in rows.where_in(uses, "file", keys) if one not in self.plan.requests
        }
        files = File.objects.values_list("pk", "file_id", "uploaded_at")
        for pk, file_id, uploaded_at in sorted(rows.where_in(files, "pk", keys)):
            self._file_ids.discard(file_id)
            if pk not in staying and self._may_go("file", file_id, self._why_too_new(uploaded_at)):
                self.plan.files.append(pk)
                self._file_ids.add(file_id)

    def _plan_other_events(self, events: list[dict[str, Any]]) -> None:
        jobs = [*self.plan.jobs, *self.plan.blanked_jobs]
        dismissed = Work.objects.exclude(dismissal="").values_list("public_id", flat=True)
        going = {
            "job": {self._job_ids[job] for job in jobs},
            "file": self._file_ids,
            "work": set(rows.where_in(dismissed, "job", jobs)),
        }
        others = [(event, *_about(event)) for event in events if event["request"] is None]
        named = {
            name
            for event, kind, name in others
            if kind == "job" and event["pk"] in self._found.events
        }
        live = dict(
            rows.where_in(self._workspace.jobs.values_list("job_id", "pk"), "job_id", named)
        )
        self._look_at(live.values())
        for event, kind, name in others:
            cause = self._hindrances[live[name]] if kind == "job" and name in live else None
            cause = cause or self._why_too_new(event["at"])
            is_found = event["pk"] in self._found.events
            if name in going.get(kind, ()) or (
                is_found and self._may_go("event", f"{event['event']} {name}", cause)
            ):
                self.plan.events.append(event["pk"])

    def _plan_leftovers(self) -> None:
        """What only repeats the above: receipts, and notes of what was sent or skipped."""
        jobs = {
            *self._jobs_of_requests,
            *self._jobs_of_cases,
            *self.plan.jobs,
            *self.plan.blanked_jobs,
        }
        job_ids = {self._job_ids[job] for job in jobs}
        receipts = list(rows.scan(self._workspace, Receipt, "job_id", "created_at", at_once=500))
        named = {one["job_id"] for one in receipts if one["pk"] in self._found.receipts}
        live = dict(
            rows.where_in(self._workspace.jobs.values_list("job_id", "pk"), "job_id", named)
        )
        self._look_at(live.values())
        for one in receipts:
            cause = self._hindrances[live[one["job_id"]]] if one["job_id"] in live else None
            is_free = not (cause or self._why_too_new(one["created_at"]))
            if one["job_id"] in job_ids or (is_free and one["pk"] in self._found.receipts):
                self.plan.receipts.append(one["pk"])
        unplaced = Receipt.objects.filter(workspace=self._workspace, job_id="").values_list(
            "pk", "packed"
        )
        for pk, packed in unplaced.iterator() if self._file_ids else ():
            answer = finding.answer_in(packed)
            if isinstance(answer, dict) and answer["record"].get("file_id") in self._file_ids:
                self.plan.receipts.append(pk)
        ended = Work.objects.values_list("pk", "finished_at")
        self.plan.messages = [
            pk
            for pk, at in rows.where_in(ended, "pk", self._found.messages)
            if at and not self._why_too_new(at)
        ]
        # A retry would not find what it had done, and would do it again.
        failed = Work.objects.calls().filter(status=WorkStatus.FAILED, step=None)
        self.plan.messages += rows.where_in(failed.values_list("pk", flat=True), "job", jobs)
        noted = Occurrence.objects.values_list("pk", "due_at")
        self.plan.occurrences = [
            pk
            for pk, at in rows.where_in(noted, "pk", self._found.occurrences)
            if not self._why_too_new(at)
        ]
        self.plan.refusals = sorted(self._found.refusals)

    def _look_at(self, jobs: Iterable[int]) -> None:
        unseen = set(jobs) - self._hindrances.keys()
        settled = set(rows.where_in(settled_jobs().values_list("pk", flat=True), "pk", unseen))
        # Until it is read: one that is pruned meanwhile is left to a later run.
        self._hindrances |= dict.fromkeys(unseen, _OPEN)
        self._job_ids |= dict.fromkeys(unseen, "")
        read = Job.objects.values_list("pk", "job_id", "finished_at", "last_news_at")
        for pk, job_id, finished_at, last_news_at in rows.where_in(read, "pk", unseen):
            self._job_ids[pk] = job_id
            if pk in settled and finished_at:
                self._hindrances[pk] = self._why_too_new(max(finished_at, last_news_at))

    def _why_too_new(self, moment: datetime) -> str | None:
        if self._cutoff and moment >= self._cutoff:
            return _NOT_THAT_OLD
        return _RECENT if moment > self._protected_after and not self._is_operator else None

    def _may_go(self, kind: Any, name: str, *causes: str | None) -> bool:
        cause = next(
            (one for one in (_OPEN, _NOT_THAT_OLD, *causes) if one and one in causes), None
        )
        if cause and cause != _NOT_THAT_OLD:
            self._leave(kind, name, cause)
        return cause is None

    def _leave(self, kind: Any, name: str, cause: str) -> None:
        self.left.append(LeftAlone(kind=kind, id=name, reason=cause))


def _about(event: dict[str, Any]) -> tuple[str, str]:
    """The kind of thing that an event is about, and its id."""
    kind, subject = event["event"].partition(".")[0], event["subject"]
    if kind == "schedule":
        return "job", subject.partition("/")[0].replace("%2F", "/")
    return kind, subject
