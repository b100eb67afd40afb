from datetime import timedelta
from operator import attrgetter
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.utils.translation import gettext_lazy as _

from supervaize import environment
from supervaize.protocol import limits
from supervaize.protocol.agents import DRAIN_SECONDS

# Lets generic admin and field classes be subscripted, as their type stubs are.
django_stubs_ext.monkeypatch()

SUPERVAIZE_HOME = environment.home()
SUPERVAIZE_BASE_URL = environment.base_url()
SUPERVAIZE_AGENTS = environment.items("SUPERVAIZE_AGENTS")
SUPERVAIZE_OUTBOUND_ALLOW = environment.hosts("SUPERVAIZE_OUTBOUND_ALLOW")
SUPERVAIZE_CA_FILE = environment.certificates("SUPERVAIZE_CA_FILE")
SUPERVAIZE_SMTP = environment.smtp()
SUPERVAIZE_WORKERS = environment.whole_number("SUPERVAIZE_WORKERS", 4)
# Beyond those, for workspaces that have none of them.
SUPERVAIZE_SPARE_WORKERS = 2
SUPERVAIZE_DRAIN_SECONDS = environment.whole_number(
    "SUPERVAIZE_DRAIN_SECONDS", DRAIN_SECONDS, least=0
)
SUPERVAIZE_LEASE_SECONDS = environment.whole_number("SUPERVAIZE_LEASE_SECONDS", 15)
SUPERVAIZE_RATE_LIMIT = environment.whole_number("SUPERVAIZE_RATE_LIMIT", 5000)
SUPERVAIZE_OIDC = environment.together("SUPERVAIZE_OIDC", "ISSUER", "CLIENT_ID", "CLIENT_SECRET")
SUPERVAIZE_OIDC_ISSUER = environment.service_url("SUPERVAIZE_OIDC_ISSUER").removesuffix(
    "/.well-known/openid-configuration"
)
SUPERVAIZE_OIDC_GROUPS_CLAIM = environment.text("SUPERVAIZE_OIDC_GROUPS_CLAIM", "groups")
SUPERVAIZE_PASSWORD_LOGIN = environment.flag("SUPERVAIZE_PASSWORD_LOGIN", "yes")
SUPERVAIZE_REQUIRE_MFA = environment.flag("SUPERVAIZE_REQUIRE_MFA")
SUPERVAIZE_SESSION_HOURS = environment.whole_number(
    "SUPERVAIZE_SESSION_HOURS", 12 if SUPERVAIZE_OIDC else 14 * 24
)
SUPERVAIZE_SLACK = environment.together("SUPERVAIZE_SLACK", "BOT_TOKEN", "SIGNING_SECRET")
SUPERVAIZE_SLACK_API_URL = environment.service_url(
    "SUPERVAIZE_SLACK_API_URL", "https://slack.com/api"
)
# What sends each kind of queued message.
SUPERVAIZE_SENDERS = {
    "notify": "approvals.notifications.notifying.deliver",
    "account_mail": "supervaize.operations.account_mail.deliver",
    "slack": "supervaize.slack.delivery.deliver",
}
SUPERVAIZE_WORK_RUNNER = "supervaize.operations.work.tasks.perform"
SUPERVAIZE_HEARTBEAT_RUNNER = "supervaize.operations.work.tasks.on_heartbeat"
# How each kind of agent is reached. A worker calls `deliver`; with none, the agent fetches calls.
# `waits_for_jobs` means that its protocol has a long poll for a job's end, and `hands_over` that
# delivering an answer redeems it.
SUPERVAIZE_TRANSPORTS: dict[str, dict[str, Any]] = {
    "none": {"label": _("Reports only")},
    "hosted": {
        "label": _("Hosted"),
        "deliver": "scheduling.hosted.deliver",
        "sends_heartbeats": True,
    },
    "pull": {"label": _("Pull"), "sends_heartbeats": True},
    "webhook": {"label": _("Webhook"), "deliver": "scheduling.webhooks.deliver"},
    "supervaizer": {
        "label": _("Supervaizer controller"),
        "deliver": "supervaize.compat.supervaizer.delivery.deliver",
        "hands_over": True,
    },
    "agentfield": {
        "label": _("AgentField node"),
        "deliver": "supervaize.compat.agentfield.delivery.deliver",
        "waits_for_jobs": True,
        "sends_heartbeats": True,
    },
}
# Addresses that take an API key instead of a session.
SUPERVAIZE_API_ROOTS = (
    "/v1/",
    "/agents/",
    "/healthz",
    "/readyz",
    "/metrics",
    "/api/",
    "/w/",
    "/slack/",
)

DEBUG = environment.flag("SUPERVAIZE_DEBUG")
SECRET_KEY = environment.secret_key(SUPERVAIZE_HOME)
SECRET_KEY_FALLBACKS = environment.items("SUPERVAIZE_OLD_SECRET_KEYS")

_public = urlsplit(SUPERVAIZE_BASE_URL)
_host = str(_public.hostname)
ALLOWED_HOSTS = [f"[{_host}]" if ":" in _host else _host, "localhost", "127.0.0.1", "[::1]"]
CSRF_TRUSTED_ORIGINS = [SUPERVAIZE_BASE_URL]
if _public.scheme == "https":
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    # Only pages are redirected: probes and hosted agents reach the API without the proxy.
    SECURE_REDIRECT_EXEMPT = [r"^(?!admin/|$)"]
DEFAULT_FROM_EMAIL = environment.sender("SUPERVAIZE_EMAIL_FROM") or f"supervaize@{_host}"

INSTALLED_APPS = [
    "supervaize.workbench",
    "supervaize.workbench.admin_config.WorkbenchAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "axes",
    "django_htmx",
    "django_q",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "supervaize.workspaces",
    "cases",
    "scheduling",
    "approvals",
    "supervaize.operations",
    "supervaize.api",
    "supervaize.slack",
    "supervaize.compat",
    "supervaize.server",
]

MIDDLEWARE = [
    "supervaize.api.middleware.request_middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "supervaize.api.middleware.SessionMiddleware",
    "supervaize.api.middleware.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "supervaize.api.middleware.AuthenticationMiddleware",
    "supervaize.api.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "supervaize.workbench.middleware.PageMiddleware",
    "axes.middleware.AxesMiddleware",
]

ROOT_URLCONF = "supervaize.urls"
DATABASES = {"default": environment.database(SUPERVAIZE_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.BODY_BYTES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 8 * limits.FIELD_CHOICES

# A wheel carries the templates inside the package; a checkout keeps them at its top level.
_package = Path(__file__).resolve().parent
_templates = _package / "templates"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_templates if _templates.is_dir() else _package.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

CSRF_FAILURE_VIEW = "supervaize.workbench.drafts.csrf_failure"
LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]

AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
# By name and address together, so that a stranger cannot lock a reviewer out from afar.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_LOCKOUT_TEMPLATE = "workbench/locked_out.html"
AXES_ENABLE_ADMIN = False
AXES_USERNAME_CALLABLE = "supervaize.workbench.logins.passwords.name_for_lockout"
PASSWORD_RESET_TIMEOUT = 3600

CACHES = {
    # Shared by all hosts, since allauth keeps used codes and counts wrong ones there.
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "supervaize_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    },
    "local": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
}
ACCOUNT_ADAPTER = "supervaize.workbench.logins.adapters.AccountAdapter"
ACCOUNT_DEFAULT_HTTP_PROTOCOL = _public.scheme
ACCOUNT_EMAIL_VERIFICATION = "none"
# Not by address as well: a whole office may share one.
ACCOUNT_RATE_LIMITS = {"login_failed": "5/5m/key"}
MFA_ADAPTER = "supervaize.workbench.logins.adapters.MfaAdapter"
MFA_FORMS = {
    "add_webauthn": "supervaize.workbench.logins.passkeys.AddForm",
    "authenticate_webauthn": "supervaize.workbench.logins.passkeys.AuthenticateForm",
    "reauthenticate_webauthn": "supervaize.workbench.logins.passkeys.ReauthenticateForm",
}
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_ISSUER = "Supervaize"
MFA_TOTP_TOLERANCE = 1
SOCIALACCOUNT_ADAPTER = "supervaize.workbench.logins.single_sign_on.SignOnAdapter"

TIME_ZONE = "UTC"
USE_TZ = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["supervaize.api.authentication.KeyAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_RENDERER_CLASSES": ["supervaize.api.codec.ExactJSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "supervaize.api.codec.AlwaysJSON",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "supervaize.api.errors.error_response",
    "UNAUTHENTICATED_USER": None,
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Supervaize",
    "DESCRIPTION": "Agents report their work, ask people and schedule steps.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
    "POSTPROCESSING_HOOKS": ["supervaize.api.schema.without_defaults"],
}

# Plain `qcluster` serves both queues, for development; `serve` and `work` run one cluster each.
# One worker more than the slow queue may fill stays free to carry the cluster's heartbeat.
Q_CLUSTER = {
    "name": "supervaize",
    "orm": "default",
    "cache": "local",
    "broker_class": "scheduling.broker.WorkBroker",
    "workers": SUPERVAIZE_WORKERS + SUPERVAIZE_SPARE_WORKERS + 1,
    "queue_limit": 20,
    "poll": 0.05,
    "timeout": 600,
    "retry": 3600,
    "scheduler": False,
    "save_limit": -1,
    "ack_failures": True,
    "daemonize_workers": False,
    "recycle": 10_000,
    "ALT_CLUSTERS": {"quick": {"workers": 2}, "slow": {}},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"()": "supervaize.logs.JsonFormatter"}},
    "filters": {
        "crashes": {"()": "django.utils.log.CallbackFilter", "callback": attrgetter("exc_info")}
    },
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "line"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        # It would log whatever was typed as a username, which is sometimes a password.
        "axes": {"level": "ERROR"},
        "supervaize": {
            "level": "INFO" if environment.flag("SUPERVAIZE_LOG_REQUESTS") else "WARNING"
        },
        "django.request": {"level": "ERROR", "filters": ["crashes"]},
        # Its warnings quote chat URLs, which are secrets.
        "apprise": {"level": "CRITICAL"},
        # Its errors quote whole answers.
        "slack_sdk": {"level": "CRITICAL"},
    },
}
