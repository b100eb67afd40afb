"""The HTTP client for a server behind `--url`. It notes the requests that never got through.

The MCP library turns each such failure into an error that could as well come from a running tool.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

import httpx2
from mcp.client.streamable_http import MCP_SESSION_ID

_TURNED_AWAY = (401, 403, 404, 405, 407, 413, 415, 429)
_NO_SESSION = re.compile(rb"No valid session ID provided|Invalid or missing session ID")
_WANTS_OAUTH = (
    "The MCP server wants OAuth, which supervaize-mcp does not do. Get a token and give it as "
    "--header 'Authorization: Bearer ${TOKEN}', or replace --url with the command of a bridge "
    "that logs in."
)


@dataclass(frozen=True)
class Refusal:
    """Why a request was not carried out."""

    cause: str
    session_is_lost: bool = False


class Client(httpx2.AsyncClient):
    def __init__(self, headers: dict[str, str], refusals: dict[Any, Refusal]) -> None:
        # A tool may be silent for as long as its client waits.
        super().__init__(headers=headers, timeout=httpx2.Timeout(30, read=None))
        self._refusals = refusals

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        message = json.loads(await request.aread() or "{}")
        if message.get("method") == "initialize":
            # The transport would name the old session in the request that begins a new one.
            request.headers.pop(MCP_SESSION_ID, None)
        try:
            response = await super().send(request, **options)
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            self._note(message, Refusal("The MCP server cannot be reached."))
            raise
        if response.is_client_error:
            self._note(message, await _refusal_in(response))
        return response

    def _note(self, message: dict[str, Any], refusal: Refusal | None) -> None:
        if refusal and message.keys() >= {"id", "method"}:
            self._refusals[message["id"]] = refusal


async def _refusal_in(response: httpx2.Response) -> Refusal | None:
    status, sent = response.status_code, response.request.headers
    # The protocol says 404. Servers made from the TypeScript examples say 400, in these words.
    is_about_session = status == 400 and _NO_SESSION.search(await response.aread())
    if MCP_SESSION_ID in sent and (status == 404 or is_about_session):
        return Refusal("The MCP server has forgotten this session.", session_is_lost=True)
    if status == 401 and "Authorization" in sent:
        return Refusal("The MCP server refused the token in --header. It may have expired.")
    if status == 401 and "bearer" in response.headers.get("WWW-Authenticate", "").lower():
        return Refusal(_WANTS_OAUTH)
    if status not in _TURNED_AWAY:
        return None
    wait = response.headers.get("Retry-After", "")
    later = f" Try again in {wait} seconds." if wait.isdecimal() else ""
    return Refusal(f"The MCP server answered HTTP {status} {response.reason_phrase}.{later}")
