"""The ASGI application: Django on a fixed pool of threads, none of which waits for a client.

Django's own ASGI handler gives each request a thread and a database connection of its own.
"""

import asyncio
import io
import ipaddress
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from django.core.handlers.wsgi import WSGIHandler

from supervaize import logs
from supervaize.api.errors import json_error, json_response
from supervaize.api.waiting import PARKING_KEY
from supervaize.db import availability
from supervaize.protocol.errors import SupervaizeError, Unavailable
from supervaize.server.bodies import Bodies
from supervaize.server.long_polls import LongPolls
from supervaize.server.threads import Threads, credential_of
from supervaize.workspaces.access import WORKSPACE_KEY

_READY_SECONDS = 5
_CHUNK_BYTES = 64 * 1024

_Scope = Any
_Receive = Callable[[], Awaitable[Any]]
_Send = Callable[[Any], Awaitable[None]]


class Gateway:
    def __init__(self) -> None:
        availability.limit_statements()
        self.long_polls = LongPolls()
        self._django: Any = WSGIHandler()
        self._threads, self._bodies = Threads(), Bodies()

    async def __call__(self, scope: _Scope, receive: _Receive, send: _Send) -> None:
        if scope["type"] != "http":
            return
        if scope["path"] == "/healthz":
            # With no thread, since all may be waiting for the database.
            await _send_whole(json_response({"status": "ok"}), send)
            return
        self.long_polls.listen()
        scope = {**scope, logs.REQUEST_ID_KEY: logs.new_request_id()}
        credential = credential_of(scope["headers"])
        announced = dict(scope["headers"]).get(b"content-length", b"")
        reading = self._bodies.read(self._threads.workspace_of(credential), announced, receive)
        try:
            async with reading as body:
                response = await self._answer(credential, scope, body, receive)
        except ConnectionAbortedError:
            return
        except SupervaizeError as refusal:
            response = json_error(refusal)
            response["Connection"] = "close"
        if response.streaming:
            await self._stream(response, receive, send)
        else:
            await _send_whole(response, send)

    async def _answer(
        self, credential: bytes, scope: _Scope, body: bytes, receive: _Receive
    ) -> Any:
        """Django's response. A long poll is parked, and run again each time that it is woken."""
        if scope["path"] == "/readyz":
            return await self._check_ready(_environ(scope, body))
        started = time.monotonic()
        gone: asyncio.Task[object] | None = None
        try:
            while True:
                since, environ = self.long_polls.clock, _environ(scope, body)
                response = await self._threads.run(credential, partial(self._run, environ))
                self._threads.learn(credential, environ.get(WORKSPACE_KEY))
                parking = environ[PARKING_KEY]
                left = parking.wait - (time.monotonic() - started) if parking else 0
                if left <= 0 or self.long_polls.is_closed:
                    return response
                del response, environ
                gone = gone or asyncio.ensure_future(receive())
                await self.long_polls.wait(
                    parking.topic, since, min(left, parking.recheck_in), gone
                )
                if gone.done():
                    raise ConnectionAbortedError
        finally:
            if gone:
                gone.cancel()

    async def _check_ready(self, environ: dict[str, Any]) -> Any:
        try:
            async with asyncio.timeout(_READY_SECONDS):
                return await self._threads.run(b"readyz", partial(self._run, environ))
        except TimeoutError:
            raise Unavailable("The database is not answering in time.") from None

    def _run(self, environ: dict[str, Any]) -> Any:
        response = self._django(environ, lambda *_: None)
        if not response.streaming:
            response.close()
        return response

    async def _stream(self, response: Any, receive: _Receive, send: _Send) -> None:
        """Send a download. A thread makes each chunk only once the client has taken the last."""
        gone, next_chunk = asyncio.ensure_future(receive()), partial(_chunk, iter(response))
        try:
            await send(_start(response))
            while not gone.done() and (chunk := await self._threads.run_bulk(next_chunk)):
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
            await send({"type": "http.response.body"})
        finally:
            gone.cancel()
            await self._threads.run_bulk(response.close)


def _environ(scope: _Scope, body: bytes) -> dict[str, Any]:
    host, port = scope.get("server") or ("localhost", 80)
    environ: dict[str, Any] = {}
    for raw_name, raw_value in scope["headers"]:
        # With an underscore, a name could pass for one that the proxy sets.
        if b"_" not in raw_name and raw_name != b"transfer-encoding":
            name = raw_name.decode("latin-1").upper().replace("-", "_")
            key = name if name in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{name}"
            earlier = f"{environ[key]}{'; ' if name == 'COOKIE' else ','}" if key in environ else ""
            environ[key] = earlier + raw_value.decode("latin-1")
    return environ | {
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "CONTENT_LENGTH": str(len(body)),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "REMOTE_ADDR": _address(scope),
        "wsgi.url_scheme": scope.get("scheme", "http"),
        "wsgi.input": io.BytesIO(body),
        "wsgi.errors": sys.stderr,
        "asgi.scope": scope,
        PARKING_KEY: None,
    }


def _address(scope: _Scope) -> str:
    """The client's address. A proxy may give `unknown`, or any other word."""
    named = (scope.get("client") or ("",))[0].partition("%")[0]
    try:
        return str(ipaddress.ip_address(named))
    except ValueError:
        return "0.0.0.0"


def _chunk(parts: Iterator[bytes]) -> bytes:
    availability.drop_dead_connection()
    chunk = bytearray()
    for part in parts:
        chunk += part
        if len(chunk) >= _CHUNK_BYTES:
            break
    return bytes(chunk)


def _start(response: Any) -> dict[str, Any]:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    headers = [
        (name.encode("latin-1"), value.encode("latin-1"))
        for name, value in (*response.items(), *cookies)
    ]
    return {"type": "http.response.start", "status": response.status_code, "headers": headers}


async def _send_whole(response: Any, send: _Send) -> None:
    body = response.content
    response.setdefault("Content-Length", str(len(body)))
    await send(_start(response))
    await send({"type": "http.response.body", "body": body})
