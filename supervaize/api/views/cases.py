"""Routes for cases and their steps."""

from typing import Any

from pydantic import RootModel
from rest_framework.views import APIView

from cases import lookup
from supervaize.api.operation import created, operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.operations.approvals import asking
from supervaize.operations.jobs import cases, records, retries, steps
from supervaize.operations.work import schedule
from supervaize.protocol import limits
from supervaize.protocol.errors import Invalid, NotFound, TooLarge
from supervaize.protocol.jobs import CaseRecord, CloseCase, NewCase
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.steps import CaseNodeUpdate, Reschedule, Step
from supervaize.workspaces.access import Actor


class CaseFilter(Paged):
    status: EntityStatus | None = None


class StepFilter(Paged):
    step_id: str | None = None


class OneOrManyUpdates(RootModel[CaseNodeUpdate | list[CaseNodeUpdate]]):
    pass


class OneOrManySteps(RootModel[Step | list[Step]]):
    pass


class ManySteps(RootModel[list[Step]]):
    pass


def _read_steps(actor: Actor, body: Any) -> list[CaseNodeUpdate]:
    """Read steps before any lock is taken, and end the lapsed rounds that they follow."""
    if not isinstance(body, list):
        updates = [CaseNodeUpdate.read(body)]
    elif len(body) > limits.BATCH_STEPS:
        raise TooLarge(f"A batch has at most {limits.BATCH_STEPS} steps, not {len(body)}.")
    else:
        updates = [CaseNodeUpdate.read(item, at=str(place)) for place, item in enumerate(body)]
    for update in updates:
        match update.payload:
            case {"supervaizer_form": {"round": _, "approval_request_id": str(name)}}:
                asking.end_lapsed_round(actor, name)
    return updates


def _patch_is_undone(actor: Actor, stored: Any, *, job_id: str, case_id: str, **_: Any) -> bool:
    return retries.has_undone(
        actor, job_id, case_id, stored if isinstance(stored, list) else [stored]
    )


class Cases(APIView):
    @operation("list_cases", query=CaseFilter, returns=page_of(CaseRecord))
    def get(self, actor: Actor, job_id: str, query: CaseFilter) -> Any:
        found = lookup.find_job(actor, job_id).cases.filter(**query.filters(status="status"))
        return page(self.request, found, query, "pk", each(records.case_record))

    @operation("open_case", body=NewCase, returns=CaseRecord, statuses=(200, 201))
    def post(self, actor: Actor, job_id: str, body: NewCase) -> Any:
        case, is_new = cases.open_case(actor, job_id, body)
        return created(records.case_record(case), is_new)


class OneCase(APIView):
    @operation("get_case", returns=CaseRecord)
    def get(self, actor: Actor, job_id: str, case_id: str) -> Any:
        return records.case_record(lookup.find_case(lookup.find_job(actor, job_id), case_id))


class Close(APIView):
    @operation("close_case", body=CloseCase, returns=CaseRecord)
    def post(self, actor: Actor, job_id: str, case_id: str, body: CloseCase) -> Any:
        return records.case_record(cases.close_case(actor, job_id, case_id, body))


class Steps(APIView):
    @operation("list_steps", query=StepFilter, returns=page_of(Step))
    def get(self, actor: Actor, job_id: str, case_id: str, query: StepFilter) -> Any:
        case = lookup.find_case(lookup.find_job(actor, job_id), case_id)
        found = case.steps.filter(**query.filters(step_id="step_id"))
        return page(self.request, found, query, "index", records.step_records)

    @operation(
        "add_steps",
        undone=_patch_is_undone,
        body=OneOrManyUpdates,
        before=_read_steps,
        needs_body=True,
        returns=OneOrManySteps,
        statuses=(200, 201),
    )
    def post(
        self, actor: Actor, job_id: str, case_id: str, body: Any, ready: list[CaseNodeUpdate]
    ) -> Any:
        """Add one step, or an array of them: all or none."""
        stored, is_new = steps.report(actor, job_id, case_id, ready)
        said = records.step_records(stored)
        return created(said if isinstance(body, list) else said[0], is_new)


class OneStep(APIView):
    @operation("get_step", returns=Step)
    def get(self, actor: Actor, job_id: str, case_id: str, index: int) -> Any:
        case = lookup.find_case(lookup.find_job(actor, job_id), case_id)
        return records.step_records([lookup.find_step(case, index)])[0]

    @operation(
        "patch_step",
        body=CaseNodeUpdate,
        needs_body=True,
        undone=_patch_is_undone,
        returns=Step,
        statuses=(200, 201),
    )
    def put(self, actor: Actor, job_id: str, case_id: str, index: int, body: CaseNodeUpdate) -> Any:
        """Replace the step at this index, keeping its earlier version, or create it."""
        if not 1 <= index <= limits.STEP_INDEX:
            raise Invalid.at("index", f"Indexes run from 1 to {limits.STEP_INDEX:,}.")
        update = body.model_copy(update={"index": index, "upsert": True})
        stored, is_new = steps.report(actor, job_id, case_id, [update])
        return created(records.step_records(stored)[0], is_new)


class CancelScheduled(APIView):
    @operation("cancel_scheduled_steps", returns=ManySteps)
    def post(self, actor: Actor, job_id: str, case_id: str) -> Any:
        return records.step_records(schedule.cancel_all(actor, job_id, case_id))


class ExecuteStep(APIView):
    @operation("execute_step", returns=Step)
    def post(self, actor: Actor, **place: Any) -> Any:
        """Have a pending scheduled step run now."""
        return records.step_records([schedule.run_now(actor, _address(actor, **place))])[0]


class CancelStep(APIView):
    @operation("cancel_step", returns=Step)
    def post(self, actor: Actor, **place: Any) -> Any:
        return records.step_records([schedule.cancel(actor, _address(actor, **place))])[0]


class RescheduleStep(APIView):
    @operation("reschedule_step", body=Reschedule, returns=Step)
    def patch(self, actor: Actor, body: Reschedule, **place: Any) -> Any:
        step = schedule.reschedule(actor, _address(actor, **place), body.scheduled_at)
        return records.step_records([step])[0]


def _address(
    actor: Actor, slug: str, job_id: str, case_id: str, index: int
) -> schedule.StepAddress:
    if lookup.find_job(actor, job_id).agent.slug != slug:
        raise NotFound(f"Agent {slug!r} has no job {job_id!r}.")
    return schedule.StepAddress(job_id, case_id, index)
