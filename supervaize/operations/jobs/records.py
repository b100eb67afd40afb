"""Agents, jobs, cases, steps and calls as the API returns them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Count
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases import freezes
from cases.models import Agent, Case, Job, Step, StepType, StepVersion
from scheduling.models import Occurrence, Recurrence, Work
from supervaize.db.serializer import Record, Serializer
from supervaize.operations.jobs import job_status, recurrences
from supervaize.protocol import steps as protocol
from supervaize.protocol.agents import AgentRecord, CallRecord
from supervaize.protocol.jobs import CaseRecord, JobRecord
from supervaize.protocol.recurrences import OccurrenceRecord, RecurrenceRecord, RecurrenceRule
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules


def _public_declaration(agent: Agent) -> Record:
    """The agent's declaration without its webhook's address, which often holds a token."""
    return {key: value for key, value in agent.declaration.items() if key != "webhook_url"}


def _is_frozen(agent: Agent) -> bool:
    return freezes.holding(rules.current(agent.workspace), agent.slug) is not None


agent_record = Serializer(
    AgentRecord,
    Agent,
    {"declaration": _public_declaration, "frozen": _is_frozen},
    supplied=["webhook_secret"],
)
case_record = Serializer(CaseRecord, Case, {"job_id": "job.job_id"})
call_record = Serializer(
    CallRecord, Work, {"call_id": "public_id", "agent": "job.agent.slug", "job_id": "job.job_id"}
)
_job_record = Serializer(
    JobRecord,
    Job,
    {"agent": "agent.slug", "message": lambda job: job.stop_reason or job.message},
    supplied=["case_count", "case_counts", "idle"],
)
_step_record = Serializer(
    protocol.Step,
    Step,
    {"upsert": lambda step: step.patched_at is not None},
    supplied=["approval_request_id", "earlier_versions", *protocol.StepSchedule.model_fields],
)
_version_record = Serializer(protocol.StepVersion, StepVersion)
_schedule_record = Serializer(
    protocol.StepSchedule,
    Work,
    {
        "scheduled_not_after": "not_after",
        "scheduled_method": "target",
        "scheduled_params": "arguments",
        "scheduled_status": "step_status",
        "scheduled_result": "result",
        "scheduled_error": "error",
        "scheduled_traceback": "traceback",
        "scheduled_lateness_seconds": "lateness_seconds",
    },
)


def job_records(jobs: Sequence[Job]) -> list[Record]:
    counts: dict[int, dict[str, int]] = {
        job.pk: {status.value: 0 for status in EntityStatus} for job in jobs
    }
    tally = Case.objects.filter(job__in=list(counts)).values_list("job", "status").order_by()
    for job_pk, status, count in tally.annotate(Count("pk")):
        counts[job_pk][status] = count
    long_ago = timezone.now() - job_status.IDLE_AFTER
    quiet = [job.pk for job in jobs if job.is_open and job.last_news_at < long_ago]
    idle = set(job_status.idle(Job.objects.filter(pk__in=quiet)).values_list("pk", flat=True))
    return [
        _job_record(
            job,
            case_count=sum(counts[job.pk].values()),
            case_counts=counts[job.pk],
            idle=job.pk in idle,
        )
        for job in jobs
    ]


def job_record(job: Job) -> Record:
    return job_records([job])[0]


def step_records(steps: Sequence[Step]) -> list[Record]:
    """Records of steps. Plain ones, the common case, cost no query."""
    request_ids: dict[int, str] = {}
    schedules: dict[int | None, Record] = {}
    versions: dict[int, list[Record]] = defaultdict(list)
    if asking := [step.pk for step in steps if step.step_type == StepType.QUESTION]:
        requests = ApprovalRequest.objects.filter(step__in=asking)
        request_ids = dict(requests.values_list("step", "approval_request_id"))
    if scheduled := [step.pk for step in steps if step.step_type == StepType.SCHEDULED]:
        calls = Work.objects.filter(step__in=scheduled)
        schedules = {work.step_id: _schedule_record(work) for work in calls}
    if patched := [step.pk for step in steps if step.patched_at]:
        for version in StepVersion.objects.filter(step__in=patched):
            versions[version.step_id].append(_version_record(version))
    for step in steps:
        if step.step_type in (StepType.DECISION, StepType.OUTCOME):
            request_ids[step.pk] = step.payload["approval_request_id"]
    return [
        _step_record(
            step,
            approval_request_id=request_ids.get(step.pk),
            earlier_versions=versions.get(step.pk, []),
            **schedules.get(step.pk, {}),
        )
        for step in steps
    ]


def _in_definition(key: str) -> Callable[[Recurrence], Any]:
    return lambda recurrence: recurrence.definition.get(key)


_occurrence_record = Serializer(
    OccurrenceRecord, Occurrence, {"job_id": lambda row: row.job and row.job.job_id}
)
recurrence_record = Serializer(
    RecurrenceRecord,
    Recurrence,
    {
        **{key: _in_definition(key) for key in RecurrenceRule.model_fields},
        "agent": "agent.slug",
        "next_runs": lambda row: [format_time(run) for run in row.next_runs],
        "last_run": lambda row: (last := row.last_run) and _occurrence_record(last),
        "problem": recurrences.problem_of,
    },
)
