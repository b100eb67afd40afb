"""Working out all that goes with what was found."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet

from approvals.models import ApprovalRequest, File, PolicyVersion
from cases.models import Case, Job, Step
from scheduling.models import Occurrence, Work
from supervaize.operations.erasing import finding, rows
from supervaize.operations.erasing.finding import Found
from supervaize.operations.erasing.hindrances import Hindrances
from supervaize.operations.erasing.listings import Place
from supervaize.operations.models import Receipt
from supervaize.protocol.statuses import WorkStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces.audit import facts
from supervaize.workspaces.models import Workspace

_ID = "approval_request_id"


@dataclass
class Plan:
    """What is to go. It is stored before anything goes, so that a crash loses none of it."""

    # A job with later news is left alone, however late the plan is carried out.
    made_at: str
    # Each id, with the keys of the steps that record its decisions and outcomes.
    requests: dict[str, list[int]] = field(default_factory=dict)
    # The ids of pruned requests that go, where a later request has the id too.
    reused_ids: list[str] = field(default_factory=list)
    cases: list[int] = field(default_factory=list)
    # Those of runs, which go without their case.
    steps: list[int] = field(default_factory=list)
    # The jobs that go whole, and those that keep other cases and lose only their own text.
    jobs: list[int] = field(default_factory=list)
    blanked_jobs: list[int] = field(default_factory=list)
    # Of those, the ones whose id is to be replaced as well.
    renamed_jobs: list[int] = field(default_factory=list)
    files: list[int] = field(default_factory=list)
    events: list[int] = field(default_factory=list)
    receipts: list[int] = field(default_factory=list)
    work: list[int] = field(default_factory=list)
    occurrences: list[int] = field(default_factory=list)
    refusals: list[int] = field(default_factory=list)
    # The values that go from policies' earlier revisions, and from all that repeats those.
    listed_values: list[Place] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        trimmed = Counter(kind for kind, _ in {(kind, key) for kind, key, _ in self.listed_values})
        return {
            "requests": len(self.requests) + len(self.reused_ids),
            "cases": len(self.cases),
            "steps": len(self.steps),
            "jobs": len(self.jobs) + len(self.blanked_jobs),
            "files": len(self.files),
            "events": len(self.events),
            "revisions": trimmed["revision"],
            "quotes": trimmed.total() - trimmed["revision"],
        }

    @property
    def is_empty(self) -> bool:
        return self == Plan(self.made_at)


class _Event(NamedTuple):
    pk: int
    at: datetime
    name: str
    # The kind of thing that it is about, and that thing's id.
    kind: str
    subject: str
    begins_a_request: bool
    files: list[str]


class Planner:
    def __init__(self, workspace: Workspace, found: Found, hindrances: Hindrances) -> None:
        self._workspace, self._found, self._stays = workspace, found, hindrances
        self._plan = Plan(format_time(hindrances.began_at))
        # The jobs that lose anything, and the files that are gone or going.
        self._touched_jobs: set[int] = set()
        self._file_ids: set[str] = set()

    def make(self) -> Plan:
        self._widen()
        sought = self._found.requests | self._found.ids_in_events
        read = map(_as_event, finding.whole_events(self._workspace))
        events = [one for one in read if one.kind != "request" or one.subject in sought]
        self._plan_requests(self._last_uses([one for one in events if one.kind == "request"]))
        self._plan_jobs(self._plan_cases())
        self._plan_steps()
        self._plan_files()
        self._plan_events([one for one in events if one.kind != "request"])
        self._plan_receipts()
        self._plan_notes()
        self._plan.listed_values = self._found.listings.free_to_go(self._stays)
        causes = {
            (name, _why_it_stays(model, fields)) for model, name, fields in self._found.settings
        }
        for name, cause in sorted(causes):
            self._stays.leave("setting", name, cause)
        return self._plan

    def _widen(self) -> None:
        """Add the cases of each job that is about one customer, and the requests of all cases."""
        found, ids = self._found, _values(ApprovalRequest.objects, _ID)
        cases = list(rows.where_in(Case.objects.values_list("pk", "job"), "job", found.jobs))
        counts = Counter(job for _, job in cases)
        found.cases |= {pk for pk, job in cases if job in found.named_jobs or counts[job] == 1}
        found.requests |= set(rows.where_in(ids, "case", found.cases))
        if self._stays.cutoff is None:
            found.requests |= set(rows.where_in(ids, "files", found.files))

    def _last_uses(self, events: list[_Event]) -> dict[str, list[_Event]]:
        """The events of each id's last use. After pruning, another customer may have had the id."""
        found, uses = self._found, defaultdict[str, list[list[_Event]]](list)
        for event in events:
            if event.begins_a_request or not uses[event.subject]:
                uses[event.subject].append([])
            uses[event.subject][-1].append(event)
        for request_id, (*earlier, last) in uses.items():
            if any(event.pk in found.events for event in last):
                found.requests.add(request_id)
            for use in earlier:
                is_found = request_id in found.named or any(one.pk in found.events for one in use)
                if is_found and self._take(request_id, use):
                    self._plan.reused_ids.append(request_id)
        return {request_id: own[-1] for request_id, own in uses.items()}

    def _take(self, request_id: str, events: list[_Event], jobs: Iterable[int] = ()) -> bool:
        """Add a request's events and files to the plan, unless it must stay."""
        causes = [self._stays.of_job[job] for job in jobs]
        causes += [self._stays.of_age(event.at) for event in events]
        if may_go := self._stays.allow("request", request_id, *causes):
            self._plan.events += [event.pk for event in events]
            self._file_ids.update(*(event.files for event in events))
            self._touched_jobs.update(jobs)
        return may_go

    def _plan_requests(self, events: dict[str, list[_Event]]) -> None:
        jobs, rounds = defaultdict(list), self._workspace.requests.values_list(_ID, "job")
        for request_id, job in rows.where_in(rounds, _ID, self._found.requests):
            jobs[request_id].append(job)
        self._stays.look_at(job for some in jobs.values() for job in some)
        for request_id in sorted(self._found.requests):
            if self._take(request_id, events.get(request_id, []), jobs[request_id]):
                self._plan.requests[request_id] = []
        steps = Step.objects.filter(step_type__in=finding.OF_A_REQUEST).values_list("pk", "payload")
        for pk, payload in rows.where_in(steps, "case__job", self._touched_jobs):
            self._plan.requests.get((payload or {}).get(_ID, ""), []).append(pk)

    def _plan_cases(self) -> set[int]:
        """Returns the jobs that lose a case."""
        plan, stays, jobs = self._plan, self._stays, set()
        implicit = _values(self._workspace.requests.filter(case__implicit=True), "case")
        keys = self._found.cases | set(rows.where_in(implicit, _ID, plan.requests))
        asked = rows.where_in(ApprovalRequest.objects.values_list("case", _ID), "case", keys)
        holding = {case for case, request_id in asked if request_id not in plan.requests}
        read = Case.objects.values_list("pk", "job", "case_id", "implicit")
        cases = sorted(rows.where_in(read, "pk", keys))
        stays.look_at(job for _, job, *_ in cases)
        for pk, job, case_id, is_implicit in cases:
            cause = stays.of_job[job] or ("A request in it stays." if pk in holding else None)
            # Its request is listed already.
            is_silent = cause and (is_implicit or (stays.cutoff and pk in holding))
            if not is_silent and stays.allow("case", f"{stays.job_ids[job]}/{case_id}", cause):
                plan.cases.append(pk)
                jobs.add(job)
        return jobs

    def _plan_jobs(self, losing_cases: set[int]) -> None:
        plan, stays, found = self._plan, self._stays, self._found
        keys, going = found.jobs | losing_cases, set(plan.cases)
        cases = rows.where_in(Case.objects.values_list("pk", "job"), "job", keys)
        keeping = {job for pk, job in cases if pk not in going}
        implicit = set(rows.where_in(_values(Job.objects.filter(implicit=True), "pk"), "pk", keys))
        stays.look_at(keys)
        for job in sorted(keys - (keeping & implicit) - (keeping - found.jobs)):
            if stays.allow("job", stays.job_ids[job], stays.of_job[job]):
                (plan.blanked_jobs if job in keeping else plan.jobs).append(job)
        plan.renamed_jobs = [job for job in plan.blanked_jobs if job in found.named_jobs]
        self._touched_jobs |= {*losing_cases, *plan.jobs, *plan.blanked_jobs}
        for job in set(plan.blanked_jobs) - found.named_jobs:
            cause = "Its own text goes. Its other cases do not hold the text, and stay."
            stays.leave("job", stays.job_ids[job], cause)

    def _plan_steps(self) -> None:
        stays, steps = self._stays, self._found.steps_of_runs
        stays.look_at(runs := set(steps.values()) - set(self._plan.jobs))
        losing = {
            job for job in sorted(runs) if stays.allow("job", stays.job_ids[job], stays.of_job[job])
        }
        self._plan.steps = sorted(pk for pk, job in steps.items() if job in losing)
        self._touched_jobs |= losing
        for job in sorted(losing):
            cause = "It is a run. What holds the text goes, and its other calls stay."
            stays.leave("job", stays.job_ids[job], cause)

    def _plan_files(self) -> None:
        """A file that was found or attached goes, unless a request that stays has it too."""
        plan, own = self._plan, _values(self._workspace.files, "pk")
        keys = self._found.files | set(rows.where_in(own, "file_id", self._file_ids))
        uses = File.requests.through.objects.values_list("file", f"approvalrequest__{_ID}")
        used = {file for file, one in rows.where_in(uses, "file", keys) if one not in plan.requests}
        files = File.objects.values_list("pk", "file_id", "uploaded_at")
        for pk, file_id, uploaded_at in sorted(rows.where_in(files, "pk", keys)):
            self._file_ids.discard(file_id)
            if pk not in used and self._stays.allow(
                "file", file_id, self._stays.of_age(uploaded_at)
            ):
                plan.files.append(pk)
                self._file_ids.add(file_id)

    def _plan_events(self, events: list[_Event]) -> None:
        """Those about no request go with their job or their file, or else by their own age."""
        stays, jobs = self._stays, [*self._plan.jobs, *self._plan.blanked_jobs]
        dismissed = _values(Work.objects.exclude(dismissal=""), "public_id")
        going = {("job", stays.job_ids[job]) for job in jobs}
        going |= {("file", file_id) for file_id in self._file_ids}
        going |= {("work", one) for one in rows.where_in(dismissed, "job", jobs)}
        found = [event for event in events if event.pk in self._found.events]
        causes = self._of_jobs({event.subject for event in found if event.kind == "job"})
        named = {event.subject for event in found if event.kind == "file"}
        stored = set(rows.where_in(_values(self._workspace.files, "file_id"), "file_id", named))
        for event in events:
            if (event.kind, event.subject) in going:
                self._plan.events.append(event.pk)
            elif event.pk in self._found.events and event.subject not in stored:
                cause = causes.get(event.subject) if event.kind == "job" else None
                name = f"{event.name} {event.subject}"
                if stays.allow("event", name, cause, stays.of_age(event.at)):
                    self._plan.events.append(event.pk)

    def _plan_receipts(self) -> None:
        """A receipt repeats a record, so it goes with that."""
        plan, stays = self._plan, self._stays
        touched = {stays.job_ids[job] for job in self._touched_jobs}
        kept = Case.objects.values_list("pk", "job__job_id", "case_id")
        going = set(plan.cases)
        staying = {
            (job_id, case_id)
            for pk, job_id, case_id in rows.where_in(kept, "job", self._touched_jobs)
            if pk not in going
        }
        found = []
        for row in rows.scan(self._workspace, Receipt, "job_id", "created_at", "packed"):
            record = finding.record_in(row.pop("packed"))
            is_anothers = (row["job_id"], record.get("case_id")) in staying
            is_anothers &= record.get(_ID) not in plan.requests
            if (row["job_id"] in touched and not is_anothers) or record.get(
                "file_id"
            ) in self._file_ids:
                plan.receipts.append(row["pk"])
            elif row["pk"] in self._found.receipts and not stays.of_age(row["created_at"]):
                found.append(row)
        causes = self._of_jobs({row["job_id"] for row in found})
        plan.receipts += [row["pk"] for row in found if not causes.get(row["job_id"])]

    def _plan_notes(self) -> None:
        """Add what was only noted: messages that were sent, runs that were skipped, refusals."""
        plan, found = self._plan, self._found
        plan.work = self._old_enough(Work.objects.values_list("pk", "finished_at"), found.messages)
        # A retry would not find what it had done, and would do it again.
        failed = Work.objects.calls().filter(status=WorkStatus.FAILED, step=None, question=None)
        plan.work += rows.where_in(_values(failed, "pk"), "job", self._touched_jobs)
        occurrences = Occurrence.objects.values_list("pk", "due_at")
        plan.occurrences = self._old_enough(occurrences, found.occurrences)
        plan.refusals = sorted(found.refusals)

    def _old_enough(self, dated: QuerySet[Any], keys: set[int]) -> list[int]:
        read = rows.where_in(dated, "pk", keys)
        return [pk for pk, at in read if at and not self._stays.of_age(at)]

    def _of_jobs(self, job_ids: set[str]) -> dict[str, str | None]:
        """Why each of these jobs must stay, by its id. A pruned one is left out."""
        named = self._workspace.jobs.values_list("job_id", "pk")
        live = dict(rows.where_in(named, "job_id", job_ids))
        self._stays.look_at(live.values())
        return {job_id: self._stays.of_job[pk] for job_id, pk in live.items()}


def _why_it_stays(model: type[Model], fields: str) -> str:
    kind = model._meta.verbose_name
    if model is PolicyVersion:
        return "It is in a revision of this policy, where only the conditions' values can go."
    return f"It is in the {fields} of this {kind}, which a manager has to change."


def _values(source: Any, column: str) -> QuerySet[Any]:
    values: QuerySet[Any] = source.values_list(column, flat=True)
    return values


def _as_event(row: dict[str, Any]) -> _Event:
    name, subject, details = row["event"], row["subject"], row["details"]
    kind = name.partition(".")[0]
    if name.startswith(facts.ABOUT_A_REQUEST) or name == "grant.given":
        kind, subject = "request", details[_ID] if kind == "grant" else subject
    elif kind == "schedule":
        kind, subject = "job", subject.partition("/")[0].replace("%2F", "/")
    begins = name == "request.asked" and details["round"] == 1
    files = (
        [file["file_id"] for file in details.get("attachments") or ()] if kind == "request" else []
    )
    return _Event(row["pk"], row["at"], name, kind, subject, begins, files)
