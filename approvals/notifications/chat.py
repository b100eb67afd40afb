"""Chat messages through apprise, with its HTTP sent through our guarded client."""

import io
from contextvars import ContextVar
from typing import Any

import apprise
import requests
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

_adapter: ContextVar["_Guarded | None"] = ContextVar("guarded_adapter", default=None)
_stock_get_adapter = requests.Session.get_adapter


def neutralize_markup(text: str) -> str:
    return text.translate(_LOOK_ALIKES).replace("://", ": //")


def check_url(url: str) -> None:
    _service(url)


def send(url: str, title: str, body: str) -> None:
    service, adapter = _service(url), _Guarded()
    # apprise has no hook for its HTTP. Outside this function's context, nothing changes.
    requests.Session.get_adapter = _get_adapter  # type: ignore[method-assign]
    token = _adapter.set(adapter)
    try:
        notifier = apprise.Apprise([service])
        sent = notifier.notify(body=body, title=title, body_format=apprise.NotifyFormat.TEXT)
    finally:
        _adapter.reset(token)
    if not sent:
        raise adapter.failure or Undelivered("The chat service refused the message.")


def _service(url: str) -> Any:
    # A template is a file or address that apprise would read for us.
    parsed = apprise.plugins.url_to_dict(url) or {}  # type: ignore[no-untyped-call]
    asset = apprise.AppriseAsset(async_mode=False)
    service = None if parsed.get("template") else apprise.Apprise.instantiate(url, asset=asset)
    if type(service).__name__ not in _SERVICES:
        raise Invalid.at(
            "address",
            f"Give an apprise URL, with no template, for one of: {', '.join(_SERVICES.values())}.",
        )
    return service


def _get_adapter(self: requests.Session, url: str) -> BaseAdapter:
    return _adapter.get() or _stock_get_adapter(self, url)


class _Guarded(BaseAdapter):
    failure: Undelivered | None = None

    def send(self, request: requests.PreparedRequest, *_: Any, **__: Any) -> requests.Response:
        body = request.body.encode() if isinstance(request.body, str) else request.body or b""
        try:
            reply = outbound.send(
                str(request.method), str(request.url), headers=dict(request.headers), body=body
            )
            reply.require_success()
        except Undelivered as error:
            self.failure = error
            raise requests.ConnectionError(str(error)) from None
        response = requests.Response()
        response.status_code, response.request = reply.status, request
        response.headers = CaseInsensitiveDict(reply.headers)
        response.raw = io.BytesIO(reply.body)
        return response

    def close(self) -> None:
        """It keeps no connection."""
