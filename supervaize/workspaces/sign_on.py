"""Single sign-on: whose login a provider's person gets, and what is kept of them."""

import re
from dataclasses import dataclass
from functools import reduce
from itertools import count
from operator import or_

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.dispatch import Signal

from supervaize.db import transactions
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.workspaces import groups, invitations, keys, logins, members, rules, same_person
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.groups import SIGN_ON
from supervaize.workspaces.models import (
    ApiKey,
    Identity,
    TypedAddress,
    Workspace,
)

_OPERATOR = "operator"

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
    # None if the person is in more groups than the provider will list.
    groups: frozenset[str] | None
    # Entra ID's name for an account. It has the form of an address.
    principal_name: str = ""

    @property
    def addresses(self) -> list[str]:
        return sorted(
            {one for one in (self.email, self.username, self.principal_name) if "@" in one}
        )

    @property
    def handles(self) -> set[str]:
        """The person's names without their domains."""
        return {name.partition("@")[0] for name in (self.username, *self.addresses) if name}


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
            "Nothing was linked. The provider must know you by the email address that you have "
            "under Your account, and the login must not be linked already."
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
    held = second.user.memberships.order_by("workspace")
    moved = [(old.workspace, old.role, [*map(str, old.teams.all())], old.names) for old in held]
    _untie(second, SIGN_ON)
    _forget_address(second.user)
    _tie(user, claims)
    made = list(_agent_keys_of(second).values_list("pk", flat=True))
    user.identities.filter(issuer=claims.issuer).update(earlier_keys=made)
    for workspace, role, teams, names in moved:
        member = workspace.memberships.filter(user=user).first()
        if member is None:
            member = members.set_member(
                Actor(workspace, SIGN_ON, is_installation=True), user, role, teams
            )
            member.is_mapped = True
        member.former_names = sorted({*member.former_names, *names} - {""})
        member.save(update_fields=["is_mapped", "former_names"])
        rules.changed(workspace, who_decides=True)
    return user


def _forget_address(user: User) -> None:
    user.email = ""
    user.save(update_fields=["email"])


def _tie(user: User, claims: Claims) -> User:
    Identity.objects.create(user=user, issuer=claims.issuer, subject=claims.subject)
    logins.audit(
        user, "login.joined_to_sso", by=SIGN_ON, issuer=claims.issuer, subject=claims.subject
    )
    return user


def _untie(identity: Identity, by: str) -> None:
    user = identity.user
    logins.audit(user, "login.unlinked_from_sso", by=by, subject=identity.subject)
    for member in user.memberships.filter(is_mapped=True).order_by("workspace"):
        members.end_membership(Actor(member.workspace, by, is_installation=True), member)
    identity.delete()


def admit(user: User, claims: Claims) -> dict[Workspace, groups.Withheld]:
    """Keep what the provider has just said of a login's person, and give them what it earns.

    Returns the workspaces in which their groups gave nothing, each with the cause.
    """
    identity = user.identities.get(issuer=claims.issuer)
    identity.email, identity.addresses = claims.email, claims.addresses
    identity.groups = None if claims.groups is None else sorted(claims.groups)
    identity.save(update_fields=["email", "addresses", "groups"])
    withheld = groups.apply(identity, claims.handles)
    for member in user.memberships.select_related("workspace"):
        # Mail and four-eyes follow the provider's address, verified or not.
        email = (member.is_mapped and claims.email) or member.email
        actor = Actor(member.workspace, SIGN_ON, is_installation=True)
        members.store_email(actor, member, email, *claims.addresses)
    return withheld


def _may_join(user: User, claims: Claims) -> bool:
    names = [*claims.addresses, *claims.handles]
    is_free = not user.identities.filter(issuer=claims.issuer).exists()
    return is_free and bool(same_person.among(user.memberships.all(), names))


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
        _shut_out(free[0], SIGN_ON, email=free[0].email)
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
        members.store_email(actor, member, email)
        for key in member.keys.filter(revoked_at=None):
            keys.revoke_key(actor, key)
        for invitation in member.invitations.all():
            invitations.withdraw(actor, invitation.pk)
        if hasattr(member, "slack_link"):
            member.slack_link.delete()
        trail.record(actor, "member.shut_out", str(member))
        rules.changed(member.workspace, who_decides=True)
    user.memberships.update(own_email=None, email_chosen_at=None)


def _create(claims: Claims) -> User:
    wanted = (claims.username or claims.email or claims.principal_name).partition("@")[0]
    stem = re.sub(r"[^\w.+-]", "", User.normalize_username(wanted))[:100] or "user"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    username = next(name for name in names if not members.logins_called(name).exists())
    return User.objects.create_user(username, claims.email if claims.is_email_verified else "")
