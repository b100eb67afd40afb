"""Logging in through an OpenID Connect provider. django-allauth speaks the protocol."""

import copy
import logging
from typing import Any, NoReturn
from urllib.parse import quote_plus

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
from supervaize.protocol.values import abridged
from supervaize.workbench import drafts
from supervaize.workbench.logins import sessions
from supervaize.workspaces import sign_on
from supervaize.workspaces.groups import Withheld

logger = logging.getLogger(__name__)

_PROVIDER = "sso"
_BASIC = "client_secret_basic"
# What allauth lets through when the provider's answers are not what the standard says.
_FAULTS = (requests.RequestException, OAuth2Error, KeyError, TypeError, ValueError, AttributeError)
_WITHHELD = {
    Withheld.SAME_PERSON: gettext_lazy(
        "Another member of %s has your email address or name, or once had it, so you were not "
        "added. If that is you, log in as them and link single sign-on under Your account. "
        "Otherwise, ask a manager."
    ),
    Withheld.REMOVED: gettext_lazy("You were removed from %s. Only a manager can let you back in."),
}
_NO_GROUPS = gettext_lazy("The provider listed no groups in the claim %r.")
_OTHER_GROUPS = gettext_lazy("The provider listed these groups, and none gives you access: %s")
_TOO_MANY_GROUPS = gettext_lazy(
    "You are in more groups than the provider will list, so they give you no access. "
    "Ask the operator to have it send only this application's groups."
)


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
    return _redirect_to_provider(request, next_url, linking, asks_for_groups=True)


def _redirect_to_provider(
    request: HttpRequest, next_url: str | None, linking: int | None, *, asks_for_groups: bool
) -> HttpResponse:
    adapter = _Client(request, _PROVIDER)
    try:
        # Some providers send groups only for this scope, and others refuse it.
        is_offered = asks_for_groups and "groups" in adapter.openid_config.get(
            "scopes_supported", ()
        )
        scope = ["openid", "profile", "email", *["groups"] * is_offered]
        kept = {"linking": linking, "asked_for_groups": is_offered}
        provider = adapter.get_provider()
        response: HttpResponse = provider.redirect(request, "login", next_url, kept, scope=scope)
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

    def get_access_token_data(
        self, request: HttpRequest, app: Any, client: Any, pkce_code_verifier: str | None = None
    ) -> Any:
        """Try Basic, and then the form. Discovery does not say which this client was given."""
        methods = self.openid_config.get("token_endpoint_auth_methods_supported") or [_BASIC]
        if _BASIC in methods:
            basic = copy.copy(client)
            basic.basic_auth = True
            basic.consumer_key, basic.consumer_secret = map(quote_plus, (app.client_id, app.secret))
            try:
                return super().get_access_token_data(request, app, basic, pkce_code_verifier)
            except OAuth2Error:
                if "client_secret_post" not in methods:
                    raise
        client.basic_auth = False
        return super().get_access_token_data(request, app, client, pkce_code_verifier)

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
        withheld = sign_on.admit(user, claims)
        response = sessions.begin(
            request, user, sessions.SIGN_ON, sociallogin.get_redirect_url(request)
        )
        for workspace, cause in withheld.items():
            messages.warning(request, _WITHHELD[cause] % workspace)
        if not withheld and (said := _about_groups(user, claims)):
            logger.warning("%s signed on. %r", user, said)
            messages.warning(request, said)
        raise ImmediateHttpResponse(response)

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, exception: Exception | None = None, **about: Any
    ) -> NoReturn:
        if exception:
            raise ProviderFailed(_cause_of(exception)) from exception
        if "state" not in about["extra_context"]:
            raise Forbidden(_("This sign-on is too old, or began in another browser. Try again."))
        state = about["extra_context"]["state"]
        if request.GET.get("error") == "invalid_scope" and state["data"].get("asked_for_groups"):
            again = (request, state.get("next"), state["data"]["linking"])
            raise ImmediateHttpResponse(_redirect_to_provider(*again, asks_for_groups=False))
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
    is_too_many = name not in said and (name in said.get("_claim_names", ()) or "hasgroups" in said)
    # The mark must come with the address that it is about. Entra ID has one of its own.
    mail = info if info.get("email") and "email_verified" in info else token
    mark = mail.get("email_verified", mail.get("xms_edov"))
    email = _name(mail.get("email") or info.get("email"))
    return sign_on.Claims(
        issuer=settings.SUPERVAIZE_OIDC_ISSUER,
        subject=subject,
        username=_name(said.get("preferred_username")),
        email=email,
        is_email_verified=bool(mail.get("email")) and mark in (True, "true", "1"),
        groups=None if is_too_many else _groups_in(said, name),
        principal_name=_name(said.get("upn")),
    )


def _name(claim: object) -> str:
    text = str(claim or "")
    return text if text.isprintable() and len(text) <= 254 else ""


def _about_groups(user: User, claims: sign_on.Claims) -> str:
    """Why a person's groups have not let them in, unless they need none."""
    invited, held = user.memberships.filter(is_mapped=False), user.memberships.all()
    if claims.groups is None:
        return str(_TOO_MANY_GROUPS) if not invited or len(held) > len(invited) else ""
    if held:
        return ""
    if not claims.groups:
        return _NO_GROUPS % settings.SUPERVAIZE_OIDC_GROUPS_CLAIM
    return _OTHER_GROUPS % abridged(", ".join(sorted(claims.groups)), 2000)


def _groups_in(claims: Any, name: str) -> frozenset[str]:
    """A claim's values. Its name may be a path, such as realm_access.roles."""
    for key in [name] if name in claims else name.split("."):
        claims = claims.get(key) if isinstance(claims, dict) else None
    listed = claims if isinstance(claims, list) else [claims]
    named = (str(group) for group in listed if isinstance(group, str | int))
    return frozenset(map(exact_json.escape_unstorable, named))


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
