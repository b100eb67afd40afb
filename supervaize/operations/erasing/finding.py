"""Finding the requests, cases, jobs and files that an erasure is about."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.apps import apps
from django.db.models import Model

from approvals.models import ApprovalRequest, File, Policy, PolicyVersion, Summary
from cases.models import Case, Job, Step, StepType, StepVersion
from scheduling.models import Occurrence, Work, WorkKind
from supervaize.operations.erasing import rows
from supervaize.operations.erasing.listings import Listings
from supervaize.operations.erasing.texts import Texts
from supervaize.operations.models import Receipt
from supervaize.protocol.values import read_time
from supervaize.workspaces.audit import facts, listed_values
from supervaize.workspaces.models import AuditEvent, Workspace
from supervaize.workspaces.written import WrittenField

OF_A_REQUEST = (StepType.DECISION, StepType.OUTCOME)
_ID = "approval_request_id"
# A file does not say how it was saved, so it is read in each usual way.
_ENCODINGS = ("utf-8", "cp1252", "utf-16")
# Whose text a row is: that of the first of these which it has.
_OWNERS: dict[type[Model], dict[str, str]] = {
    ApprovalRequest: {_ID: "requests"},
    Case: {"pk": "cases"},
    Job: {"pk": "jobs"},
    Step: {"pk": "steps"},
    StepVersion: {"step": "steps"},
    Work: {"question": "steps", "step": "steps", "job": "jobs", "pk": "messages"},
    Occurrence: {"pk": "occurrences"},
}
_BY_RELATION = {"request": {f"request__{_ID}": "requests"}, "job": {"job": "jobs"}}


@dataclass
class Found:
    """Requests by their ids, and all else by its key."""

    requests: set[str] = field(default_factory=set)
    # The ids that the order itself names, and those of the requests that `events` are about.
    named: set[str] = field(default_factory=set)
    ids_in_events: set[str] = field(default_factory=set)
    cases: set[int] = field(default_factory=set)
    jobs: set[int] = field(default_factory=set)
    # Of those, the ones that are about nothing else, since their id or their name holds it.
    named_jobs: set[int] = field(default_factory=set)
    steps: set[int] = field(default_factory=set)
    # Of those, the ones that go by themselves, each with its job. A run serves many customers.
    steps_of_runs: dict[int, int] = field(default_factory=dict)
    files: set[int] = field(default_factory=set)
    events: set[int] = field(default_factory=set)
    receipts: set[int] = field(default_factory=set)
    # Queued work that belongs to no job, such as the alert about a freeze.
    messages: set[int] = field(default_factory=set)
    occurrences: set[int] = field(default_factory=set)
    # The policies whose note of their last refusal holds it.
    refusals: set[int] = field(default_factory=set)
    # What a manager has set: its kind, its name, and the fields that hold the text.
    settings: set[tuple[type[Model], str, str]] = field(default_factory=set)
    listings: Listings = field(default_factory=lambda: Listings(Texts(())))


def written_columns(model: type[Model]) -> list[str]:
    return [one.name for one in model._meta.fields if isinstance(one, WrittenField)]


def owners_of(model: type[Model]) -> dict[str, str]:
    """The columns that say whose a row's text is, each with the part of `Found` that it adds to."""
    related = (_BY_RELATION[one.name] for one in model._meta.fields if one.name in _BY_RELATION)
    return _OWNERS.get(model) or next(related, {})


def by_text(workspace: Workspace, texts: Texts) -> Found:
    found = Found(listings=Listings(texts))
    for model in apps.get_models():
        is_scanned = written_columns(model) and rows.path_to_workspace(model)
        # A summary has only the id of a pruned request, and so have its events.
        if is_scanned and model not in (AuditEvent, File, Summary):
            _scan(workspace, model, texts, found)
    for file in rows.scan(workspace, File, *written_columns(File), "content", at_once=5):
        content = b"" if file["content_type"].startswith("image/") else bytes(file["content"])
        readings = (content.decode(encoding, "replace") for encoding in _ENCODINGS)
        if texts.are_in([file["name"], file["content_type"]]) or any(map(texts.are_in, readings)):
            found.files.add(file["pk"])
    for receipt in rows.scan(workspace, Receipt, "job_id", "packed"):
        answer = Receipt.unpacked(receipt["packed"])
        if isinstance(answer, dict):
            found.listings.look_at_notes("receipt", receipt["pk"], answer["record"])
            answer["record"].pop(listed_values.NOTES, None)
        if texts.are_in([receipt["job_id"], answer]):
            found.receipts.add(receipt["pk"])
    for event in whole_events(workspace):
        if event["event"] in facts.OF_A_RULE:
            found.listings.look_at_change(event)
            continue
        if not event["salt"]:
            found.listings.look_at_notes("event", event["sequence"], event["details"])
        written = facts.written_in(event["event"], event["actor"], event["details"])
        if texts.are_in([event["subject"], written]):
            _add_event(found, event)
    _resolve_steps(found)
    return found


def by_age(workspace: Workspace, cutoff: datetime) -> Found:
    """All that began before a time. The plan then leaves what went on after it."""
    found = Found()
    for model, column, keys in (
        (Job, "created_at", found.jobs),
        (Case, "job__created_at", found.cases),
        (File, "uploaded_at", found.files),
        (Occurrence, "due_at", found.occurrences),
    ):
        keys |= {one["pk"] for one in rows.scan(workspace, model, column) if one[column] < cutoff}
    found.named_jobs = found.jobs
    jobless = workspace.work.filter(job=None, created_at__lt=cutoff, finished_at__isnull=False)
    found.messages |= set(jobless.values_list("pk", flat=True))
    unplaced = Receipt.objects.filter(workspace=workspace, job_id="", created_at__lt=cutoff)
    found.receipts |= set(unplaced.exclude(packed=None).values_list("pk", flat=True))
    refused = workspace.policies.filter(refused_at__lt=cutoff)
    found.refusals |= set(refused.values_list("pk", flat=True))
    for event in whole_events(workspace):
        if event["at"] < cutoff and event["event"] not in facts.OF_A_RULE:
            _add_event(found, event)
    return found


def whole_events(workspace: Workspace) -> Iterator[dict[str, Any]]:
    """The events that can be erased and have not been, in order."""
    said = ("sequence", "at", "actor", "event", "subject", "details")
    for row in rows.scan(workspace, AuditEvent, *said, "salt", "written_sha256", "vouched_by"):
        is_erased = bool(row["vouched_by"])
        has_old_text = facts.has_old_text(row["event"], row["details"], is_erased=is_erased)
        is_whole = row["salt"] if row["written_sha256"] else has_old_text
        if is_whole and facts.is_erasable(row["event"]):
            # A job's pruning is as old as the job.
            ended = row["event"] == "job.pruned" and row["details"].get("finished_at")
            yield row | {"at": read_time(ended)} if ended else row


def record_in(packed: bytes | memoryview | None) -> dict[str, Any]:
    """The record that a receipt answers with; empty for a list of steps."""
    answer = Receipt.unpacked(packed)
    return dict(answer["record"]) if isinstance(answer, dict) else {}


def _scan(workspace: Workspace, model: type[Model], texts: Texts, found: Found) -> None:
    columns, owners = written_columns(model), owners_of(model)
    more = {*owners, *(["kind"] if model is Work else ())} - {"pk", *columns}
    for row in rows.scan(workspace, model, *columns, *more):
        if model in (Policy, PolicyVersion):
            found.listings.look_at_rule(model, row)
            rule = row["definition"]
            row["definition"] = listed_values.erased(rule, listed_values.in_rule(rule))
        if model is ApprovalRequest:
            found.listings.look_at_notes("request", row["pk"], row)
            # These name members, or quote policies that may list other customers.
            row["policies"] = row["policy_notes"] = None
            row["as_asked"] |= {"reviewers": None, "stages": None}
        holding = {name for name in columns if texts.are_in(row[name])}
        if holding and model is Work and row["kind"] == WorkKind.NOTIFY:
            # It holds whom it was sent to. That says nothing of what its request is about.
            found.messages.add(row["pk"])
            continue
        if model is Policy and "refusal" in holding:
            found.refusals.add(row["pk"])
            holding.remove("refusal")
        if model is Job and holding & {"job_id", "name"}:
            found.named_jobs.add(row["pk"])
        if holding and (owner := next((name for name in owners if row[name]), None)):
            getattr(found, owners[owner]).add(row[owner])
        elif holding and not owners:
            fields = ", ".join(sorted(holding)).replace("_", " ")
            found.settings.add((model, str(row.get("name") or row["pk"]), fields))


def _add_event(found: Found, event: dict[str, Any]) -> None:
    found.events.add(event["pk"])
    if event["event"].startswith(facts.ABOUT_A_REQUEST):
        found.ids_in_events.add(event["subject"])
    elif event["event"] == "grant.given":
        found.ids_in_events.add(event["details"][_ID])


def _resolve_steps(found: Found) -> None:
    """Put each step down to its request, or else to its case, unless that is a run's."""
    places = ("pk", "case", "case__job", "case__job__is_run", f"request__{_ID}")
    steps = Step.objects.values_list(*places, "step_type", "payload")
    for pk, case, job, is_run, asked, kind, payload in rows.where_in(steps, "pk", found.steps):
        if kind == StepType.DECISION:
            # It repeats its request, and adds only who decided.
            continue
        if request_id := asked or (kind in OF_A_REQUEST and (payload or {}).get(_ID)):
            found.requests.add(request_id)
        elif is_run:
            found.steps_of_runs[pk] = job
        else:
            found.cases.add(case)
