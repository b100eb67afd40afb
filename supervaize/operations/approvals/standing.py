"""Keeping what is stored of a pending request's standing in line with its votes and the members."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from django.dispatch import receiver
from django.utils import timezone

from approvals import inboxes
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, RequestQuerySet, Requirement
from approvals.notifications import notifying
from approvals.people import People, people_of, read_people
from approvals.policies import routing
from approvals.policies.matching import read_policies
from cases import lookup
from cases.models import Job
from scheduling import queue
from scheduling.models import OUTSTANDING, Work, WorkKind
from supervaize.db import transactions, writes
from supervaize.operations.approvals import ending, gate, lapsing
from supervaize.operations.jobs import stopping
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.rules import Rules

BATCH = 200
MOST_FORESEEN = 1000


def store_progress(tally: Tally) -> None:
    for item in tally.progress if tally.request.has_requirements else ():
        row = item.requirement
        if (row.approved_by, row.met) != (item.voters, item.is_met):
            row.approved_by, row.met = item.voters, item.is_met
            writes.save(row, "approved_by", "met")


def conclude(
    actor: Actor,
    job: Job,
    tally: Tally,
    current: Rules,
    *,
    revised: bool = False,
    news: Sequence[Requirement] = (),
) -> bool:
    """End a locked request if its votes are enough. Otherwise store and tell how it stands.

    `current` comes from `rules.relied_on`. The people of the requirements in `news` are told.
    """
    request, opened = tally.request, _newly_opened_stages(tally)
    if tally.is_met and actor.membership is None and _all_precede_a_restore(job, tally):
        store_progress(tally)
        ending.end_request(actor, job, request, RequestStatus.CANCELLED, feedback=ending.OLD_VOTES)
        return True
    if tally.is_met and gate.against_approving(request, current):
        # With its progress not stored, the recount after the freeze finds it behind.
        return False
    store_progress(tally)
    if not tally.is_met:
        inboxes.replace(tally)
        notifying.update_slack(job, request)
        note_if_stranded(tally, current)
        queue.enqueue(*escalation_timers(request, opened))
        fresh = [
            item for item in tally.awaited if item in opened or any(item is one for one in news)
        ]
        if revised:
            notifying.notify(tally, current, notifying.Occasion.EDITED)
        elif fresh:
            notifying.notify(tally, current, notifying.Occasion.ASKED, about=fresh)
        return False
    # A change of members can meet a quorum with no vote, which would have met these policies.
    verdict = routing.judge_again(request, current.get(read_policies))
    if verdict.effect == Effect.REJECT:
        routing.note_rejection(request, verdict)
        with ending.together(job, [request]):
            ending.decide_by_policy(job, request, verdict)
        return True
    ending.end_request(
        actor,
        job,
        request,
        RequestStatus.APPROVED if request.is_approval else RequestStatus.ANSWERED,
        feedback="\n\n".join(vote.feedback for vote in tally.votes if vote.feedback),
        fields=tally.votes[-1].fields,
        decided_by=tally.voters,
    )
    return True


def _all_precede_a_restore(job: Job, tally: Tally) -> bool:
    """Whether these votes may have ended the request already, in what a restored backup lacks."""
    restored_at = job.workspace.restored_at
    return restored_at is not None and all(vote.created_at <= restored_at for vote in tally.votes)


def escalation_timers(request: ApprovalRequest, opened: list[Requirement]) -> list[Work]:
    """The timers of requirements whose people can decide from now on. Each gets its full time."""
    return [
        queue.build(
            WorkKind.ESCALATE,
            request.job,
            timezone.now() + timedelta(hours=float(item.escalate_after_hours)),
            question_id=request.step_id,
            arguments={"requirement": item.position},
        )
        for item in opened
        if item.escalate_after_hours and not item.escalated
    ]


def _newly_opened_stages(tally: Tally) -> list[Requirement]:
    """The stages that are awaited now, and were not when the votes were last counted."""
    required = tally.request.required
    return [
        item
        for item in tally.awaited
        if item.stage and (item.met or (item.stage > 1 and not required[item.position - 1].met))
    ]


def note_if_stranded(tally: Tally, current: Rules) -> None:
    request, short = tally.request, tally.shortfall()
    if request.stranded == bool(short):
        return
    request.stranded = bool(short)
    writes.save(request, "stranded")
    if short:
        said = {"round": request.round, "requirement": str(short.requirement)}
        trail.record(Actor.system(request.workspace), "request.stranded", request.subject, **said)
        notifying.tell_managers(tally, current, notifying.Occasion.STRANDED)


def recount(
    workspace: Workspace,
    request: ApprovalRequest,
    people: People | None = None,
    *,
    may_end: bool = False,
) -> bool:
    """Update a request after a change of members. Returns whether it had fallen behind.

    Only the worker's recount `may_end` a request whose votes are now enough. A read never does.
    """
    if not (request.is_pending and request.has_requirements):
        return False
    tally = Tally(request, people or people_of(workspace))
    stored = [(item.approved_by, item.met) for item in request.required]
    counted = [(item.voters, item.is_met) for item in tally.progress]
    is_current = stored == counted and request.stranded == bool(tally.shortfall())
    if is_current and (not may_end or inboxes.is_current(tally)):
        return False
    transactions.retried(lambda: _count_again(workspace, request, may_end))
    return True


@transactions.atomic()
def _count_again(workspace: Workspace, request: ApprovalRequest, may_end: bool) -> None:
    job, current = lookup.lock_job(request.job_id), rules.relied_on(workspace)
    stopping.enforce_limits(job)
    for fresh in job.requests.pending().filter(pk=request.pk):
        tally = Tally(fresh, current.get(read_people))
        if not lapsing.has_lapsed(fresh) and (may_end or not tally.is_met):
            conclude(Actor.system(workspace), job, tally, current)


def recount_batch(workspace: Workspace, after: int = 0, *, may_end: bool) -> int | None:
    """Recount some pending requests, each in a transaction. Returns the key to go on from."""
    people = people_of(workspace)
    later = _with_requirements(workspace).filter(pk__gt=after).order_by("pk")
    batch = list(later.prefetch_related("addressees")[:BATCH])
    for request in batch:
        recount(workspace, request, people, may_end=may_end)
    return batch[-1].pk if len(batch) == BATCH else None


def catch_up(workspace: Workspace) -> None:
    """Before a read, find what is newly stranded among the first requests that await a recount."""
    recounts = workspace.work.filter(status__in=OUTSTANDING, kind=WorkKind.RECOUNT, job=None)
    if recounts.filter(scheduled_at__lte=timezone.now()).exists():
        recount_batch(workspace, may_end=False)


def plan_recount(workspace: Workspace, at: datetime | None = None, after: int = 0) -> None:
    queue.enqueue(
        queue.build(WorkKind.RECOUNT, None, at, workspace=workspace, arguments={"after": after})
    )


def stranded_by(workspace: Workspace, people: People) -> Iterator[ApprovalRequest]:
    """The requests that would be stranded if these were the members, of those due soonest."""
    soonest = (
        _with_requirements(workspace).filter(stranded=False).order_by("expires_at")[:MOST_FORESEEN]
    )
    return (request for request in soonest if Tally(request, people).shortfall())


@receiver(rules.people_changed)
def _recount_after_change(workspace: Workspace, **_: Any) -> None:
    if _with_requirements(workspace).exists() or workspace.grants.in_force().exists():
        plan_recount(workspace)


def _with_requirements(workspace: Workspace) -> RequestQuerySet:
    pending = ApprovalRequest.objects.pending().filter(workspace=workspace, has_requirements=True)
    bulky = ("payload", "description", "form", "arguments", "proposed_arguments", "as_asked")
    return pending.defer(*bulky).prefetch_related("votes", "requirements")
