"""The memberships that a provider's groups give, and for how long its word holds."""

from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any

from django.db.models import Q
from django.utils import timezone

from supervaize.db import transactions
from supervaize.protocol.errors import Invalid, NotFound
from supervaize.workspaces import members, same_person
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import GroupMapping, Identity, Membership, Role, Workspace

SIGN_ON = "single sign-on"
_GROUP_LENGTH = 500


class Withheld(Enum):
    """Why a person's groups gave them no membership."""

    SAME_PERSON = "same_person"
    REMOVED = "removed"


@transactions.atomic()
def map_group(actor: Actor, group: str, role: str, teams: Sequence[str]) -> GroupMapping:
    actor.require_manager("map groups")
    if not 0 < len(group := group.strip()) <= _GROUP_LENGTH or not group.isprintable():
        raise Invalid.at("group", f"A group's name is 1 to {_GROUP_LENGTH} printable characters.")
    actor.workspace.lock()
    mapping, created = actor.workspace.group_mappings.update_or_create(
        group=group, defaults={"role": role}
    )
    mapping.teams.set([members.ensure_team(actor, name) for name in teams])
    trail.record(actor, "sso.mapped", group, role=role, teams=[*map(str, mapping.teams.all())])
    if not created:
        _follow_mappings(actor)
    return mapping


@transactions.atomic()
def unmap_group(actor: Actor, group: str) -> None:
    actor.require_manager("map groups")
    actor.workspace.lock()
    if not actor.workspace.group_mappings.filter(group=group.strip()).delete()[0]:
        raise NotFound(f"The group {group!r} is not mapped in {actor.workspace}.")
    trail.record(actor, "sso.unmapped", group.strip())
    _follow_mappings(actor)


def apply(identity: Identity, handles: Collection[str]) -> dict[Workspace, Withheld]:
    """Bring a login's memberships in line with the groups that it has just signed on with.

    `handles` are names without a domain, which tell who this is only where an address is missing.
    """
    user, groups = identity.user, identity.groups
    if groups is None:
        return {}
    mapped = GroupMapping.objects.values_list("workspace", "group")
    given = {workspace for workspace, group in mapped if _is_in(groups, group)}
    held = Q(pk__in=user.memberships.filter(is_mapped=True).values("workspace"))
    outcomes = {
        one: _apply_in(Actor(one, SIGN_ON, is_installation=True), identity, handles)
        for one in Workspace.objects.filter(held | Q(pk__in=given))
    }
    return {workspace: cause for workspace, cause in outcomes.items() if cause}


@transactions.atomic()
def _apply_in(actor: Actor, identity: Identity, handles: Collection[str]) -> Withheld | None:
    actor.workspace.lock()
    user, mappings = identity.user, actor.workspace.group_mappings.prefetch_related("teams")
    member = actor.workspace.memberships.filter(user=user).first()
    gift = _given_by(list(mappings), identity.groups)
    if member and not member.is_mapped:
        return None
    if gift is None:
        if member:
            members.end_membership(actor, member)
        return None
    if member is None:
        if cause := _why_withheld(actor, identity, handles):
            return cause
        trail.record(
            actor, "sso.admitted", user.username, issuer=identity.issuer, subject=identity.subject
        )
    if member is None or _held_by(member) != gift:
        member = members.set_member(actor, user, gift[0], sorted(gift[1]))
    member.is_mapped, member.confirmed_at = True, timezone.now()
    member.save(update_fields=["is_mapped", "confirmed_at"])
    return None


def _why_withheld(actor: Actor, identity: Identity, handles: Collection[str]) -> Withheld | None:
    user, workspace = identity.user, actor.workspace
    names = [user.username, user.email, *identity.addresses]
    about: Any = {"has_email": bool(identity.email), "handles": handles}
    if twins := same_person.among(workspace.memberships.all(), names, **about):
        trail.record(actor, "sso.withheld", user.username, has_the_address_of=str(twins[0]))
        return Withheld.SAME_PERSON
    if removed := same_person.among(workspace.removals.all(), names, **about):
        trail.record(actor, "sso.withheld", user.username, was_removed_as=str(removed[0]))
        return Withheld.REMOVED
    return None


def _follow_mappings(actor: Actor) -> None:
    """Take from each member what their groups no longer give. Only a sign-on gives more."""
    mappings = list(actor.workspace.group_mappings.prefetch_related("teams"))
    governed = actor.workspace.memberships.filter(is_mapped=True)
    for member in governed.select_related("user").prefetch_related("teams", "user__identities"):
        identities = member.user.identities.all()
        known = [one.groups for one in identities if one.groups is not None]
        if mappings and not known:
            # Nothing says which group gave it, so it waits for the provider's word.
            governed.filter(pk=member.pk).update(confirmed_at=None)
        elif gift := _given_by(mappings, [group for groups in known for group in groups]):
            role, teams = _held_by(member)
            kept = min(role, gift[0], key=Role.values.index), teams & gift[1]
            if kept != (role, teams):
                members.set_member(actor, member.user, kept[0], sorted(kept[1]))
        else:
            members.end_membership(actor, member)


def _given_by(mappings: list[GroupMapping], groups: Collection[str]) -> tuple[str, set[str]] | None:
    """The role and teams that these groups give, if they give a membership."""
    if not (own := [one for one in mappings if _is_in(groups, one.group)]):
        return None
    role = max((one.role for one in own), key=Role.values.index)
    return role, {team.name for one in own for team in one.teams.all()}


def _held_by(member: Membership) -> tuple[str, set[str]]:
    return member.role, {team.name for team in member.teams.all()}


def _is_in(groups: Collection[str], mapped: str) -> bool:
    # Keycloak writes a group as its path.
    return mapped in groups or f"/{mapped}" in groups
