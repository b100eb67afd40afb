from collections.abc import Callable
from urllib.parse import unquote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import render
from django.utils import timezone
from django.utils.translation import gettext as _

from supervaize.protocol.errors import SupervaizeError
from supervaize.workbench import drafts

# The browser's script writes the first; a person's own choice, the second, wins.
DETECTED_ZONE_COOKIE = "zone"
CHOSEN_ZONE_COOKIE = "chosen_zone"
_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'"
)


class PageMiddleware:
    """Gives pages the viewer's time zone, a Content-Security-Policy, and refusals in words."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/admin/"):
            return self._get_response(request)
        if "%00" in request.META.get("QUERY_STRING", ""):
            return HttpResponseBadRequest(_("A search cannot hold a NUL character."))
        with timezone.override(_zone_of(request)):
            response = self._get_response(request)
        response.setdefault("Content-Security-Policy", _POLICY)
        return response

    def process_view(self, request: HttpRequest, *_view: object) -> HttpResponse | None:
        has_lapsed = request.path_info.startswith("/admin/") and not request.user.is_authenticated
        return drafts.rescue(request) if has_lapsed else None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, OperationalError | InterfaceError):
            # Plain, because drawing a page would need the database too.
            words = _("The database is unavailable. Go back, and try again in a moment.")
            return HttpResponse(words, "text/plain", status=503, headers={"Retry-After": "1"})
        if not isinstance(error, SupervaizeError):
            return None
        title = _("Not found") if error.status == 404 else _("That cannot be done")
        context = {"title": title, "cause": error.message}
        return render(request, "workbench/refused.html", context, status=error.status)


def _zone_of(request: HttpRequest) -> ZoneInfo:
    name = request.COOKIES.get(CHOSEN_ZONE_COOKIE) or request.COOKIES.get(DETECTED_ZONE_COOKIE)
    try:
        return ZoneInfo(unquote(name or "UTC"))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo("UTC")
