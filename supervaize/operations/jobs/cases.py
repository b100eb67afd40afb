"""Opening and closing cases."""

from django.utils import timezone

from cases import ledger, lookup
from cases.models import Case, Job
from supervaize.db import transactions, writes
from supervaize.operations.approvals import lapsing
from supervaize.operations.jobs import deadlines, stopping
from supervaize.operations.jobs.starting import new_id
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, LimitReached
from supervaize.protocol.jobs import CloseCase, NewCase
from supervaize.protocol.statuses import EntityStatus
from supervaize.workspaces.access import Actor


@transactions.atomic()
def open_case(actor: Actor, job_id: str, new: NewCase) -> tuple[Case, bool]:
    job = deadlines.lock_job(actor, job_id)
    actor.require_agent("open a case")
    exact_json.check_item_size(new.as_json(), "This case")
    if new.case_id and (case := job.cases.filter(case_id=new.case_id).first()):
        stored = [case.name, case.description, case.metadata]
        if not exact_json.same(stored, [new.name, new.description or "", new.metadata]):
            raise Conflict(f"Case {case.case_id!r} already exists, with other content.")
        return case, False
    lookup.require_open(job)
    most = job.instructions.max_cases if job.job_instructions else None
    if most is not None and job.cases.filter(implicit=False).count() >= most:
        raise LimitReached(f"max_cases: job {job.job_id!r} may have {most} case(s).")
    return add_case(job, new), True


def add_case(job: Job, new: NewCase, *, implicit: bool = False) -> Case:
    case = Case(
        job=job,
        workspace_id=job.workspace_id,
        case_id=new.case_id or new_id("case"),
        name=new.name,
        description=new.description or "",
        metadata=new.metadata,
        implicit=implicit,
    )
    job.last_news_at = timezone.now()
    writes.save(job, "last_news_at")
    writes.give_key(case)
    writes.add(case)
    return case


@transactions.atomic()
def close_case(actor: Actor, job_id: str, case_id: str, closing: CloseCase) -> Case:
    job = deadlines.lock_job(actor, job_id)
    actor.require_agent("close a case")
    exact_json.check_item_size(closing.case_result, "case_result")
    case = lookup.find_case(job, case_id)
    if case.case_result is not None and case.status != EntityStatus.FAILED:
        same_cost = closing.final_cost is None or closing.final_cost == case.total_cost
        if same_cost and exact_json.same(case.case_result, closing.case_result):
            return case
        raise Conflict(f"Case {case_id!r} was closed with another result.", code="case_closed")
    if case.status == EntityStatus.AWAITING:
        deadlines.expire_overdue_in_job(job)
        case = lookup.find_case(job, case_id)
    # A stopped job's case keeps its result and its cost, and stays cancelled.
    status = EntityStatus.CANCELLED if case.status == EntityStatus.CANCELLED else closing.outcome
    was_awaiting = case.status == EntityStatus.AWAITING
    ledger.close(job, case, status, closing.case_result, closing.final_cost)
    if was_awaiting:
        lapsing.withdraw_all(actor, job, case.requests.all())
    failed = status == EntityStatus.FAILED
    stopping.enforce_limits(job, error=f"case {case_id!r} failed." if failed else None)
    return case
