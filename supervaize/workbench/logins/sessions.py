"""What a session remembers of how it was opened, and whether that is still enough."""

from datetime import timedelta

from allauth.account.utils import perform_login
from allauth.mfa.utils import is_mfa_enabled
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme, urlencode
from django.utils.translation import gettext as _

from supervaize.workspaces.models import Membership

PASSWORD, SIGN_ON, LINK = "password", "sso", "login_link"
# The first factor, then any second one. A session from before these were kept had a password.
_FACTORS_KEY = "factors"
_OPENED_KEY = "opened_at"
# Where the pages about second factors, which are in no workspace, lead back to.
_RETURN_KEY = "return_to"
_RECENT_SECONDS = 300
_WAYS_OUT = ("logout", "account_logout")


def begin(request: HttpRequest, user: User, factor: str, next_url: str | None) -> HttpResponse:
    """Log in someone who has shown a first factor, after a second if they have one."""
    if request.user.is_authenticated:
        auth.logout(request)
    user.backend = "django.contrib.auth.backends.ModelBackend"
    about = {"factor": factor}
    response: HttpResponse = perform_login(
        request, user, redirect_url=next_url, signal_kwargs=about
    )
    return response


def note_opening(request: HttpRequest, factors: list[str]) -> None:
    request.session[_FACTORS_KEY] = factors
    request.session[_OPENED_KEY] = timezone.now().timestamp()
    # A fixed time, where a number of seconds would be renewed by use.
    request.session.set_expiry(timezone.now() + timedelta(hours=settings.SUPERVAIZE_SESSION_HOURS))


def note_second_factor(request: HttpRequest, kind: str) -> None:
    if len(factors := factors_of(request)) == 1:
        request.session[_FACTORS_KEY] = [*factors, kind]


def factors_of(request: HttpRequest) -> list[str]:
    return list(request.session.get(_FACTORS_KEY, [PASSWORD]))


def opens(request: HttpRequest, membership: Membership) -> bool:
    """Whether this session may use a membership. One that groups gave needs the provider's word."""
    first = factors_of(request)[0]
    if first == SIGN_ON:
        return membership.is_confirmed(hours=settings.SUPERVAIZE_SESSION_HOURS)
    return first == LINK or not membership.is_mapped


def is_recent(request: HttpRequest) -> bool:
    return bool(timezone.now().timestamp() - request.session.get(_OPENED_KEY, 0) < _RECENT_SECONDS)


def hold_back(request: HttpRequest, route: str) -> HttpResponse | None:
    """Where to send a session that today's rules would not have opened."""
    if not request.user.is_authenticated or route in _WAYS_OUT:
        return None
    first, *second = factors_of(request)
    if first == PASSWORD and not settings.SUPERVAIZE_PASSWORD_LOGIN:
        return log_in_again(request)
    is_about_factors = route.startswith("mfa_") or route == "account_reauthenticate"
    is_required = settings.SUPERVAIZE_REQUIRE_MFA and first != SIGN_ON
    if route == "mfa_index" and url_has_allowed_host_and_scheme(request.GET.get("next"), None):
        request.session[_RETURN_KEY] = request.GET["next"]
    if second or not (is_required or is_about_factors):
        return None
    if is_mfa_enabled(request.user):
        return log_in_again(request)
    if is_about_factors:
        return None
    messages.warning(request, _("Set up a second factor before you go on."))
    return redirect(f"{reverse('mfa_index')}?{urlencode({'next': request.get_full_path()})}")


def log_in_again(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect_to_login(request.get_full_path())
