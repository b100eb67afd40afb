"""Calling Slack's Web API."""

from http.client import HTTPException
from typing import Any

from django.conf import settings
from slack_sdk import WebClient
from slack_sdk.errors import SlackApiError, SlackClientError

from scheduling import outbound
from scheduling.backoff import Undelivered

# Slack's names for the errors that pass.
_PASSING = (
    "ratelimited",
    "rate_limited",
    "team_added_to_org",
    "org_login_required",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
)


class Refused(Undelivered):
    """Slack answered no. `error` is its name for the cause."""

    def __init__(self, method: str, error: str) -> None:
        super().__init__(f"Slack refused {method}: {error[:100]}", permanent=True)
        self.error = error


def call(method: str, *, seconds: Any = 10, **arguments: Any) -> Any:
    """Call the client's method of this name once. Queued work does its own retrying."""
    client = WebClient(
        settings.SUPERVAIZE_SLACK["bot_token"],
        base_url=f"{settings.SUPERVAIZE_SLACK_API_URL}/",
        timeout=seconds,
        ssl=outbound.tls_context(),
        retry_handlers=[],
    )
    try:
        return getattr(client, method)(**arguments)
    except SlackApiError as failure:
        reply = failure.response
        status, body = getattr(reply, "status_code", 502), getattr(reply, "data", None)
        error = str(body.get("error")) if isinstance(body, dict) else ""
        if status == 200 and error.isidentifier() and error not in _PASSING:
            raise Refused(method, error) from None
        headers = {name.lower(): value for name, value in getattr(reply, "headers", {}).items()}
        wait = str(headers.get("retry-after", ""))
        cause = f"Slack did not take {method}: HTTP {status}."
        raise Undelivered(cause, retry_after=int(wait) if wait.isdecimal() else 0) from None
    except (OSError, HTTPException, SlackClientError) as failure:
        raise Undelivered(f"Slack did not answer {method}: {type(failure).__name__}.") from None
