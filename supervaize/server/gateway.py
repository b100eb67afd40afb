"""The ASGI application: Django on a fixed pool of threads, with long polls parked outside it.

Django's own ASGI handler gives each request a thread and a database connection of its own.
"""

import asyncio
import io
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from a2wsgi import WSGIMiddleware
from a2wsgi.wsgi import build_environ
from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler

from supervaize import logs
from supervaize.api.errors import BODY_TOO_LARGE, json_error
from supervaize.api.middleware import is_api_path, request_middleware
from supervaize.api.waiting import PARKING_KEY, Parking
from supervaize.protocol import limits
from supervaize.server.long_polls import LongPolls

# More would only contend for the GIL: for more capacity, run more processes.
_THREADS = 6
_Scope = Any
_Receive = Callable[[], Awaitable[Any]]
_Send = Callable[[Any], Awaitable[None]]


class _Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes
    parking: Parking | None = None


class _ApiHandler(WSGIHandler):
    """Django's handler without the session, message and CSRF middleware, which keys do not need."""

    def load_middleware(self, is_async: bool = False) -> None:
        self._view_middleware: list[Any] = []
        self._template_response_middleware: list[Any] = []
        self._exception_middleware: list[Any] = []
        routed: Any = convert_exception_to_response(self._get_response)  # type: ignore[attr-defined]
        self._middleware_chain = request_middleware(routed)


class Gateway:
    def __init__(self) -> None:
        self.long_polls = LongPolls()
        self._api = _ApiHandler()
        self._pages = WSGIMiddleware(WSGIHandler(), workers=_THREADS)  # type: ignore[arg-type]

    async def __call__(self, scope: _Scope, receive: _Receive, send: _Send) -> None:
        if scope["type"] != "http":
            return
        self.long_polls.listen()
        try:
            body = await _read_body(scope, receive)
        except ConnectionAbortedError:
            return
        if body is None:
            refusal = json_error(BODY_TOO_LARGE)
            headers = [*refusal.items(), ("Connection", "close")]
            await _send_reply(_Reply(refusal.status_code, headers, refusal.content), send)
            return
        # Django reads only as many bytes as this header says, so a chunked body needs one.
        kept = (b"content-length", b"transfer-encoding")
        headers = [pair for pair in scope["headers"] if pair[0] not in kept and b"_" not in pair[0]]
        scope = {**scope, "headers": [*headers, (b"content-length", b"%d" % len(body))]}
        scope[logs.REQUEST_ID_KEY] = logs.new_request_id()
        if not is_api_path(scope["path"]):
            await self._pages(scope, _replaying(body), send)
        elif reply := await self._answer(scope, body, receive):
            await _send_reply(reply, send)

    async def _answer(self, scope: _Scope, body: bytes, receive: _Receive) -> _Reply | None:
        loop, started = asyncio.get_running_loop(), time.monotonic()
        gone: asyncio.Task[object] | None = None
        try:
            while True:
                since = self.long_polls.clock
                reply = await loop.run_in_executor(self._pages.executor, self._run, scope, body)
                parking = reply.parking
                left = parking.wait - (time.monotonic() - started) if parking else 0
                if parking is None or left <= 0 or self.long_polls.is_closed:
                    return reply
                del reply
                gone = gone or asyncio.ensure_future(receive())
                await self.long_polls.wait(
                    parking.topic, since, min(left, parking.recheck_in), gone
                )
                if gone.done():
                    return None
        finally:
            if gone:
                gone.cancel()

    def _run(self, scope: _Scope, body: bytes) -> _Reply:
        environ: Any = build_environ(scope, io.BytesIO(body))  # type: ignore[arg-type]
        environ[PARKING_KEY] = None
        response: Any = self._api(environ, lambda *_: None)  # type: ignore[arg-type]
        try:
            headers = [*response.items()]
            return _Reply(response.status_code, headers, response.content, environ[PARKING_KEY])
        finally:
            response.close()


async def _read_body(scope: _Scope, receive: _Receive) -> bytes | None:
    """Read a request's body; None as soon as it is known to be too large."""
    announced = next((value for name, value in scope["headers"] if name == b"content-length"), b"")
    if announced.isdigit() and int(announced) > limits.BODY_BYTES:
        return None
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ConnectionAbortedError
        body += message.get("body", b"")
        if len(body) > limits.BODY_BYTES:
            return None
        if not message.get("more_body"):
            return bytes(body)


def _replaying(body: bytes) -> _Receive:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": body, "more_body": False}

    return receive


async def _send_reply(reply: _Reply, send: _Send) -> None:
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in reply.headers]
    headers.append((b"content-length", b"%d" % len(reply.body)))
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body})
