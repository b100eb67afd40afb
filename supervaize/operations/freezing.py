"""Freezing an agent or a whole workspace, and letting it go on again."""

from collections.abc import Callable
from dataclasses import dataclass

from django.db.models import Q, QuerySet

from approvals import grants
from approvals.models import ApprovalRequest, RequestQuerySet
from approvals.notifications import notifying
from cases import agents, lookup
from cases.models import Agent, Freeze
from scheduling import wakeups
from scheduling.models import OUTSTANDING, TO_AGENTS, Queue, WorkKind, WorkQuerySet
from supervaize.db import availability, transactions
from supervaize.operations.approvals import ending, requests, sending
from supervaize.protocol.errors import Invalid
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import ApiKey, Membership, Workspace


@dataclass(frozen=True)
class Checklist:
    """What to look at before unfreezing. Members and keys are listed only after a restore."""

    freeze: Freeze | None
    # With those that lapsed during the freeze, or a policy could approve their next round.
    unspent: RequestQuerySet
    # Approvals with no action, which cannot be withdrawn. Their agent is about to hear of them.
    going_ahead: RequestQuerySet
    # Actions that the server may or may not have sent. It will not send them again.
    in_doubt: RequestQuerySet
    # Failed work that may have acted on such an approval since a restored backup.
    set_aside: WorkQuerySet
    members: QuerySet[Membership]
    keys: QuerySet[ApiKey]


@transactions.atomic()
def freeze(actor: Actor, slug: str | None, reason: str) -> Freeze:
    """Hold the agent of this slug, or else every agent. A freeze that stands is kept as it is.

    No redemption commits after this one does, since each checks the rules' version as it commits.
    """
    agent = _target(actor, slug)
    if not reason.strip():
        raise Invalid.at("reason", "Say why, for the other managers and for the audit trail.")
    actor.workspace.lock()
    said = {"reason": reason.strip(), "frozen_by": actor.name}
    stored, is_new = actor.workspace.freezes.get_or_create(agent=agent, defaults=said)
    if is_new:
        _end_grants(actor, agent)
        _announce(actor, stored, "frozen", reason=stored.reason)
    return stored


def checklist(actor: Actor, slug: str | None) -> Checklist:
    agent, workspace = _target(actor, slug), actor.workspace
    stored = workspace.freezes.filter(agent=agent).first()
    own = ApprovalRequest.objects.filter(workspace=workspace, is_latest=True).order_by("pk")
    own = own.filter(agent=agent) if agent else own
    is_restored = stored and stored.restored_to
    failed = workspace.work.setting_agents_going().unresolved().select_related("job").order_by("pk")
    held = workspace.work.filter(status=WorkStatus.PENDING, kind__in=TO_AGENTS)
    is_unheard = Q(step__in=held.values("question")) | Q(step__in=held.values("waiting_on"))
    members = workspace.memberships.select_related("user").order_by("user__username")
    keys = workspace.keys.filter(revoked_at=None).select_related("membership__user").order_by("pk")
    return Checklist(
        stored,
        _unspent(own, stored) if stored else own.none(),
        own.approved_with_no_action().filter(is_unheard),
        own.filter(run=True, redemption__given_up=True, redemption__outcome_at=None),
        failed.filter(job__agent__in=able_to_repeat(workspace)) if is_restored else failed.none(),
        members if is_restored else members.none(),
        keys if is_restored else keys.none(),
    )


def able_to_repeat(workspace: Workspace) -> QuerySet[Agent]:
    """The agents that have an approval with no action. Any of their calls can act on it again."""
    return Agent.objects.filter(pk__in=workspace.requests.approved_with_no_action().values("agent"))


def unfreeze(actor: Actor, slug: str | None, *, revoke: bool | None = None) -> list[str]:
    """Lift a freeze. With `revoke`, first withdraw the unspent approvals, and return their ids.

    That is the default after a restore, since they may have been spent after the backup. Call it
    outside a transaction: each approval is withdrawn under its own job's lock.
    """
    actor.require_recent_sign_on("unfreeze")
    listed = checklist(actor, slug)
    if listed.freeze is None:
        return []
    if revoke is None:
        revoke = listed.freeze.restored_to is not None
    withdrawn = []
    for pk, job in list(listed.unspent.values_list("pk", "job")) if revoke else ():
        with availability.giving_way(), transactions.atomic():
            for request in _unspent(lookup.lock_job(job).requests.filter(pk=pk), listed.freeze):
                ending.withdraw(actor, request)
                withdrawn.append(request.approval_request_id)
    # Or what was waiting between two tries would never meet the freeze.
    for_each_unsent(actor.workspace, listed.freeze.agent, _end_resending)
    with transactions.atomic():
        actor.workspace.lock()
        if Freeze.objects.filter(pk=listed.freeze.pk).delete()[0]:
            _end_grants(actor, listed.freeze.agent)
            _announce(actor, listed.freeze, "unfrozen", withdrawn=len(withdrawn))
            held = actor.workspace.agents.values_list("pk", flat=True)
            wakeups.wake(*Queue, *(wakeups.topic(Agent, pk) for pk in held))
    return withdrawn


def _end_resending(request: ApprovalRequest) -> None:
    if request.redemption_or_none:
        sending.halt(request, sending.FROZEN)


def for_each_unsent(
    workspace: Workspace, agent: Agent | None, change: Callable[[ApprovalRequest], None]
) -> None:
    """Change each approval that the server has yet to finish sending, under its own job's lock."""
    queued = workspace.work.filter(kind=WorkKind.ACTION, status__in=OUTSTANDING)
    asked = workspace.requests.filter(step__in=queued.values("question"))
    asked = asked.filter(agent=agent) if agent else asked
    for pk, request_id, round in list(asked.values_list("job", "approval_request_id", "round")):
        with availability.giving_way(), transactions.atomic():
            job = lookup.lock_job(pk)
            change(requests.lock_in_job(Actor.system(workspace), job, request_id, round))


def _end_grants(actor: Actor, agent: Agent | None) -> None:
    held = actor.workspace.grants.filter(**({"job__agent": agent} if agent else {}))
    grants.end(actor, held, "Its agent was frozen.")


def _unspent(requests: RequestQuerySet, stored: Freeze) -> RequestQuerySet:
    since = stored.restored_to or stored.created_at
    return requests.filter(redeem_by__gt=since, revoked_at=None, redemption=None, withdrawn=False)


def _target(actor: Actor, slug: str | None) -> Agent | None:
    actor.require_manager("freeze or unfreeze")
    return None if slug is None else agents.find_agent(actor, slug)


def _announce(actor: Actor, stored: Freeze, change: str, **details: object) -> None:
    workspace, agent = actor.workspace, stored.agent
    kind, name = ("agent", agent.slug) if agent else ("workspace", workspace.slug)
    trail.record(actor, f"{kind}.{change}", name, **details)
    notifying.alert_managers(
        workspace,
        f"{change.capitalize()}: {kind} {name}",
        f"By {actor.name}. {details.get('reason', '')}",
    )
    # Votes that became enough during the freeze are counted once it is over.
    rules.changed(workspace, who_decides=change == "unfrozen")
