"""When a grant may be given, and which requests it covers.

A grant is its giver's vote, cast for them. So it approves only what they could approve alone.
"""

from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, Grant
from approvals.models.grants import GrantQuerySet
from approvals.people import People, Person, read_people
from approvals.policies import routing
from approvals.policies.matching import read_policies
from approvals.policies.verdicts import Verdict
from cases import freezes
from supervaize.db import transactions
from supervaize.db.prepared import Prepared
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import ENDED
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.rules import Rules


def why_not_given(request: ApprovalRequest, giver: Person, current: Rules) -> str | None:
    """Why this member cannot give a grant with their approval of a request, if they cannot."""
    job = request.job
    if job.implicit or not job.is_open or job.reported_status in ENDED:
        return _("it is not part of a job that goes on")
    verdict = routing.judge_again(request, current.get(read_policies), is_edited=True)
    is_frozen = freezes.holding(current, job.agent.slug) is not None
    if cause := _why_not_covered(request, verdict, is_frozen):
        return cause
    is_enough = Tally(request, current.get(read_people), ()).is_met_by(giver)
    return None if is_enough else _("your approval alone is not enough")


def covering(
    request: ApprovalRequest, verdict: Verdict, people: People, *, is_frozen: bool
) -> Grant | None:
    """The oldest grant that approves a new request. The caller holds the job's lock."""
    if request.job.implicit or not verdict.applied or _why_not_covered(request, verdict, is_frozen):
        return None
    # Counting a grant's uses reads the requests, and so sends a batch's held writes.
    if not _given(request.job_id, request.action_name):
        return None
    tally = Tally(request, people, ())
    for grant in _unspent(request.job_id, request.action_name):
        grant.workspace = request.workspace
        giver = people.by_id.get(grant.member_id)
        is_in_time = grant.expires_at > timezone.now()
        if is_in_time and giver and tally.is_met_by(giver) and _has_signed_on_lately(grant):
            return grant
    return None


@Prepared
def _given(job: int, action: str) -> GrantQuerySet:
    return Grant.objects.filter(job=job, action_name=action, end_reason="").only("pk")[:1]


@Prepared
def _unspent(job: int, action: str) -> GrantQuerySet:
    return Grant.objects.filter(job=job, action_name=action).unspent().order_by("pk")


@transactions.atomic()
def end(actor: Actor, grants: GrantQuerySet, reason: str) -> None:
    """End those of these grants that are in force."""
    # One that is locked is being ended by somebody else. Waiting for them could deadlock.
    standing = Grant.objects.filter(pk__in=[*grants.in_force().values_list("pk", flat=True)])
    for grant in standing.select_for_update(no_key=True, skip_locked=True).filter(end_reason=""):
        grant.end_reason = reason
        grant.save(update_fields=["end_reason"])
        trail.record(actor, "grant.ended", grant.public_id, reason=reason)


def end_unfounded(actor: Actor, current: Rules) -> None:
    """End the grants whose givers could no longer approve the request that they gave it with."""
    grants = actor.workspace.grants
    for grant in grants.in_force().select_related("request"):
        giver = current.get(read_people).by_id.get(grant.member_id)
        if giver is None or not _may_still_decide(giver, grant.request, current):
            end(actor, grants.filter(pk=grant.pk), f"{grant.username} may no longer decide this.")


def _may_still_decide(giver: Person, request: ApprovalRequest, current: Rules) -> bool:
    tally = Tally(request, current.get(read_people), ())
    verdict = routing.judge_again(request, current.get(read_policies), is_edited=True)
    needs = [routing.requirements_of(match.policy, tally.people) for match in verdict.applied]
    return not tally.refusal(giver) and all(tally.naming(giver, needed) for needed in needs)


def _why_not_covered(request: ApprovalRequest, verdict: Verdict, is_frozen: bool) -> str | None:
    allowing = (match.rule.allow_grants and match.holds for match in verdict.applied)
    if not (verdict.effect == Effect.REVIEW and verdict.applied and all(allowing)):
        return _("not every policy that applies allows grants")
    if request.marks_money:
        return _("its action holds money")
    if request.run:
        return _("the server runs its action")
    if verdict.has_budget:
        return _("a budget applies to it")
    if "approved" in request.require_comment:
        return _("each approval of it needs a comment")
    return routing.why_a_person_decides(request, is_frozen)


def _has_signed_on_lately(grant: Grant) -> bool:
    """Whether the giver's own key could decide now. A leaver's grant runs out with that."""
    member = grant.workspace.memberships.filter(pk=grant.member_id).first()
    return member is not None and member.is_confirmed(hours=settings.SUPERVAIZE_SESSION_HOURS)
