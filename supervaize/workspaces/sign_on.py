"""Single sign-on: whose login a provider's person gets, and what their groups give them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import count
from operator import or_

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from supervaize.db import transactions
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.workspaces import invitations, keys, logins, members, rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import (
    ApiKey,
    GroupMapping,
    Identity,
    Membership,
    Role,
    TypedAddress,
    Workspace,
)

_BY = "single sign-on"
_OPERATOR = "operator"
_GROUP_LENGTH = 500

# Sent with `actor` and `member` when a membership is taken from whoever has been using it.
shut_out = Signal()


@dataclass(frozen=True)
class Claims:
    """What the provider says of a person."""

    issuer: str
    subject: str
    username: str
    email: str
    is_email_verified: bool
    groups: frozenset[str]


@transactions.atomic()
def map_group(actor: Actor, group: str, role: str, teams: Sequence[str]) -> GroupMapping:
    actor.require_manager("map groups")
    if not 0 < len(group := group.strip()) <= _GROUP_LENGTH or not group.isprintable():
        raise Invalid.at("group", f"A group's name is 1 to {_GROUP_LENGTH} printable characters.")
    actor.workspace.lock()
    mapping, _ = actor.workspace.group_mappings.update_or_create(
        group=group, defaults={"role": role}
    )
    mapping.teams.set([members.ensure_team(actor, name) for name in teams])
    trail.record(actor, "sso.mapped", group, role=role, teams=[*map(str, mapping.teams.all())])
    return mapping


@transactions.atomic()
def unmap_group(actor: Actor, group: str) -> None:
    actor.require_manager("map groups")
    actor.workspace.lock()
    if not actor.workspace.group_mappings.filter(group=group.strip()).delete()[0]:
        raise NotFound(f"The group {group!r} is not mapped in {actor.workspace}.")
    trail.record(actor, "sso.unmapped", group.strip())


@transactions.atomic()
def login_of(claims: Claims) -> User:
    """The person's login: the one from last time, one with their verified address, or a new one."""
    known = _identity_of(claims)
    return known.user if known else _tie(_join(claims) or _create(claims), claims)


@transactions.atomic()
def link(user: User, claims: Claims) -> User:
    """Tie a person to the login that they have just opened, and asked to link."""
    known = _identity_of(claims)
    if known and known.user == user:
        return user
    if not _may_join(user, claims):
        raise Conflict(
            "Nothing was linked. The provider must have verified this login's email address, "
            "and the login must not be linked already."
        )
    if known:
        if known.user.memberships.filter(is_mapped=False).exists():
            raise Conflict(f"Nothing was linked: you sign on as {known.user}. Ask the operator.")
        return _merge(known, user, claims)
    return _tie(user, claims)


@transactions.atomic()
def unlink(user: User) -> list[ApiKey]:
    """Take a login back from whoever signs on as it. Returns the agents' keys that this revoked.

    It loses its address too, with which they could sign on again or reset its password.
    """
    identities = list(user.identities.all())
    if not identities:
        raise NotFound(f"Nobody signs on as {user}.")
    _shut_out(user, _OPERATOR, email="")
    # Also where they are no longer a member.
    made = reduce(or_, map(_agent_keys_of, identities))
    revoked = list(made.order_by("workspace"))
    for key in revoked:
        keys.revoke_key(Actor(key.workspace, _OPERATOR, is_installation=True), key)
    for identity in identities:
        _untie(identity, _OPERATOR)
    _forget_address(user)
    return revoked


def _agent_keys_of(identity: Identity) -> QuerySet[ApiKey]:
    """The live agents' keys that whoever signs on as this identity may have made."""
    since_linked = Q(created_by=identity.user.username, created_at__gte=identity.created_at)
    live = ApiKey.objects.filter(membership=None, revoked_at=None)
    return live.filter(since_linked | Q(pk__in=identity.earlier_keys))


def _identity_of(claims: Claims) -> Identity | None:
    return Identity.objects.filter(issuer=claims.issuer, subject=claims.subject).first()


def _merge(second: Identity, user: User, claims: Claims) -> User:
    """Move to `user` the memberships of the second login that an earlier sign-on made them."""
    moved = [
        (
            old.workspace,
            old.role,
            [*map(str, old.teams.all())],
            {str(old), old.email, *old.former_names},
        )
        for old in second.user.memberships.order_by("workspace")
    ]
    _untie(second, _BY)
    _forget_address(second.user)
    _tie(user, claims)
    made = list(_agent_keys_of(second).values_list("pk", flat=True))
    user.identities.filter(issuer=claims.issuer).update(earlier_keys=made)
    for workspace, role, teams, names in moved:
        member = workspace.memberships.filter(user=user).first()
        if member is None:
            member = members.set_member(
                Actor(workspace, _BY, is_installation=True), user, role, teams
            )
            member.is_mapped = True
        member.former_names = sorted({*member.former_names, *names} - {""})
        member.save(update_fields=["is_mapped", "former_names"])
        rules.changed(workspace)
    return user


def _forget_address(user: User) -> None:
    user.email = ""
    user.save(update_fields=["email"])


def _tie(user: User, claims: Claims) -> User:
    Identity.objects.create(user=user, issuer=claims.issuer, subject=claims.subject)
    logins.audit(user, "login.joined_to_sso", by=_BY, issuer=claims.issuer, subject=claims.subject)
    return user


def _untie(identity: Identity, by: str) -> None:
    user = identity.user
    logins.audit(user, "login.unlinked_from_sso", by=by, subject=identity.subject)
    for member in user.memberships.filter(is_mapped=True).order_by("workspace"):
        members.remove_member(Actor(member.workspace, by, is_installation=True), member)
    identity.delete()


def apply_groups(user: User, claims: Claims) -> list[Workspace]:
    """Bring a login's memberships in line with its groups. Those made by hand stay.

    Returns the workspaces that gave none, because another member there has the person's address.
    """
    mapped = GroupMapping.objects.values_list("workspace", "group")
    given = {workspace for workspace, group in mapped if group in claims.groups}
    held = Q(pk__in=user.memberships.filter(is_mapped=True).values("workspace"))
    workspaces = Workspace.objects.filter(held | Q(pk__in=given))
    return [
        one
        for one in workspaces
        if not _apply_in(Actor(one, _BY, is_installation=True), user, claims)
    ]


@transactions.atomic()
def _apply_in(actor: Actor, user: User, claims: Claims) -> bool:
    actor.workspace.lock()
    member = actor.workspace.memberships.filter(user=user).first()
    if member and not member.is_mapped:
        return True
    mappings = [one for one in actor.workspace.group_mappings.all() if one.group in claims.groups]
    if not mappings:
        if member:
            members.remove_member(actor, member)
        return True
    role = max((one.role for one in mappings), key=Role.values.index)
    teams = sorted({team.name for one in mappings for team in one.teams.all()})
    if member is None and (twin := _member_with_address(actor.workspace, claims)):
        # Or one person could vote twice.
        trail.record(actor, "sso.withheld", user.username, has_the_address_of=str(twin))
        return False
    if member is None:
        trail.record(
            actor, "sso.admitted", user.username, issuer=claims.issuer, subject=claims.subject
        )
        member = members.set_member(actor, user, role, teams)
        member.is_mapped = True
        member.save(update_fields=["is_mapped"])
    elif (member.role, sorted(map(str, member.teams.all()))) != (role, teams):
        members.set_member(actor, user, role, teams)
    # Mail and four-eyes follow the provider's address, verified or not.
    if claims.email:
        members.set_email(actor, member, claims.email)
    return True


def _member_with_address(workspace: Workspace, claims: Claims) -> Membership | None:
    """A member who may be this person. One who signs on as another subject is somebody else."""
    others = workspace.memberships.exclude(user__identities__issuer=claims.issuer)
    for member in others.select_related("user"):
        if _has_address(member, claims, *member.former_names):
            return member
    return None


def _has_address(member: Membership, claims: Claims, *former: str) -> bool:
    known = {
        address.casefold() for address in (member.email, member.user.email, *former) if address
    }
    return claims.email.casefold() in known


def _may_join(user: User, claims: Claims) -> bool:
    if not claims.is_email_verified or user.identities.filter(issuer=claims.issuer).exists():
        return False
    return any(_has_address(member, claims) for member in user.memberships.all())


def _join(claims: Claims) -> User | None:
    found = logins.with_value("email", claims.email) if claims.is_email_verified else []
    # One that is another subject's belongs to whoever had this address before.
    free = [user for user in found if not user.identities.filter(issuer=claims.issuer).exists()]
    free = [user for user in free if not hasattr(user, "typed_address")] or free
    if len(free) > 1:
        raise Conflict(
            "Several logins here have your email address. Log in to yours and link single sign-on "
            "under Your account, or ask the operator to change the others' addresses."
        )
    if free and hasattr(free[0], "typed_address"):
        _shut_out(free[0], _BY, email=free[0].email)
    return next(iter(free), None)


def _shut_out(user: User, by: str, *, email: str) -> None:
    """End every way in, and every say, that whoever has held this login may have left behind.

    Its memberships go back to the login's address, which is or will be `email`.
    """
    user.set_unusable_password()
    user.save(update_fields=["password"])
    TypedAddress.objects.filter(user=user).delete()
    logins.reset_second_factors(user, by=by)
    for member in user.memberships.order_by("workspace"):
        actor = Actor(member.workspace, by, is_installation=True)
        # First, since its receivers lock jobs, and the workspace is locked after those.
        shut_out.send(None, actor=actor, member=member)
        # Four-eyes keeps the address as a former one.
        members.set_email(actor, member, email)
        for key in member.keys.filter(revoked_at=None):
            keys.revoke_key(actor, key)
        for invitation in member.invitations.all():
            invitations.withdraw(actor, invitation.pk)
        if hasattr(member, "slack_link"):
            member.slack_link.delete()
        trail.record(actor, "member.shut_out", str(member))
        rules.changed(member.workspace, who_decides=True)
    user.memberships.update(own_email=None)


def _create(claims: Claims) -> User:
    wanted = (claims.username or claims.email).partition("@")[0]
    stem = re.sub(r"[^\w.+-]", "", User.normalize_username(wanted))[:100] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    username = next(name for name in names if not members.logins_called(name).exists())
    return User.objects.create_user(username, claims.email if claims.is_email_verified else "")
