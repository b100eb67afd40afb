"""The workbench: a job's cases and their steps, live."""

from collections import defaultdict
from dataclasses import dataclass

from django.db import models
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from approvals.models import ApprovalRequest
from cases import lookup
from cases.models import Case, Job, Step, StepType
from scheduling.models import OUTSTANDING, Work
from supervaize.operations.jobs import records
from supervaize.protocol import exact_json
from supervaize.protocol.statuses import RequestStatus, WorkStatus
from supervaize.workbench import text, viewer
from supervaize.workbench.pages.jobs import grants
from supervaize.workbench.responses import is_poll, page
from supervaize.workspaces.models import AuditEvent

_CASES = 20
_STEPS_IN_JOB = 8
_STEPS_IN_CASE = 50
_CALLS = 15
_OUTSTANDING = 10
_LARGEST_FOLDED = 4000
_HAS_ERROR = Q(error__gt="") | Q(schedule__status=WorkStatus.FAILED)


@dataclass(frozen=True)
class Entry:
    step: Step
    schedule: Work | None
    question: ApprovalRequest | None

    @property
    def status(self) -> str:
        """How a scheduled step, a question or an error stands."""
        if self.schedule:
            return self.schedule.step_status
        return self.question.status if self.question else WorkStatus.FAILED

    @property
    def has_large_payload(self) -> bool:
        return len(exact_json.dumps(self.step.payload)) > _LARGEST_FOLDED

    @property
    def shows_payload(self) -> bool:
        return bool(self.step.payload) and self.step.step_type != StepType.QUESTION


def job_page(request: HttpRequest, pk: int) -> HttpResponse:
    _actor, job = viewer.open_row(request, Job.objects.select_related("agent"), pk)
    status = request.GET.get("status", "")
    listed = job.cases.filter(status=status) if status else job.cases.all()
    if before := _number(request, "before"):
        cases = list(listed.filter(pk__lt=before).order_by("-pk")[:_CASES])[::-1]
    else:
        cases = list(listed.filter(pk__gt=_number(request, "after")).order_by("pk")[:_CASES])
    first, last = (cases[0].pk, cases[-1].pk) if cases else (0, 0)
    # A run has one case, which gets the whole page.
    latest, most = Q(pk=None), _STEPS_IN_CASE if job.is_run else _STEPS_IN_JOB
    for case in cases:
        latest |= Q(case=case, index__gt=case.last_index - most)
    by_case: dict[int, list[Entry]] = defaultdict(list)
    for entry in _entries(Step.objects.filter(latest).order_by("index"), in_run=job.is_run):
        by_case[entry.step.case_id].append(entry)
    work = job.work.filter(step=None)
    troubled = [*(work.filter(status=WorkStatus.FAILED) | work.failing()).order_by("-pk")[:_CALLS]]
    stop = job.workspace.audit_events.filter(event="job.stopped", subject=job.job_id)
    return page(
        request,
        "job_live" if is_poll(request) else "job",
        title=text.shortened(job, 80),
        job=job,
        record=records.job_record(job),
        methods=job.agent.spec.methods,
        cases=[(case, by_case[case.pk], case.last_index > most) for case in cases],
        case_status=status,
        grants=[] if job.implicit else grants.listed(job),
        previous=first if request.GET and listed.filter(pk__lt=first).exists() else None,
        next=last
        if (before or len(cases) == _CASES) and listed.filter(pk__gt=last).exists()
        else None,
        calls=list(dict.fromkeys([*troubled, *work.calls().order_by("-pk")[:_CALLS]])),
        outstanding=_outstanding(Step.objects.filter(case__job=job).exclude(latest)),
        stopped_by=job.stopped_at and _who(stop.last()),
    )


def case_page(request: HttpRequest, pk: int) -> HttpResponse:
    """Show a case, beginning at its latest steps."""
    _actor, case = viewer.open_row(request, Case.objects.select_related("job__agent"), pk)
    before, after = _number(request, "before"), _number(request, "after")
    only_errors, failed = "errors" in request.GET, case.steps.filter(_HAS_ERROR)
    listed = failed if only_errors else case.steps.all()
    if "after" in request.GET:
        steps = listed.filter(index__gt=after).order_by("index")
    else:
        steps = (listed.filter(index__lt=before) if before else listed).order_by("-index")
    entries = _entries(steps[:_STEPS_IN_CASE], in_run=case.job.is_run)
    entries.sort(key=lambda entry: entry.step.index)
    first, last = (entries[0].step.index, entries[-1].step.index) if entries else (0, 0)
    return page(
        request,
        "case_live" if is_poll(request) else "case",
        title=text.shortened(case.name, 80),
        case=case,
        job=case.job,
        entries=entries,
        only_errors=only_errors,
        has_errors=failed.exists(),
        outstanding=not only_errors and _outstanding(listed.exclude(index__range=(first, last))),
        earlier=first if listed.filter(index__lt=first).exists() else None,
        later=last if last and listed.filter(index__gt=last).exists() else None,
    )


def step_page(request: HttpRequest, pk: int, index: int) -> HttpResponse:
    _actor, case = viewer.open_row(request, Case.objects.select_related("job"), pk)
    step = lookup.find_step(case, index)
    title = _("Step %d") % index
    versions = step.earlier_versions.all()
    work = getattr(step, "schedule", None)
    return page(request, "step", title=title, case=case, step=step, versions=versions, work=work)


def _outstanding(steps: QuerySet[Step]) -> list[Entry]:
    """The steps that keep a job open, and then those with an error."""
    waiting = Q(schedule__status__in=(*OUTSTANDING, WorkStatus.FAILED)) | Q(
        request__status=RequestStatus.PENDING
    )
    found = steps.filter(waiting | Q(error__gt="")).select_related("case").defer("payload")
    rank = models.Case(models.When(waiting, then=0), default=1)
    return _entries(found.order_by(rank, "pk")[: _OUTSTANDING + 1])


def _who(event: AuditEvent | None) -> str:
    return event.actor.removeprefix("user:") if event else ""


def _entries(steps: QuerySet[Step], *, in_run: bool = False) -> list[Entry]:
    bulky = ["payload", "form", "description"]
    bulky += [] if in_run else ["arguments", "proposed_arguments"]
    rows = steps.select_related("schedule", "request")
    rows = rows.defer(*(f"request__{column}" for column in bulky))
    return [
        Entry(step, getattr(step, "schedule", None), getattr(step, "request", None))
        for step in rows
    ]


def _number(request: HttpRequest, name: str) -> int:
    given = request.GET.get(name, "")
    return int(given) if given.isdecimal() and len(given) < 18 else 0
