"""Who is looking at a page, and in which of their workspaces."""

from typing import Any, TypeVar

from django.db.models import Exists, Model, OuterRef, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from cases.models import Freeze
from supervaize.db.prepared import Prepared
from supervaize.protocol.errors import NotFound
from supervaize.workbench import addresses
from supervaize.workbench.logins import sessions
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Membership

_Row = TypeVar("_Row", bound=Model)


def memberships_of(request: HttpRequest) -> list[Membership]:
    remembered: dict[str, Any] = vars(request)
    if "memberships" not in remembered:
        own = _memberships(request.user.pk) if request.user.is_active else ()
        remembered["memberships"] = [one for one in own if sessions.opens(request, one)]
    return list(remembered["memberships"])


@Prepared
def _memberships(user: int) -> QuerySet[Membership]:
    found = Membership.objects.filter(user=user).select_related("workspace", "user__preferences")
    # So that the banner costs no query while nothing is frozen.
    has_freeze = Exists(Freeze.objects.filter(workspace=OuterRef("workspace")))
    return found.annotate(has_freeze=has_freeze).order_by("workspace__slug")


def addressed_membership(request: HttpRequest) -> Membership | None:
    """The viewer's membership of the workspace that the address names."""
    slug = addresses.slug_in(request.path_info)
    return next((item for item in memberships_of(request) if item.workspace.slug == slug), None)


def membership_of(request: HttpRequest) -> Membership:
    membership = addressed_membership(request)
    if membership is None:
        raise no_member()
    return membership


def chosen_zone(request: HttpRequest) -> str:
    """The time zone that the viewer chose, if any."""
    users = [item.user for item in memberships_of(request)]
    return users[0].preferences.time_zone if users and hasattr(users[0], "preferences") else ""


def no_member() -> NotFound:
    return NotFound(_("You are not a member of this workspace."))


def actor_of(request: HttpRequest) -> Actor:
    return Actor.member(membership_of(request), "+".join(sessions.factors_of(request)))


def manager_of(request: HttpRequest) -> Actor:
    actor = actor_of(request)
    actor.require_manager("open this page")
    return actor


def open_row(request: HttpRequest, rows: QuerySet[_Row], pk: int) -> tuple[Actor, _Row]:
    """A row of this workspace. One in another of the viewer's workspaces leads there."""
    slugs = {item.workspace_id: item.workspace.slug for item in memberships_of(request)}
    row: Any = rows.filter(workspace__in=list(slugs), pk=pk).first()
    if row is None:
        raise NotFound(_("There is no such page in your workspaces."))
    actor = actor_of(request)
    if row.workspace_id != actor.workspace.pk:
        raise addresses.WrongWorkspace(slugs[row.workspace_id])
    row.workspace = actor.workspace
    return actor, row
