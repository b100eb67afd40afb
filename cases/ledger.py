"""Writing steps and keeping costs in line. Callers hold the job's lock."""

from collections.abc import Sequence
from decimal import Decimal, localcontext
from typing import Any

from django.utils import timezone

from cases.models import Case, Job, Step, StepVersion
from supervaize.db import writes
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.values import COST_ARITHMETIC


def add_steps(job: Job, case: Case, steps: Sequence[Step]) -> None:
    """Store new steps; those with no index follow the highest one."""
    for step in steps:
        step.case = case
        step.index = step.index or case.last_index + 1
        step.late = case.closed_at is not None
        case.last_index = max(case.last_index, step.index)
    _add_costs(job, case, [step.cost for step in steps])
    writes.add(*steps)


def replace_step(job: Job, case: Case, step: Step, content: dict[str, Any]) -> None:
    StepVersion.objects.create(
        step=step,
        attempt=step.attempt,
        created_at=step.patched_at or step.created_at,
        **step.content(),
    )
    refund = step.cost.copy_negate()
    for name, value in content.items():
        setattr(step, name, value)
    step.patched_at = timezone.now()
    step.late = step.late or case.closed_at is not None
    step.save()
    _add_costs(job, case, [step.cost, refund])


def close(
    job: Job,
    case: Case,
    status: EntityStatus,
    result: dict[str, Any],
    final_cost: Decimal | None = None,
) -> None:
    cost_before = case.total_cost
    case.status, case.case_result, case.closed_at = status, result, timezone.now()
    case.final_cost = final_cost
    writes.save(case, "status", "case_result", "closed_at", "final_cost")
    _follow_cost(job, case, cost_before)


def _add_costs(job: Job, case: Case, amounts: Sequence[Decimal]) -> None:
    cost_before = case.total_cost
    with localcontext(COST_ARITHMETIC):
        case.steps_cost = sum(amounts, case.steps_cost)
    writes.save(case, "last_index", "steps_cost")
    _follow_cost(job, case, cost_before)


def _follow_cost(job: Job, case: Case, cost_before: Decimal) -> None:
    with localcontext(COST_ARITHMETIC):
        job.total_cost += case.total_cost - cost_before
    job.last_news_at = timezone.now()
    writes.save(job, "total_cost", "last_news_at")
