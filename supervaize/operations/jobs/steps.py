"""Recording an agent's steps: plain, patched, scheduled and asking."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Q

from approvals import building
from approvals.declarations.applying import read_declarations
from approvals.models import ApprovalRequest
from cases import ledger, lookup
from cases.models import Case, CaseQuerySet, Job, Step, StepType
from scheduling import queue
from scheduling.models import Work
from supervaize.db import prepared, transactions, writes
from supervaize.db.prepared import Prepared
from supervaize.operations.approvals import asking, ending
from supervaize.operations.jobs import deadlines, retries, stopping
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Conflict, Invalid, ReplayMismatch
from supervaize.protocol.statuses import MethodRole
from supervaize.protocol.steps import FORM_KEY, CaseNodeUpdate
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.rules import Rules

_NOT_CONTENT = ("index", "upsert", "replay_key", "scheduled_status")
_PAUSE_SECONDS = 0.000_01
_FORM = f"payload.{FORM_KEY}"


@transactions.atomic()
def report(
    actor: Actor, job_id: str, case_id: str, updates: Sequence[CaseNodeUpdate]
) -> tuple[list[Step], bool]:
    """Store all of the steps or none. Returns them, and whether any is new."""
    job = deadlines.lock_job(actor, job_id)
    actor.require_agent("report steps")
    writer = _Writer(actor, job, case_id, updates)
    steps = []
    for position, update in enumerate(updates):
        try:
            steps.append(writer.write(update))
        except Invalid as error:
            if len(updates) == 1:
                raise
            raise error.within(str(position)) from None
    writer.flush()
    ending.go_on_if_decided(job, writer.requests)
    writes.send()
    asking.require_still_unspent(actor, writer.unused_ids)
    stopping.enforce_limits(job, error=writer.first_error)
    return steps, writer.created


class _Writer:
    """Gathers new steps, so that a batch is one insert."""

    def __init__(
        self, actor: Actor, job: Job, case_id: str, updates: Sequence[CaseNodeUpdate]
    ) -> None:
        self.actor, self.job = actor, job
        self.created = False
        self.first_error: str | None = None
        self.requests: list[ApprovalRequest] = []
        self._unsaved: list[Step] = []
        self._calls: list[Work] = []
        questions = sum(update.asks for update in updates)
        self._asks_many = questions > 1
        scheduled = sum(bool(update.scheduled_at) for update in updates) if self._asks_many else 0
        writes.reserve_keys({Step: questions + scheduled, ApprovalRequest: questions})
        self.unused_ids = asking.unused_ids(actor, _ids_in(updates)) if self._asks_many else set()
        self._asked_ids: set[str | None] = set()
        self._known: dict[tuple[str, str | None], Step] = {}
        step_ids = [update.step_id for update in updates if update.step_id]
        replay_keys = [update.replay_key for update in updates if update.replay_key]
        if len(updates) == 1:
            names = ("".join(step_ids), "".join(replay_keys))
            if case := _case_lacking.first(job.pk, case_id, *names):
                self.case, case.job = case, job
                return
        self.case = lookup.find_case(job, case_id)
        for column, values in (("step_id", step_ids), ("replay_key", replay_keys)):
            for step in self.case.steps.filter(Q((f"{column}__in", values))) if values else ():
                self._remember(step)

    def write(self, update: CaseNodeUpdate) -> Step:
        fingerprint = _checked_fingerprint(update)
        if update.upsert:
            return self._patch(update, fingerprint)
        step = self._match(update, fingerprint)
        if step is None:
            return self._add(update, fingerprint)
        is_plain = step.step_type == StepType.REPORT and not update.scheduled_at
        is_replayed = step.pk and update.replay_key and step.replay_key == update.replay_key
        return self._replay(update, step) if is_plain and is_replayed else step

    def flush(self) -> None:
        if self._unsaved:
            ledger.add_steps(self.job, self.case, self._unsaved)
            queue.follow_up(*self._calls)
            self._unsaved, self._calls = [], []

    def _remember(self, step: Step) -> None:
        for column in ("step_id", "replay_key"):
            if value := getattr(step, column):
                self._known[column, value] = step

    def _match(self, update: CaseNodeUpdate, fingerprint: str) -> Step | None:
        if step := self._known.get(("replay_key", update.replay_key)):
            if (update.asks or step.step_type == StepType.QUESTION) and not _asked(step, update):
                raise ReplayMismatch(
                    f"An earlier run of this call asked something else at step {step.index}."
                )
            return step
        step = self._known.get(("step_id", update.step_id))
        if step and step.fingerprint != fingerprint and not _asked(step, update):
            raise Conflict(f"Step {update.step_id!r} already exists, with other content.")
        return step

    def _replay(self, update: CaseNodeUpdate, step: Step) -> Step:
        content = _content_of(update)
        if attempts := retries.attempts_behind(self.job, step, content):
            self.flush()
            if retries.supersede(self.job, self.case, step, content, attempts):
                step = self._add(update, "")
                step.attempt = attempts.current
        return step

    def _add(self, update: CaseNodeUpdate, fingerprint: str, index: int = 0) -> Step:
        step = prepared.new(
            Step,
            index=index,
            step_id=update.step_id,
            replay_key=update.replay_key,
            fingerprint=fingerprint,
            **_content_of(update),
        )
        if update.asks:
            step = self._ask(update, step)
        else:
            if update.scheduled_at:
                self._calls.append(self._schedule(update, step))
            self._unsaved.append(step)
            self.created = True
        self.first_error = self.first_error or update.error
        self._remember(step)
        return step

    def _ask(self, update: CaseNodeUpdate, step: Step) -> Step:
        self.flush()
        asked, current = building.ask_of_step(update), rules.relied_on(self.actor.workspace)
        if stored := self._repeated_by(asked, current):
            return stored
        declared = current.get(read_declarations).of(asked)
        request = building.build_request(asked, declared, form_path=_FORM)
        request.answer_by_call = True
        transport = settings.SUPERVAIZE_TRANSPORTS[self.job.agent.transport]
        request.by_handover = transport.get("hands_over", False)
        asking.create_request(self.actor, self.job, self.case, step, asked, request, current)
        self.requests.append(request)
        self.created = True
        _let_other_threads_run()
        return step

    def _repeated_by(self, asked: Ask, current: Rules) -> Step | None:
        """The stored question that this one repeats. Looking sends no held write, if it can."""
        is_new = asked.approval_request_id not in self._asked_ids
        is_first = self._asks_many and is_new and asked.round == 1
        self._asked_ids.add(asked.approval_request_id)
        if is_first and asked.approval_request_id in self.unused_ids:
            return None
        with writes.not_needed() if is_first else nullcontext():
            stored = asking.find_repeat(self.actor, asked, self.job, self.case, current)
            return stored.step if stored else None

    def _schedule(self, update: CaseNodeUpdate, step: Step) -> Work:
        lookup.require_open(self.job)
        path, agent = str(update.scheduled_method), self.job.agent
        if agent.spec.find(MethodRole.SCHEDULED, path) is None:
            raise Invalid.at(
                "scheduled_method",
                f"Agent {agent.slug!r} has not declared {path!r}. List it in scheduled_methods.",
            )
        for name in ("scheduled_at", "scheduled_not_after"):
            if moment := getattr(update, name):
                building.check_horizon(moment, name)
        step.step_type = StepType.SCHEDULED
        if self._asks_many:
            # Or its call could not be held back with the questions.
            writes.give_key(step)
        return queue.build_call(
            self.job,
            MethodRole.SCHEDULED,
            update.scheduled_at,
            step=step,
            target=path,
            arguments=update.scheduled_params or {},
            not_after=update.scheduled_not_after,
            pausable=True,
        )

    def _patch(self, update: CaseNodeUpdate, fingerprint: str) -> Step:
        if update.index is None:
            raise Invalid.at("index", "A step with upsert needs the index that it replaces.")
        self.flush()
        step = self.case.steps.filter(index=update.index).first()
        named = self._known.get(("step_id", update.step_id))
        if named and named.index != update.index:
            raise Conflict(f"Step {update.step_id!r} already exists, at index {named.index}.")
        if step is None:
            return self._add(
                update.model_copy(update={"replay_key": None}), fingerprint, update.index
            )
        if step.step_type != StepType.REPORT or update.asks or update.scheduled_at:
            if step.fingerprint == fingerprint:
                return step
            raise Conflict(
                f"Step {step.index} cannot be patched: only plain reports can be, and only by "
                "plain reports. Add a new step instead.",
                code="not_patchable",
            )
        content = {**_content_of(update), "step_id": update.step_id or step.step_id}
        if not exact_json.same({**step.content(), "step_id": step.step_id}, content):
            ledger.replace_step(self.job, self.case, step, content)
            self.first_error = self.first_error or update.error
        self._remember(step)
        return step


@Prepared
def _case_lacking(job: int, case_id: str, step_id: str, replay_key: str) -> CaseQuerySet:
    """The case, unless it has a step of either name. Most steps are new, and need no more."""
    steps = Step.objects.filter(case=OuterRef("pk"))
    is_known = Exists(steps.filter(step_id=step_id)) | Exists(steps.filter(replay_key=replay_key))
    return Case.objects.filter(~is_known, job=job, case_id=case_id)


def _ids_in(updates: Sequence[CaseNodeUpdate]) -> Iterator[str]:
    for update in updates:
        match update.payload:
            case {"supervaizer_form": {"approval_request_id": str(request_id)}}:
                yield request_id


def _let_other_threads_run() -> None:
    """Hand the GIL over.

    Each random id lets go of it for too short a time for a waiting thread to take it, and restarts
    that thread's wait. So a long batch would starve other requests.
    """
    time.sleep(_PAUSE_SECONDS)


def _checked_fingerprint(update: CaseNodeUpdate) -> str:
    """Check an update's size. Its fingerprint is empty unless a later one could repeat it."""
    content = update.as_json(omit=_NOT_CONTENT, defaults=False)
    exact_json.check_item_size(content, "This step")
    return exact_json.fingerprint(content) if update.upsert or update.step_id else ""


def _content_of(update: CaseNodeUpdate) -> dict[str, Any]:
    content = {name: getattr(update, name) for name in Step.CONTENT}
    return {**content, "cost": Decimal(0) if update.cost is None else update.cost}


def _asked(step: Step, update: CaseNodeUpdate) -> bool:
    """Whether the step holds this very question."""
    if not update.asks or step.step_type != StepType.QUESTION:
        return False
    return step.request.fingerprint == building.fingerprint(building.ask_of_step(update))
