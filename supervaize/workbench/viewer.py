"""Who is looking at a page, and in which of their workspaces."""

from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext as _

from supervaize.protocol.errors import NotFound
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Membership

_Row = TypeVar("_Row", bound=Model)
_CURRENT = "workspace"


def memberships_of(request: HttpRequest) -> list[Membership]:
    remembered: dict[str, Any] = vars(request)
    if "memberships" not in remembered:
        found = Membership.objects.select_related("workspace", "user").order_by("workspace__slug")
        user_pk = request.user.pk if request.user.is_active else None
        remembered["memberships"] = list(found.filter(user=user_pk)) if user_pk else []
    return list(remembered["memberships"])


def membership_of(request: HttpRequest) -> Membership:
    memberships, current = memberships_of(request), request.session.get(_CURRENT)
    # A form names its workspace, since another tab may have switched since it was drawn.
    if named := request.POST.get("in_workspace"):
        memberships = [item for item in memberships if item.workspace.slug == named]
    if not memberships:
        raise NotFound(_("You are not a member of this workspace."))
    return next((item for item in memberships if item.workspace_id == current), memberships[0])


def actor_of(request: HttpRequest) -> Actor:
    return Actor.member(membership_of(request))


def manager_of(request: HttpRequest) -> Actor:
    actor = actor_of(request)
    actor.require_manager("open this page")
    return actor


def switch_to(request: HttpRequest, workspace_pk: int) -> None:
    if len(memberships_of(request)) > 1 and request.session.get(_CURRENT) != workspace_pk:
        request.session[_CURRENT] = workspace_pk


def open_row(request: HttpRequest, rows: QuerySet[_Row], pk: int) -> tuple[Actor, _Row]:
    """A row in any of the viewer's workspaces, so that a link works whichever is current."""
    memberships = {item.workspace_id: item for item in memberships_of(request)}
    row: Any = rows.filter(workspace__in=list(memberships), pk=pk).first()
    if row is None:
        raise NotFound(_("There is no such page in your workspaces."))
    if not request.headers.get("HX-Request"):
        switch_to(request, row.workspace_id)
    membership = memberships[row.workspace_id]
    row.workspace = membership.workspace
    return Actor.member(membership), row
