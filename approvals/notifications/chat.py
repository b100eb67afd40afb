"""Chat messages through apprise, with its HTTP sent through our guarded client."""

import importlib.util
import io
import re
import sys
from typing import Any

import apprise
import requests
from django.conf import settings
from requests.adapters import BaseAdapter
from requests.structures import CaseInsensitiveDict

from scheduling import outbound
from scheduling.backoff import Undelivered
from supervaize.protocol.errors import Invalid

# Services that apprise reaches by HTTP alone. Others would open sockets past the guard, or
# act on this machine.
_SERVICES = {
    "NotifyDiscord": "Discord",
    "NotifyGoogleChat": "Google Chat",
    "NotifyJSON": "json://",
    "NotifyMattermost": "Mattermost",
    "NotifyNtfy": "ntfy",
    "NotifyRocketChat": "Rocket.Chat",
    "NotifySlack": "Slack",
    "NotifyTelegram": "Telegram",
    "NotifyWebexTeams": "Webex",
    "NotifyWorkflows": "Microsoft Teams workflows",
    "NotifyZulip": "Zulip",
}
# Look-alikes for whatever mentions, links or formats in some chat's markup.
_LOOK_ALIKES = str.maketrans(
    "@<>[]*_~`|&\\#", "\uff20\u2039\u203a()\u2217\u02cd\u02dc\u02cb\u00a6\uff06\u2216\uff03"
)
# Chats link a host's name, such as www.pay.example, even with no scheme before it.
_DOT_IN_HOST = re.compile(r"(?<=\w)[.\u3002\uff0e\uff61](?=[^\W\d_][\w-])")
# Given plain text, apprise puts backslashes into our link for these.
_WRITTEN_IN_MARKDOWN = ("NotifyRocketChat", "NotifyWebexTeams", "NotifyWorkflows")
# Any other 4xx says that the message or the webhook is wrong, which time will not change.
_PASSING_REFUSALS = (408, 425, 429)


def neutralize_markup(text: str) -> str:
    return _DOT_IN_HOST.sub("\u2024", text.translate(_LOOK_ALIKES).replace("://", ": //"))


def check_url(url: str) -> None:
    _service(url, _GuardedClient())


def send(url: str, title: str, body: str) -> None:
    client = _GuardedClient()
    service = _service(url, client)
    asked_for = (apprise.plugins.url_to_dict(url) or {}).get("format")  # type: ignore[no-untyped-call]
    is_markdown = type(service).__name__ in _WRITTEN_IN_MARKDOWN or asked_for == "markdown"
    written_in = apprise.NotifyFormat.MARKDOWN if is_markdown else apprise.NotifyFormat.TEXT
    if not apprise.Apprise([service]).notify(body=body, title=title, body_format=written_in):
        raise client.adapter.failure or Undelivered("The chat service refused the message.")


def _service(url: str, client: "_GuardedClient") -> Any:
    """The apprise plugin for a URL, set up to send through `client`."""
    options = apprise.plugins.url_to_dict(url) or {}  # type: ignore[no-untyped-call]
    asset = apprise.AppriseAsset(
        async_mode=False,
        app_id="Supervaize",
        app_url=settings.SUPERVAIZE_BASE_URL,
        image_url_mask="",
    )
    # A template is a file or address that apprise would read for us.
    stock = None if options.get("template") else apprise.Apprise.instantiate(url, asset=asset)
    if type(stock).__name__ not in _SERVICES:
        raise Invalid.at(
            "address",
            f"Give an apprise URL, with no template, for one of: {', '.join(_SERVICES.values())}.",
        )
    return _with_client(type(stock), client)(**{**options, "asset": asset})


def _with_client(plugin: type, client: "_GuardedClient") -> Any:
    """The plugin's class from a private instance of its module, whose HTTP client is `client`.

    A plugin calls `requests.post` and takes no session. The instance is not in `sys.modules`, so
    apprise and requests stay as they are for everyone else, hosted agents included.
    """
    spec: Any = sys.modules[plugin.__module__].__spec__
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    vars(module)["requests"] = client
    return getattr(module, plugin.__name__)


class _GuardedClient(requests.Session):
    """A session under the outbound rules, with the names that plugins read from `requests`."""

    codes = requests.codes
    RequestException = requests.RequestException

    def __init__(self) -> None:
        super().__init__()
        self.trust_env, self.adapter = False, _GuardedAdapter()
        for scheme in ("http://", "https://"):
            self.mount(scheme, self.adapter)


class _GuardedAdapter(BaseAdapter):
    """Sends with our outbound client, and keeps the reason for a failure."""

    failure: Undelivered | None = None

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        try:
            reply = outbound.send(
                str(request.method), str(request.url), headers=dict(request.headers), body=body
            )
            _require_accepted(reply)
        except Undelivered as error:
            self.failure = error
            raise requests.ConnectionError(str(error)) from None
        response = requests.Response()
        response.status_code, response.request = reply.status, request
        response.headers = CaseInsensitiveDict(reply.headers)
        response.raw = io.BytesIO(reply.body)
        return response

    def close(self) -> None:
        """Do nothing, since this session keeps no connection."""


def _require_accepted(reply: outbound.Reply) -> None:
    if 400 <= reply.status < 500 and reply.status not in _PASSING_REFUSALS:
        # Slack's reasons are single words. Other bodies may quote the webhook's secret address.
        reason = reply.body.decode() if re.fullmatch(rb"[a-z_]{1,60}", reply.body) else ""
        cause = f"The chat service refused the message: HTTP {reply.status} {reason}"
        raise Undelivered(f"{cause.strip()}.", permanent=True)
    reply.require_success()
