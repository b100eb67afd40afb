"""Inviting a colleague. The manager never learns or sets their password."""

import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from supervaize.db import transactions
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.workspaces import members, same_person
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.keys import digest
from supervaize.workspaces.models import Invitation, Membership, Role

LIFETIME = timedelta(days=7)


@transactions.atomic()
def invite(actor: Actor, invitee: str, role: str, teams: Sequence[str]) -> str:
    actor.require_manager("invite members")
    assert actor.membership, "the operator adds members directly"
    names = same_person.addresses_in(invitee) or [invitee]
    same_person.require_free(actor.workspace.memberships.all(), names)
    token = secrets.token_urlsafe(32)
    invitation = actor.workspace.invitations.create(
        digest=digest(token),
        invitee=invitee,
        role=role,
        invited_by=actor.membership,
        expires_at=timezone.now() + LIFETIME,
    )
    invitation.teams.set([members.ensure_team(actor, name) for name in teams])
    trail.record(actor, "member.invited", invitee, role=role, teams=list(teams))
    return token


@transactions.atomic()
def withdraw(actor: Actor, pk: int) -> None:
    actor.require_manager("withdraw an invitation")
    for invitation in actor.workspace.invitations.filter(pk=pk):
        trail.record(actor, "member.invitation_withdrawn", invitation.invitee)
        invitation.delete()


def valid() -> QuerySet[Invitation]:
    """The invitations that have not expired. One lasts only as long as its sender is a manager."""
    return Invitation.objects.filter(expires_at__gt=timezone.now(), invited_by__role=Role.MANAGER)


def find(token: str) -> Invitation:
    try:
        invitation = valid().get(digest=digest(token))
    except Invitation.DoesNotExist:
        raise NotFound("This invitation has been used, has expired or was withdrawn.") from None
    if not invitation.invited_by.is_confirmed(hours=settings.SUPERVAIZE_SESSION_HOURS):
        raise Conflict(
            f"This link works again once {invitation.invited_by} has signed on. Ask them."
        )
    return invitation


@transactions.atomic()
def accept(token: str, user: User) -> Membership:
    find(token).workspace.lock()
    invitation = find(token)
    if invitation.workspace.memberships.filter(user=user).exists():
        raise Conflict("You are a member already. This link is for someone else.")
    teams = [team.name for team in invitation.teams.all()]
    membership = members.set_member(
        Actor.member(invitation.invited_by),
        user,
        invitation.role,
        teams,
        invitee=invitation.invitee,
    )
    trail.record(
        Actor.member(membership), "member.joined", user.username, invitee=invitation.invitee
    )
    invitation.delete()
    return membership
