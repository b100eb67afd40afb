"""Keeping what a reviewer typed when their session has lapsed or was replaced in another tab.

The post becomes a draft, which the same page shows again once they are logged in. It decides
nothing.
"""

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.forms import AuthenticationForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django.utils.translation import gettext as _

from supervaize.workbench import addresses
from supervaize.workspaces import masking

DRAFT_FIELD = "draft"
_PAGES = ("approvals_approvalrequest_change", "bulk")
_SESSION_KEY = "draft"


def rescue(request: HttpRequest) -> HttpResponse | None:
    """Answer a post that cannot be acted on, if it is one whose text is kept."""
    match = request.resolver_match
    if request.method != "POST" or not match or match.url_name not in _PAGES:
        return None
    typed = request.POST.copy()
    for name in ("csrfmiddlewaretoken", "confirmed", "add_row"):
        typed.pop(name, None)
    return _carry(request, request.path, typed.urlencode())


def _carry(request: HttpRequest, path: str, draft: str) -> HttpResponse | None:
    if not (_is_ours(request) and url_has_allowed_host_and_scheme(path, None)):
        return None
    if request.user.is_authenticated:
        keep(request, path, draft)
        return HttpResponseRedirect(path)
    # Nothing is stored for someone unknown: the login form carries it.
    context = {"title": _("Log in"), "next": path, "draft": draft}
    context["app_path"] = f"{reverse('admin:login')}?{urlencode({'next': path})}"
    return render(request, "admin/login.html", {**context, "form": AuthenticationForm(request)})


def keep(request: HttpRequest, path: str, encoded: str) -> None:
    request.session[_SESSION_KEY] = [addresses.without_workspace(path), encoded]


def keep_carried(request: HttpRequest) -> None:
    """Keep the draft that a login form carries, if any."""
    if draft := request.POST.get(DRAFT_FIELD):
        keep(request, request.POST.get("next", ""), draft)


def take(request: HttpRequest) -> QueryDict | None:
    """The draft that was kept for this page, once."""
    if request.session.get(_SESSION_KEY, [None])[0] != addresses.without_workspace(request.path):
        return None
    said = _("You had to log in again, so nothing was decided. What you typed is below.")
    messages.warning(request, said)
    return QueryDict(request.session.pop(_SESSION_KEY)[1])


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    cause = _(
        "This page is from before you last logged in, or your browser blocks cookies, so nothing "
        "was changed. Go back, copy what you typed, and reload the page."
    )
    context = {"title": _("That page is out of date"), "cause": cause}
    # The login form that carries a draft goes out of date too, if another tab logs in first.
    draft, path = request.POST.get(DRAFT_FIELD), request.POST.get("next", "")
    kept = _carry(request, path, draft) if draft else rescue(request)
    # It may be outside any workspace, and it shows nothing of one's.
    with masking.applied(masking.NOTHING):
        return kept or render(request, "workbench/refused.html", context, status=403)


def _is_ours(request: HttpRequest) -> bool:
    """Whether the post came from our own page. Another site must not fill in a reviewer's form."""
    ours = (f"{request.scheme}://{request.get_host()}", settings.SUPERVAIZE_BASE_URL)
    return request.headers.get("Origin", ours[0]) in ours
