"""Workspaces, and who belongs to them."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from django.contrib.auth import password_validation
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet
from django.utils import timezone

from supervaize.db import transactions
from supervaize.protocol import limits
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, NotFound
from supervaize.protocol.values import SLUG_PATTERN
from supervaize.workspaces import rules, same_person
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
        if existed and email != user.email:
            _follow_login(actor, user, email)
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
    actor: Actor, user: User, role: str, teams: Sequence[str] | None = None, *, invitee: str = ""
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
        _recognise(membership, invitee)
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
def set_email(actor: Actor, membership: Membership, email: str, *, is_chosen: bool = False) -> None:
    """Change where this workspace's mail to a member goes. An empty address stops it.

    `is_chosen` says that they have just proved who they are, so a reset link may go there too.
    """
    if actor.membership != membership:
        actor.require_manager("change another's email address")
    is_providers = membership.is_mapped and membership.user.identities.exclude(email="").exists()
    if is_providers and email != membership.email:
        raise Invalid.at("email", "Single sign-on sets this address. Change it at the provider.")
    _require_own_address(membership, email)
    store_email(actor, membership, email)
    if is_chosen:
        Membership.objects.filter(pk=membership.pk).update(email_chosen_at=timezone.now())


@transactions.atomic()
def store_email(actor: Actor, membership: Membership, email: str, *others: str) -> None:
    """Set an address that cannot be refused, as a provider's, and note others of the member's.

    If another member has one of them, the two count as one person.
    """
    actor.workspace.lock()
    membership.refresh_from_db(fields=["own_email", "email_chosen_at", "former_names"])
    before = membership.email
    former = sorted({*membership.former_names, before, *others} - {"", email})
    if (email, former) == (before, membership.former_names):
        return
    if email != before:
        membership.own_email, membership.email_chosen_at = email, None
        trail.record(actor, "member.email_changed", str(membership), before=before, after=email)
    membership.former_names = former
    membership.save(update_fields=["own_email", "email_chosen_at", "former_names"])
    if twins := _twins_of(membership):
        trail.record(actor, "member.same_person", str(membership), members=[*map(str, twins)])
    rules.changed(actor.workspace, who_decides=True)


@transactions.atomic()
def forget_names(actor: Actor, membership: Membership, names: Collection[str]) -> None:
    """Stop knowing a member by earlier names that are somebody else's."""
    actor.require_manager("manage members")
    actor.workspace.lock()
    if actor.membership in (membership, *_twins_of(membership)):
        raise Forbidden("Another manager must say which of these names are not yours.")
    membership.refresh_from_db(fields=["former_names"])
    if dropped := [name for name in membership.former_names if name in names]:
        membership.former_names = [name for name in membership.former_names if name not in names]
        membership.save(update_fields=["former_names"])
        trail.record(actor, "member.names_forgotten", str(membership), names=dropped)
        rules.changed(actor.workspace, who_decides=True)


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
    """Remove a member, so that no group brings them back."""
    end_membership(actor, membership)
    actor.workspace.removals.create(user=membership.user, names=membership.names)


@transactions.atomic()
def lift_removal(actor: Actor, pk: int) -> None:
    """Let a removed member's groups make them a member again."""
    actor.require_manager("manage members")
    actor.workspace.lock()
    for removal in actor.workspace.removals.filter(pk=pk):
        trail.record(actor, "member.removal_lifted", str(removal))
        removal.delete()


@transactions.atomic()
def end_membership(actor: Actor, membership: Membership) -> None:
    """End a membership, and its keys with it."""
    actor.require_manager("manage members")
    actor.workspace.lock()
    _keep_a_manager(actor, leaving=membership.user)
    keys = [key.prefix for key in membership.keys.all()]
    trail.record(actor, "member.removed", str(membership), keys=keys)
    for twin in _twins_of(membership):
        _add_names(twin, membership.names)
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


def _recognise(new: Membership, invitee: str) -> None:
    """Refuse a second membership for one person, and know one who returns by their old names."""
    signs_on_as = (name for one in new.user.identities.all() for name in one.addresses)
    names = {*new.names, *signs_on_as, *same_person.addresses_in(invitee)}
    same_person.require_free(new.workspace.memberships.exclude(pk=new.pk), names)
    for removal in same_person.among(new.workspace.removals.all(), names):
        # An address that has gone to another member since is theirs.
        others = new.workspace.memberships.exclude(pk=new.pk)
        names |= {name for name in removal.names if not same_person.among(others, [name])}
        removal.delete()
    _add_names(new, names - {*new.names})


def _follow_login(actor: Actor, user: User, email: str) -> None:
    """Before a login's address changes, check the new one and keep the old in each workspace."""
    concerned = Q(pk__in=user.memberships.values("workspace")) | Q(pk=actor.workspace.pk)
    # In the order in which the audit trail locks them.
    for workspace in Workspace.objects.filter(concerned).order_by("pk"):
        workspace.lock()
    for membership in user.memberships.filter(own_email=None):
        _require_own_address(membership, email)
        _add_names(membership, {user.email} - {email})


def _add_names(membership: Membership, names: Iterable[str]) -> None:
    membership.former_names = sorted({*membership.former_names, *names} - {""})
    membership.save(update_fields=["former_names"])


def _twins_of(membership: Membership) -> list[Membership]:
    present = list(membership.workspace.memberships.select_related("user"))
    own = same_person.classes(present).get(membership.pk, frozenset()) - {membership.pk}
    return [one for one in present if one.pk in own]


def _require_own_address(membership: Membership, email: str) -> None:
    membership.workspace.lock()
    if email != membership.email:
        same_person.require_free(
            membership.workspace.memberships.exclude(pk=membership.pk), [email]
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
