"""Logging in through an OpenID Connect provider. django-allauth speaks the protocol."""

import logging
from typing import Any, NoReturn

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.oauth2.client import OAuth2Error
from allauth.socialaccount.providers.oauth2.views import OAuth2CallbackView
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.cache import never_cache

from scheduling import outbound
from supervaize.db import transactions
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Forbidden, SupervaizeError
from supervaize.workbench import drafts
from supervaize.workbench.logins import sessions
from supervaize.workspaces import sign_on

logger = logging.getLogger(__name__)

_PROVIDER = "sso"
# What allauth lets through when the provider's answers are not what the standard says.
_FAULTS = (requests.RequestException, OAuth2Error, KeyError, TypeError, ValueError, AttributeError)
_WITHHELD = gettext_lazy(
    "Another member of %s has your email address, or once had it, so you were not added. If that "
    "is you, log in as them and link single sign-on under Your account. Otherwise, ask a manager "
    "for an invitation."
)
_NO_GROUPS = gettext_lazy("The provider listed no groups in the claim %r.")


class ProviderFailed(SupervaizeError):
    status = 502

    def __init__(self, cause: str) -> None:
        logger.warning("Single sign-on failed. %s", cause)
        super().__init__(_("Single sign-on failed. %s Try again, or tell the operator.") % cause)


@never_cache
def start(request: HttpRequest) -> HttpResponse:
    if not settings.SUPERVAIZE_OIDC:
        raise Http404
    asked = request.POST.get("next") or request.GET.get("next")
    next_url = asked if url_has_allowed_host_and_scheme(asked, request.get_host()) else None
    linking = request.user.pk if "link" in request.POST else None
    if linking and not sessions.is_recent(request):
        # A browser that was left open must not be enough to give a login away.
        auth.logout(request)
        messages.warning(request, _("Log in again, and then link single sign-on."))
        return redirect_to_login(reverse("admin:account"))
    drafts.keep_carried(request)
    adapter = _Client(request, _PROVIDER)
    try:
        # Some providers send groups only for this scope, and others refuse it.
        scope = {"groups"} & set(adapter.openid_config.get("scopes_supported", ()))
        response: HttpResponse = adapter.get_provider().redirect(
            request,
            "login",
            next_url,
            {"linking": linking},
            scope=["openid", "profile", "email", *scope],
        )
    except _FAULTS as error:
        raise ProviderFailed(_cause_of(error)) from error
    return response


@never_cache
def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    if not settings.SUPERVAIZE_OIDC:
        raise Http404
    try:
        response: HttpResponse = OAuth2CallbackView.adapter_view(_Client(request, provider_id))(
            request
        )
    except _FAULTS as error:
        raise ProviderFailed(_cause_of(error)) from error
    return response


class _Client(views.OpenIDConnectOAuth2Adapter):  # type: ignore[misc]
    """An OAuth client with the standard's defaults, where allauth has others."""

    @property
    def basic_auth(self) -> bool:
        methods = self.openid_config.get("token_endpoint_auth_methods_supported")
        # Not where it has a choice: allauth does not encode a secret for this, as it should.
        return not methods or "client_secret_post" not in methods

    def _fetch_user_info(self, access_token: str) -> Any:
        is_offered = "userinfo_endpoint" in self.openid_config
        return super()._fetch_user_info(access_token) if is_offered else {}


class SignOnAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(self, request: HttpRequest, *_: Any, **__: Any) -> list[Any]:
        if not (given := settings.SUPERVAIZE_OIDC):
            return []
        options = {"server_url": settings.SUPERVAIZE_OIDC_ISSUER, "oauth_pkce_enabled": True}
        named = {"provider": "openid_connect", "provider_id": _PROVIDER, "settings": options}
        return [SocialApp(client_id=given["client_id"], secret=given["client_secret"], **named)]

    def get_requests_session(self) -> requests.Session:
        session: requests.Session = super().get_requests_session()
        session.mount("https://", _OwnAuthorities())
        return session

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> NoReturn:
        """Finish the login here: allauth's own accounts do not know a subject's issuer."""
        claims = _read_claims(sociallogin.account.extra_data)
        if (
            isinstance(request.user, User)
            and sociallogin.state["data"]["linking"] == request.user.pk
        ):
            user = sign_on.link(request.user, claims)
        else:
            user = transactions.retried(lambda: sign_on.login_of(claims))
        if not user.is_active:
            raise Forbidden(_("Your login here has been deactivated."))
        withheld = sign_on.apply_groups(user, claims)
        response = sessions.begin(
            request, user, sessions.SIGN_ON, sociallogin.get_redirect_url(request)
        )
        for workspace in withheld:
            messages.warning(request, _WITHHELD % workspace)
        if not claims.groups and not user.memberships.exists():
            logger.warning(said := _NO_GROUPS % settings.SUPERVAIZE_OIDC_GROUPS_CLAIM)
            messages.warning(request, said)
        raise ImmediateHttpResponse(response)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **about: Any
    ) -> NoReturn:
        if exception:
            raise ProviderFailed(_cause_of(exception)) from exception
        if "state" not in about["extra_context"]:
            raise Forbidden(_("This sign-on is too old, or began in another browser. Try again."))
        if request.GET.get("error") == "access_denied":
            raise Forbidden(_("Single sign-on was cancelled, or your provider did not allow it."))
        raise ProviderFailed(_("The provider answered %r.") % request.GET.get("error", "")[:50])


class _OwnAuthorities(requests.adapters.HTTPAdapter):
    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs, ssl_context=outbound.tls_context())


def _read_claims(answers: dict[str, Any]) -> sign_on.Claims:
    token, info = answers["id_token"], answers["userinfo"]
    if token["iss"].rstrip("/") != settings.SUPERVAIZE_OIDC_ISSUER:
        raise ProviderFailed(_("The provider's issuer is not the one in SUPERVAIZE_OIDC_ISSUER."))
    subject = token["sub"]
    if (info and info["sub"] != subject) or not (0 < len(subject) <= 255 and subject.isprintable()):
        raise ProviderFailed(_("The provider did not name one person."))
    said, name = {**token, **info}, settings.SUPERVAIZE_OIDC_GROUPS_CLAIM
    if name not in said and name in said.get("_claim_names", ()):
        raise ProviderFailed(_("You are in more groups than the provider will list."))
    # The mark must come with the address that it is about.
    mail = info if info.get("email") and "email_verified" in info else token
    email = str(mail.get("email") or info.get("email") or "")
    return sign_on.Claims(
        issuer=settings.SUPERVAIZE_OIDC_ISSUER,
        subject=subject,
        username=exact_json.escape_unstorable(str(said.get("preferred_username") or "")),
        email=email if email.isprintable() and len(email) <= 254 else "",
        is_email_verified=bool(mail.get("email")) and mail.get("email_verified") in (True, "true"),
        groups=_groups_in(said, name),
    )


def _groups_in(claims: Any, name: str) -> frozenset[str]:
    """A claim's values. Its name may be a path, such as realm_access.roles."""
    for key in [name] if name in claims else name.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    listed = claims if isinstance(claims, list) else [claims]
    return frozenset(str(group) for group in listed if isinstance(group, str | int))


def _cause_of(error: Exception) -> str:
    """Why a sign-on failed, in our words, since the provider's may quote the client's secret."""
    if isinstance(error, requests.exceptions.SSLError):
        return _("The provider's certificate is not trusted.")
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return _("The provider cannot be reached.")
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return (
            _("The provider answered HTTP %d, so its address may be wrong.")
            % error.response.status_code
        )
    if isinstance(error, OAuth2Error):
        return _("The provider gave no valid token. The client's id or secret may be wrong.")
    return _("The provider's answer is not OpenID Connect.")
