"""Agents, jobs, cases, steps and calls as the API returns them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from django.db.models import Count
from django.utils import timezone

from approvals.models import ApprovalRequest
from cases.models import Agent, Case, Job, Step, StepContent, StepType, StepVersion
from scheduling.calls import job_of
from scheduling.models import Work
from supervaize.operations.jobs import job_status
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.steps import Step as StepRecord
from supervaize.protocol.values import format_decimal, format_optional_time, format_time

Record = dict[str, Any]
_UNSCHEDULED = {key: None for key in StepRecord.model_fields if key.startswith("scheduled_")}


def agent_record(agent: Agent) -> Record:
    return {
        "slug": agent.slug,
        "name": agent.name,
        "transport": agent.transport,
        "online": agent.online,
        "last_seen_at": format_optional_time(agent.last_seen_at),
        # A webhook's address often holds a token.
        "declaration": {k: v for k, v in agent.declaration.items() if k != "webhook_url"},
    }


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
        {
            "job_id": job.job_id,
            "agent": job.agent.slug,
            "name": job.name,
            "status": job.status,
            "message": job.stop_reason or job.message,
            "payload": job.payload,
            "error_message": job.error_message or None,
            "error_traceback": job.error_traceback or None,
            "total_cost": format_decimal(job.total_cost),
            "case_count": sum(counts[job.pk].values()),
            "case_counts": counts[job.pk],
            "fields": job.fields,
            "job_instructions": job.job_instructions,
            "requested_by": job.requested_by or None,
            "started_by": job.started_by or None,
            "stop_reason": job.stop_reason or None,
            "idle": job.pk in idle,
            "created_at": format_time(job.created_at),
            "stopped_at": format_optional_time(job.stopped_at),
            "finished_at": format_optional_time(job.finished_at),
        }
        for job in jobs
    ]


def job_record(job: Job) -> Record:
    return job_records([job])[0]


def case_record(case: Case) -> Record:
    return {
        "job_id": case.job.job_id,
        "case_id": case.case_id,
        "name": case.name,
        "description": case.description,
        "metadata": case.metadata,
        "status": case.status,
        "total_cost": format_decimal(case.total_cost),
        "final_cost": None if case.final_cost is None else format_decimal(case.final_cost),
        "case_result": case.case_result,
        "created_at": format_time(case.created_at),
        "closed_at": format_optional_time(case.closed_at),
    }


def step_records(steps: Sequence[Step]) -> list[Record]:
    """Plain steps, the common case, cost no query."""
    request_ids: dict[int, str] = {}
    schedules: dict[int | None, Work] = {}
    versions: dict[int, list[Record]] = defaultdict(list)
    if asking := [step.pk for step in steps if step.step_type == StepType.QUESTION]:
        requests = ApprovalRequest.objects.filter(step__in=asking)
        request_ids = dict(requests.values_list("step", "approval_request_id"))
    if scheduled := [step.pk for step in steps if step.step_type == StepType.SCHEDULED]:
        schedules = {work.step_id: work for work in Work.objects.filter(step__in=scheduled)}
    if patched := [step.pk for step in steps if step.patched_at]:
        for version in StepVersion.objects.filter(step__in=patched):
            versions[version.step_id].append(_content_record(version))
    for step in steps:
        if step.step_type in (StepType.DECISION, StepType.OUTCOME):
            request_ids[step.pk] = step.payload["approval_request_id"]
    return [
        {
            "index": step.index,
            "step_id": step.step_id,
            "step_type": step.step_type,
            **_content_record(step),
            "upsert": step.patched_at is not None,
            "late": step.late,
            "approval_request_id": request_ids.get(step.pk),
            "earlier_versions": versions.get(step.pk, []),
            **(_schedule_record(schedules[step.pk]) if step.pk in schedules else _UNSCHEDULED),
        }
        for step in steps
    ]


def call_record(work: Work) -> Record:
    job = job_of(work)
    return {
        "call_id": work.public_id,
        "agent": job.agent.slug,
        "job_id": job.job_id,
        "method": work.method,
        "target": work.target,
        "status": work.status,
        "attempts": work.attempts,
        "result": work.result,
        "error": work.error or None,
        "traceback": work.traceback or None,
        "due_at": format_optional_time(work.due_at),
        "created_at": format_time(work.created_at),
        "finished_at": format_optional_time(work.finished_at),
    }


def _content_record(step: StepContent) -> Record:
    return {
        **step.content(),
        "cost": format_decimal(step.cost),
        "created_at": format_time(step.created_at),
    }


def _schedule_record(work: Work) -> Record:
    return {
        "scheduled_at": format_time(work.scheduled_at),
        "scheduled_not_after": format_optional_time(work.not_after),
        "scheduled_method": work.target,
        "scheduled_params": work.arguments,
        "scheduled_status": work.step_status,
        "scheduled_result": work.result,
        "scheduled_error": work.error or None,
        "scheduled_traceback": work.traceback or None,
        "scheduled_lateness_seconds": work.lateness_seconds,
    }
