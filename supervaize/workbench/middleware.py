from collections.abc import Callable
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _

from supervaize.db import availability, encryption
from supervaize.protocol.errors import Invalid, SupervaizeError
from supervaize.workbench import addresses, drafts, viewer
from supervaize.workbench.logins import sessions
from supervaize.workspaces import masking
from supervaize.workspaces.access import WORKSPACE_KEY

# The browser's script writes this. A person's own choice wins over it.
_ZONE_COOKIE = "zone"
_OUTSIDE_WORKSPACES = ("login", "logout", "join")
_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "frame-ancestors 'none'"
)


class PageMiddleware:
    """Gives pages their workspace, the viewer's time zone, a security policy, and refusals."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith(addresses.ROOT):
            return self._get_response(request)
        if "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponseBadRequest(_("A search cannot hold a NUL character."))
        try:
            membership = viewer.addressed_membership(request)
            mask = membership.workspace.mask if membership else masking.NOTHING
        except (OperationalError, InterfaceError) as error:
            return _unavailable(error)
        except encryption.Undecryptable as error:
            return HttpResponse(error.message, "text/plain", status=error.status)
        if membership:
            request.META[WORKSPACE_KEY] = membership.workspace_id
            request.urlconf = addresses.urlconf_of(membership.workspace.slug)
        with timezone.override(_zone_of(request)), masking.applied(mask):
            response = self._get_response(request)
        # Browsers hold a form's redirects to this too, and single sign-on's go to any host.
        may_sign_on = settings.SUPERVAIZE_OIDC and (
            not membership or request.path.endswith("/account/")
        )
        forms = "" if may_sign_on else "; form-action 'self'"
        response.setdefault("Content-Security-Policy", _POLICY + forms)
        return response

    def process_view(self, request: HttpRequest, *_view: object) -> HttpResponse | None:
        match = request.resolver_match
        is_page = match and request.path_info.startswith(addresses.ROOT)
        if match and is_page and (elsewhere := sessions.hold_back(request, match.url_name or "")):
            return elsewhere
        if not match or match.app_name != "admin" or match.url_name in _OUTSIDE_WORKSPACES:
            return None
        if not request.user.is_authenticated:
            return drafts.rescue(request)
        if addresses.slug_in(request.path_info):
            is_member = viewer.addressed_membership(request)
            return None if is_member else _refusal(request, viewer.no_member())
        if request.method == "POST" and len(viewer.memberships_of(request)) > 1:
            return _refusal(request, Invalid(_("This form names no workspace. Open it again.")))
        slugs = [item.workspace.slug for item in viewer.memberships_of(request)]
        return addresses.redirect_into(request, slugs[0]) if slugs else None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, addresses.WrongWorkspace):
            return addresses.redirect_into(request, error.slug)
        if availability.is_outage(error):
            return _unavailable(error)
        return _refusal(request, error) if isinstance(error, SupervaizeError) else None


def _refusal(request: HttpRequest, error: SupervaizeError) -> HttpResponse:
    title = _("Not found") if error.status == 404 else _("That cannot be done")
    context = {"title": title, "cause": error.message}
    return render(request, "workbench/refused.html", context, status=error.status)


def _unavailable(error: Exception) -> HttpResponse:
    availability.reconnect_after(error)
    # Plain, because drawing a page would need the database too.
    words = _("The database is unavailable. Go back, and try again in a moment.")
    return HttpResponse(words, "text/plain", status=503, headers={"Retry-After": "1"})


def _zone_of(request: HttpRequest) -> ZoneInfo:
    name = viewer.chosen_zone(request) or request.COOKIES.get(_ZONE_COOKIE)
    try:
        return ZoneInfo(unquote(name or "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo("UTC")
