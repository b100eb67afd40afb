"""HTTP to the server, with retries."""

import asyncio
import hashlib
import os
import random
import ssl
import time
import uuid
from contextlib import AbstractContextManager, nullcontext
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from supervaize.protocol.errors import (
    Invalid,
    SupervaizeError,
    TooLarge,
    Unavailable,
    error_from_body,
)
from supervaize.protocol.values import check_http_url
from supervaize.sdk.client import sync
from supervaize.sdk.client.wire import read_json, write_json

RETRY_SECONDS = 60.0
_TRANSIENT = (408, 429, 502, 503, 504)
_ANSWER_SECONDS = 40.0
_LONGEST_GAP = 2.0


def path_of(*segments: object) -> str:
    """Join ids into a URL path. Dots are escaped too, or ".." would be read as a step up."""
    for segment in segments:
        if not str(segment):
            raise Invalid("An id cannot be empty.")
    return "".join("/" + quote(str(part), safe="").replace(".", "%2E") for part in segments)


def idempotent(replay_key: str | None = None) -> dict[str, str]:
    """The header that makes a write safe to send again."""
    return {"Replay-Key": replay_key} if replay_key else {"Idempotency-Key": uuid.uuid4().hex}


@cache
def connect(url: str, key: str) -> "Connection":
    return Connection(url, key)


# A forked child must not share its parent's sockets.
os.register_at_fork(after_in_child=connect.cache_clear)


class Connection:
    def __init__(self, url: str, key: str, *, transport: httpx.BaseTransport | None = None) -> None:
        try:
            self.url = check_http_url(url.strip()).rstrip("/").removesuffix("/v1")
        except ValueError as error:
            raise Invalid(f"The server's address {url!r} cannot be used. {error}") from None
        if not (key.strip().isascii() and key.strip().isprintable()):
            raise Invalid("The API key holds characters that no key has.")
        self._headers = {"Authorization": f"Bearer {key.strip()}"}
        self._transport = transport
        self.key_digest = hashlib.sha256(key.strip().encode()).hexdigest()

    @cached_property
    def _client(self) -> httpx.Client:
        unbounded = httpx.Limits(max_connections=None, keepalive_expiry=30)
        return httpx.Client(transport=self._transport, limits=unbounded, verify=_tls())

    async def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        query: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
        wait: float = 0,
        patience: float = _ANSWER_SECONDS,
        retry_for: float = RETRY_SECONDS,
        holding: AbstractContextManager[Any] = nullcontext(),  # noqa: B008 - it has no state
    ) -> Any:
        """Send a request that is safe to repeat, until it is answered or `retry_for` passes.

        Each try is made within `holding`, even one that outlasts a cancelled caller.
        """
        query = {name: value for name, value in (query or {}).items() if value is not None}
        request = self._client.build_request(
            method,
            self.url + path,
            params={**query, "wait": f"{wait:.3f}"} if wait else query,
            content=body if isinstance(body, bytes | None) else write_json(body),
            headers={**self._headers, "Content-Type": "application/json", **(headers or {})},
            timeout=httpx.Timeout(patience + wait, connect=10),
        )
        deadline, gap = time.monotonic() + retry_for, 0.1
        while True:
            pause = gap * random.uniform(0.5, 1)
            try:
                response = await self._send(request, holding, waits=bool(wait))
            except httpx.TransportError as error:
                cause = f"{type(error).__name__}: {error}"
            else:
                if response.status_code not in _TRANSIENT:
                    return _read(response)
                cause = f"HTTP {response.status_code}"
                retry_after = response.headers.get("Retry-After", "")
                pause += int(retry_after) if retry_after.isdecimal() else 0
            if time.monotonic() + pause > deadline:
                raise Unavailable(f"Supervaize at {self.url} is not answering ({cause}).")
            await sync.sleep(pause)
            gap = min(2 * gap, _LONGEST_GAP)

    async def _send(
        self, request: httpx.Request, holding: AbstractContextManager[Any], *, waits: bool
    ) -> httpx.Response:
        def send() -> httpx.Response:
            with holding:
                return self._client.send(request)

        if sync.is_blocking():
            return send()
        if waits and self._transport is None:
            # A long wait must hold no thread, and an async client cannot outlive its loop.
            async with httpx.AsyncClient(verify=_tls()) as client:
                return await client.send(request)
        return await asyncio.to_thread(send)


def _read(response: httpx.Response) -> Any:
    try:
        body = read_json(response.content)
        if response.is_success:
            return body
        error = error_from_body(response.status_code, body["error"])
    except (ValueError, KeyError, TypeError):
        if response.status_code == TooLarge.status:
            raise TooLarge(
                f"A proxy at {response.url.host} refused the body as too large."
            ) from None
        error = SupervaizeError(
            f"{response.url.host} answered HTTP {response.status_code}, but not as Supervaize "
            "does. Check the server's address."
        )
    raise error


@cache
def _tls() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    if authorities := os.environ.get("SUPERVAIZE_CA_FILE", "").strip():
        try:
            context.load_verify_locations(Path(authorities).expanduser())
        except OSError as error:
            raise Invalid(
                f"SUPERVAIZE_CA_FILE is no readable file of certificates: {error}"
            ) from None
    return context
