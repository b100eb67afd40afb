"""Naming who decides in a member's place while they are away."""

from typing import Any

from django.db.models import Q
from django.dispatch import receiver
from django.utils import timezone

from approvals import grants
from approvals.building import check_horizon
from approvals.models import Vote
from approvals.notifications import notifying
from cases import lookup
from supervaize.db import transactions
from supervaize.operations.approvals import standing
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, NotFound
from supervaize.protocol.members import NewCover
from supervaize.protocol.values import format_time
from supervaize.workspaces import members, rules, sign_on
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Cover, Membership


@transactions.atomic()
def set_cover(actor: Actor, username: str, new: NewCover) -> Cover:
    """Add a cover, in place of those that it overlaps. A later one never ends the running one."""
    member = _locked_member(actor, username)
    try:
        by = members.find_member(actor.workspace, new.by.strip())
    except NotFound as error:
        raise Invalid.at("by", error.message) from None
    if by == member:
        raise Invalid.at("by", "Nobody covers for themselves. Name somebody else.")
    if by == actor.membership:
        raise Forbidden("A manager cannot name themselves as cover.")
    if not by.may_decide:
        raise Invalid.at("by", f"{by} is a viewer, and cannot decide.")
    now = timezone.now()
    if new.until <= max(now, new.starts or now):
        raise Invalid.at("until", "Give a time that is after its start, and has not passed.")
    check_horizon(new.until, "until")
    starts = new.starts or now
    member.covers.filter(ends_at__lte=now).delete()
    for other in member.covers.filter(starts_at__lt=new.until, ends_at__gt=max(starts, now)):
        if other.starts_at <= now < starts:
            raise Conflict(
                f"{other.by} covers for {member} until {format_time(other.ends_at)}. "
                "Begin the new cover after that, or shorten that one first."
            )
        _end(actor, other)
    cover = member.covers.create(by=by, starts_at=starts, ends_at=new.until)
    trail.record(actor, "cover.set", str(member), **cover_record(cover))
    rules.changed(actor.workspace, who_decides=True)
    for moment in (cover.starts_at, cover.ends_at):
        if moment > now:
            standing.plan_recount(actor.workspace, moment)
            notifying.update_all_slack(actor.workspace, moment)
    return cover


@transactions.atomic()
def end_cover(actor: Actor, username: str, pk: int | None = None) -> Cover:
    """End one of a member's covers, or else all of them. Returns the earliest."""
    member = _locked_member(actor, username)
    covers = list((member.covers.filter(pk=pk) if pk else member.covers).order_by("starts_at"))
    if not covers:
        raise NotFound(f"Nobody covers for {member}.")
    for cover in covers:
        _end(actor, cover)
    return covers[0]


def _end(actor: Actor, cover: Cover) -> None:
    trail.record(actor, "cover.ended", str(cover.member), **cover_record(cover))
    cover.delete()
    rules.changed(actor.workspace, who_decides=True)


@receiver(sign_on.shut_out)
def _end_their_say(actor: Actor, member: Membership, **_: Any) -> None:
    """End a leaving member's cover and grants, and stop counting votes by or for them."""
    # In the order in which a decision locks: the settings, its job, then the audit head.
    actor.workspace.lock_settings()
    given = actor.workspace.grants.filter(member_id=member.pk)
    jobs = {vote.request.job_id for vote in _pending_votes_for(member)}
    for job in sorted(jobs.union(given.in_force().values_list("job", flat=True))):
        lookup.lock_job(job)
    actor.workspace.lock_audit_head()
    grants.end(actor, given, f"{member} was shut out.")
    for cover in Cover.objects.filter(Q(member=member) | Q(by=member)):
        _end(actor, cover)
    for vote in _pending_votes_for(member):
        vote.covering.pop(str(member.pk), None)
        vote.member_id = None if vote.member_id == member.pk else vote.member_id
        vote.save(update_fields=["covering", "member_id"])


def _pending_votes_for(member: Membership) -> list[Vote]:
    votes = Vote.objects.filter(request__in=member.workspace.requests.pending())
    votes = votes.select_related("request").only("member_id", "covering", "request__job")
    return [one for one in votes if one.member_id == member.pk or str(member.pk) in one.covering]


def cover_record(cover: Cover) -> dict[str, Any]:
    return {
        "username": str(cover.member),
        "by": str(cover.by),
        "from": format_time(cover.starts_at),
        "until": format_time(cover.ends_at),
    }


def _locked_member(actor: Actor, username: str) -> Membership:
    if actor.agent_slugs:
        raise Forbidden("Only the member or a manager can arrange cover.")
    actor.workspace.lock()
    member = members.find_member(actor.workspace, username)
    if member != actor.membership:
        actor.require_manager("arrange another member's cover")
    actor.require_recent_sign_on("arrange cover")
    return member
