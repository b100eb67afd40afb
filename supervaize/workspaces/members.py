"""Workspaces, and who belongs to them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet

from supervaize.db import transactions
from supervaize.protocol import limits
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, NotFound
from supervaize.protocol.values import SLUG_PATTERN
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import AuditHead, Membership, Role, Team, TypedAddress, Workspace


def check_slug(slug: str, what: str) -> None:
    if not re.fullmatch(SLUG_PATTERN, slug):
        raise Invalid.at(
            what,
            f"{slug!r} cannot be used. Use up to 100 of A-Z, a-z, 0-9, '-', '_' and '.', "
            "with no spaces, and begin with a letter or a digit.",
        )


@transactions.atomic()
def create_workspace(slug: str) -> tuple[Workspace, bool]:
    check_slug(slug, "workspace")
    workspace, created = Workspace.objects.get_or_create(slug=slug)
    if created:
        AuditHead.objects.create(workspace=workspace)
        trail.record(Actor.operator(workspace), "workspace.created", slug)
    return workspace, created


def find_workspace(slug: str) -> Workspace:
    try:
        return Workspace.objects.get(slug=slug)
    except Workspace.DoesNotExist:
        raise NotFound(
            f"There is no workspace {slug!r}. Make it with `supervaize workspace create`."
        ) from None


def logins_called(username: str) -> QuerySet[User]:
    """The login with this username, in any letter case.

    Reviewers and four-eyes match names that way, so no two logins differ by case alone.
    """
    stored = _stored_name(username, User.objects.values_list("username", flat=True))
    return User.objects.filter(username=stored)


def find_member(workspace: Workspace, username: str) -> Membership:
    try:
        return workspace.memberships.select_related("user").get(user__in=logins_called(username))
    except Membership.DoesNotExist:
        raise NotFound(f"{username!r} is not a member of {workspace}.") from None


@transactions.atomic()
def ensure_user(
    actor: Actor, username: str, *, email: str | None = None, password: str | None = None
) -> User:
    """Make or update a login. A login may span workspaces, so no manager may change one."""
    if not actor.is_installation:
        raise Forbidden("Only the operator at the command line can set another's login.")
    user = logins_called(username).first()
    if user is None:
        user = User(username=username)
        user.set_unusable_password()
    existed = user.pk is not None
    user.is_staff = True
    if email is not None:
        user.email = email
    try:
        user.full_clean()
        if password is not None:
            _set_password(user, password)
    except ValidationError as error:
        raise Invalid.of(error.message_dict) from None
    user.save()
    if email is not None:
        TypedAddress.objects.filter(user=user).delete()
        for membership in actor.workspace.memberships.filter(user=user).exclude(own_email=None):
            set_email(actor, membership, email)
    if existed and (email is not None or password is not None):
        changed = password is not None
        trail.record(actor, "member.login_changed", user.username, email=email, password=changed)
    return user


@transactions.atomic()
def set_member(
    actor: Actor, user: User, role: str, teams: Sequence[str] | None = None
) -> Membership:
    """Add a member or change one. With `teams` left out, their teams stay as they are."""
    actor.require_manager("manage members")
    if role not in Role.values:
        raise Invalid.at("role", f"{role!r} is not one of {', '.join(Role.values)}.")
    actor.workspace.lock()
    if role != Role.MANAGER:
        _keep_a_manager(actor, leaving=user)
    membership, created = actor.workspace.memberships.update_or_create(
        user=user, defaults={"role": role}
    )
    if created:
        _refuse_second_membership(membership)
    if teams is not None:
        membership.teams.set([ensure_team(actor, name) for name in teams])
    trail.record(
        actor,
        "member.added" if created else "member.changed",
        user.username,
        role=role,
        teams=[team.name for team in membership.teams.all()],
    )
    rules.changed(actor.workspace, who_decides=True)
    return membership


@transactions.atomic()
def set_email(actor: Actor, membership: Membership, email: str) -> None:
    """Change where this workspace's mail to a member goes. An empty address stops it."""
    if actor.membership != membership:
        actor.require_manager("change another's email address")
    actor.workspace.lock()
    membership.refresh_from_db(fields=["own_email", "former_names"])
    if email != (before := membership.email):
        membership.own_email = email
        membership.former_names = sorted({*membership.former_names, before} - {""})
        membership.save(update_fields=["own_email", "former_names"])
        trail.record(actor, "member.email_changed", str(membership), before=before, after=email)
        rules.changed(actor.workspace)


@transactions.atomic()
def ensure_team(actor: Actor, name: str) -> Team:
    actor.require_manager("manage teams")
    name = name.strip()
    if not 0 < len(name) <= limits.ID_LENGTH or not name.isprintable():
        raise Invalid.at("team", f"A team's name is 1 to {limits.ID_LENGTH} printable characters.")
    actor.workspace.lock()
    name = _stored_name(name, actor.workspace.teams.values_list("name", flat=True))
    team, created = actor.workspace.teams.get_or_create(name=name)
    if created:
        trail.record(actor, "team.created", name)
        rules.changed(actor.workspace)
    return team


@transactions.atomic()
def remove_team(actor: Actor, team: Team) -> None:
    actor.require_manager("manage teams")
    actor.workspace.lock()
    trail.record(actor, "team.removed", team.name, members=[*map(str, team.members.all())])
    for channel in team.channels.all():
        trail.record(actor, "channel.removed", channel.name, team=team.name)
    team.delete()
    rules.changed(actor.workspace, who_decides=True)


@transactions.atomic()
def remove_member(actor: Actor, membership: Membership) -> None:
    """Remove a member, and their keys with them."""
    actor.require_manager("manage members")
    actor.workspace.lock()
    _keep_a_manager(actor, leaving=membership.user)
    keys = [key.prefix for key in membership.keys.all()]
    trail.record(actor, "member.removed", str(membership), keys=keys)
    membership.delete()
    rules.changed(actor.workspace, who_decides=True)


@contextmanager
def keeping_managers(*, force: bool) -> Iterator[None]:
    """A transaction for an operator's command, undone if it leaves a workspace with no manager."""
    with transactions.atomic():
        before = _managed_workspaces()
        yield
        if not force and (orphaned := sorted(before - _managed_workspaces())):
            raise Conflict(
                f"That would leave {', '.join(orphaned)} with no manager, so nothing was changed. "
                "Add another manager first, or give --force."
            )


def _managed_workspaces() -> set[str]:
    """The slugs of the workspaces with a manager who will still be one after their next login."""
    lasting = Q(is_mapped=False) | Q(workspace__group_mappings__role=Role.MANAGER)
    managers = Membership.objects.filter(lasting, role=Role.MANAGER, user__is_active=True)
    return set(managers.values_list("workspace__slug", flat=True))


def _stored_name(name: str, stored: Iterable[str]) -> str:
    # Not `iexact`, which folds less than Python does, and differently on each database.
    return next((known for known in stored if known.casefold() == name.casefold()), name)


def _refuse_second_membership(new: Membership) -> None:
    """Somebody whom single sign-on has made a member could otherwise vote twice."""
    if not new.email or new.user.identities.exists():
        return
    for other in new.workspace.memberships.filter(is_mapped=True).select_related("user"):
        if new.email.casefold() in (other.email.casefold(), other.user.email.casefold()):
            raise Conflict(
                f"The member {other} has this email address, and logs in by single sign-on. "
                "One person has one membership."
            )


def _keep_a_manager(actor: Actor, *, leaving: User) -> None:
    others = actor.workspace.memberships.filter(role=Role.MANAGER).exclude(user=leaving)
    if not actor.is_installation and not others.exists():
        raise Conflict("A workspace keeps at least one manager.")


def _set_password(user: User, password: str) -> None:
    try:
        password_validation.validate_password(password, user)
    except ValidationError as error:
        raise Invalid.of({"password": error.messages}) from None
    user.set_password(password)
