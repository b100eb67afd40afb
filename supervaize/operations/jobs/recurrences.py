"""Saving recurring jobs, and starting one job for each occurrence.

Locks are taken in this order: the recurrence, its timer, and then the workspace.
"""

from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.db.models import QuerySet
from django.utils import timezone

from cases import agents, freezes
from cases.models import Agent, Job
from scheduling import queue
from scheduling.cron import Cron
from scheduling.models import Occurrence, Recurrence, Work, WorkKind
from supervaize.db import transactions
from supervaize.operations.jobs import methods, starting
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.protocol.jobs import StartJob
from supervaize.protocol.recurrences import OccurrenceStatus, Overlap, RecurrenceRule
from supervaize.protocol.statuses import ENDED, MethodRole, WorkStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.members import check_slug

_SKIPS_BEFORE_ALARM = 3


def find_recurrence(actor: Actor, slug: str, name: str, *, lock: bool = False) -> Recurrence:
    rows = agents.find_agent(actor, slug).recurrences.all()
    if found := (_locked(rows) if lock else rows).filter(name=name).first():
        return found
    raise NotFound(f"Agent {slug!r} has no recurring job {name!r}.")


@transactions.atomic()
def save_recurrence(
    actor: Actor, slug: str, name: str, rule: RecurrenceRule, *, seen_version: str | None = None
) -> tuple[Recurrence, bool]:
    """Create or replace a recurrence. Saving the same rule again changes nothing.

    With `seen_version`, which is empty for a new one, somebody else's change is not overwritten.
    """
    agent = agents.find_agent(actor, slug)
    actor.require_leave_to_start(slug, "change a recurring job")
    check_slug(name, "name")
    definition = _definition_of(agent, rule)
    started_by = str(actor.membership or "")
    recurrence, created = _locked(agent.recurrences.all()).get_or_create(
        workspace=actor.workspace,
        agent=agent,
        name=name,
        defaults={"definition": definition, "started_by": started_by},
    )
    before: dict[str, Any] = {} if created else recurrence.definition
    if exact_json.same(before, definition) and not _is_broken(recurrence):
        return recurrence, False
    if seen_version not in (None, "" if created else recurrence.version):
        cause = "Somebody changed it while you had it open" if seen_version else "It exists already"
        raise Conflict(f"{name!r} was not saved. {cause}.", code="stale")
    if not created:
        recurrence.definition, recurrence.revision = definition, recurrence.revision + 1
    if not exact_json.same(before.get("fields"), definition.get("fields")):
        recurrence.started_by = started_by
    # Otherwise the timer stays, since an occurrence may be due and not yet started.
    timing = ("cron", "time_zone", "enabled")
    if _is_broken(recurrence) or any(before.get(key) != definition[key] for key in timing):
        _end_timer(recurrence, WorkStatus.CANCELLED)
        _set_timer(recurrence, timezone.now())
    recurrence.save()
    subject = f"{slug}/{name}"
    if created:
        trail.record(actor, "recurrence.created", subject, after=definition)
        actor.workspace.lock_audit_head()
        if agent.recurrences.count() > limits.RECURRENCES:
            raise Conflict(
                f"An agent has at most {limits.RECURRENCES} recurring jobs.", code="limit_reached"
            )
    else:
        trail.record(actor, "recurrence.changed", subject, before=before, after=definition)
    return recurrence, created


@transactions.atomic()
def delete_recurrence(actor: Actor, slug: str, name: str) -> None:
    """End a recurrence. The jobs that it started stay, and run on."""
    recurrence = find_recurrence(actor, slug, name, lock=True)
    actor.require_control(slug, "end a recurring job")
    _end_timer(recurrence, WorkStatus.CANCELLED)
    trail.record(actor, "recurrence.deleted", f"{slug}/{name}", before=recurrence.definition)
    recurrence.delete()


def problem_of(recurrence: Recurrence) -> str | None:
    """Why a recurrence's next job could not start, as things stand."""
    rule = recurrence.rule
    if not rule.enabled:
        return None
    if _is_broken(recurrence):
        return "Starting it kept failing; the server's log says why. Save it to try again."
    latest = [*recurrence.occurrences.values_list("status", flat=True)[:_SKIPS_BEFORE_ALARM]]
    keeps_skipping = latest == [OccurrenceStatus.SKIPPED] * _SKIPS_BEFORE_ALARM
    if keeps_skipping and (still_open := _job_in_the_way(recurrence)):
        return f"It is skipped run after run, because its last job, {still_open}, is still open."
    try:
        _read_fields(recurrence.agent, rule)
        starting.require_parameters(recurrence.agent)
    except (Invalid, Conflict) as error:
        return error.message
    return None


@transactions.atomic()
def run_occurrence(timer: Work) -> None:
    """Start the job of a timer that is due, and set the next timer, in one transaction.

    A second worker with the same timer finds that no recurrence has it any more.
    """
    recurrence = _locked(Recurrence.objects.filter(timer=timer)).first()
    if recurrence is None:
        return
    now = timezone.now()
    due_at = recurrence.cron.latest_run(timer.scheduled_at, now)
    _end_timer(recurrence, WorkStatus.COMPLETED)
    _set_timer(recurrence, max(now, due_at))
    recurrence.save()
    occurrence = Occurrence(recurrence=recurrence, due_at=due_at, status=OccurrenceStatus.STARTED)
    if freezes.holding(rules.current(recurrence.workspace), recurrence.agent.slug):
        occurrence.status, occurrence.reason = OccurrenceStatus.SKIPPED, "Its agent was frozen."
    elif (restored_at := recurrence.workspace.restored_at) and due_at <= restored_at:
        occurrence.status = OccurrenceStatus.SKIPPED
        occurrence.reason = "It was due before a backup was restored, so it may have run."
    elif still_open := _job_in_the_way(recurrence):
        occurrence.status = OccurrenceStatus.SKIPPED
        occurrence.reason = f"The last job, {still_open}, was still open."
    else:
        try:
            with transactions.atomic(savepoint=True):
                occurrence.job = _start(recurrence, due_at)
        except (Invalid, Conflict) as error:
            occurrence.status, occurrence.reason = OccurrenceStatus.REFUSED, error.message
    occurrence.save()
    if not occurrence.job:
        trail.record(
            Actor.system(recurrence.workspace),
            f"recurrence.{occurrence.status}",
            f"{recurrence.agent.slug}/{recurrence.name}",
            due_at=format_time(due_at),
            reason=occurrence.reason,
        )


def _locked(rows: QuerySet[Recurrence]) -> QuerySet[Recurrence]:
    return rows.select_for_update(no_key=True, of=("self",))


def _definition_of(agent: Agent, rule: RecurrenceRule) -> dict[str, Any]:
    cron, fields = Cron.read(rule.cron, rule.time_zone), rule.fields
    exact_json.check_item_size(fields, "fields")
    # One that no longer fits can always be switched off.
    if rule.enabled:
        read = _read_fields(agent, rule)
        # Defaults are left to each run, so that they follow the agent's declaration.
        fields = {name: read[name] for name in fields or {}}
    stated = {"cron": cron.text, "time_zone": cron.zone, "fields": fields or None}
    return rule.model_copy(update=stated).as_json()


def _read_fields(agent: Agent, rule: RecurrenceRule) -> dict[str, Any]:
    return methods.read_fields(methods.find_method(agent, MethodRole.JOB_START), rule.fields)


def _is_broken(recurrence: Recurrence) -> bool:
    """Whether a recurrence is switched on, and yet no timer will start it."""
    timer = recurrence.timer
    return recurrence.rule.enabled and (timer is None or timer.status == WorkStatus.FAILED)


def _end_timer(recurrence: Recurrence, status: WorkStatus) -> None:
    for timer in Work.objects.filter(pk=recurrence.timer_id or 0).select_for_update(no_key=True):
        queue.finish(timer, status)
    recurrence.timer = None


def _set_timer(recurrence: Recurrence, after: datetime) -> None:
    if recurrence.rule.enabled:
        (at,) = recurrence.cron.next_runs(after, 1)
        timer = queue.build(WorkKind.RECUR, None, at, workspace=recurrence.workspace, pausable=True)
        queue.enqueue(timer)
        recurrence.timer = timer


def _job_in_the_way(recurrence: Recurrence) -> Job | None:
    if recurrence.rule.overlap == Overlap.ALLOW:
        return None
    last = recurrence.occurrences.filter(status=OccurrenceStatus.STARTED).first()
    return last.job if last and last.job and last.job.status not in ENDED else None


def _start(recurrence: Recurrence, due_at: datetime) -> Job:
    rule, workspace, slug = recurrence.rule, recurrence.workspace, recurrence.agent.slug
    # A database that was set back, and repeats an occurrence, gives its job the same id.
    identity = exact_json.fingerprint([workspace.slug, slug, recurrence.name, format_time(due_at)])
    start = StartJob(
        job_id=f"job_{identity[:32]}",
        name=f"{recurrence.name} {due_at.astimezone(ZoneInfo(rule.time_zone)):%Y-%m-%d %H:%M}",
        fields=rule.fields,
        job_instructions=rule.job_instructions,
    )
    actor = Actor.system(workspace)
    return starting.start_job(actor, slug, start, on_behalf_of=recurrence.started_by)[0]
