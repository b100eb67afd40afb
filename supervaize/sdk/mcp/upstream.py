"""The MCP server behind the gateway."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import anyio
from mcp import types
from mcp.shared import inbound
from mcp.shared.message import ClientMessageMetadata, SessionMessage

from supervaize.protocol import exact_json
from supervaize.sdk.mcp.http import Refusal

logger = logging.getLogger(__name__)

Reply = types.JSONRPCResponse | types.JSONRPCError
_MOST_PAGES = 1000


class ServerRefused(Exception):
    """The server would not list its tools."""

    def __init__(self, error: types.ErrorData) -> None:
        super().__init__(error.message)
        self.error = error


class NotCarriedOut(types.JSONRPCError):
    """The error for a request that the server certainly did not begin."""


@dataclass
class _Sent:
    request: types.JSONRPCRequest
    # The number of the session in which it was sent. None once it has been sent again.
    session: int | None


class Upstream:
    """Passes the server's messages to the client, apart from the replies that we wait for."""

    def __init__(
        self,
        to_server: Any,
        to_client: Any,
        refusals: dict[Any, Refusal],
        adapt: Callable[[types.JSONRPCRequest, dict[str, Any]], dict[str, Any]],
    ) -> None:
        self._to_server, self._to_client = to_server, to_client
        self._refusals, self._adapt = refusals, adapt
        self._awaited: dict[Any, asyncio.Future[Reply]] = {}
        self._sent: dict[Any, _Sent] = {}
        self._tools: dict[str, dict[str, Any]] = {}
        self._version: str | None = None
        self._hello: types.JSONRPCRequest | None = None
        self._session, self._renewing = 0, asyncio.Lock()
        self._resending: set[asyncio.Task[None]] = set()
        self._is_gone = False
        self.info: Any = None

    async def listen(self, messages: AsyncIterable[SessionMessage | Exception]) -> None:
        async for received in messages:
            if isinstance(received, Exception):
                logger.warning("The server sent something that is not MCP.")
            elif isinstance(received.message, Reply):
                await self._take(received.message)
            else:
                await self._to_client.send(SessionMessage(received.message))
        self._is_gone = True
        for request_id, awaited in self._awaited.items():
            if not awaited.done():
                awaited.set_result(_closed(request_id))

    async def send(self, message: types.JSONRPCMessage, *, again: bool = False) -> None:
        if isinstance(message, types.JSONRPCRequest):
            self._sent[message.id] = _Sent(message, None if again else self._session)
            self._hello = message if message.method == "initialize" else self._hello
        elif getattr(message, "method", None) == "notifications/cancelled":
            given_up = str((getattr(message, "params", None) or {}).get("requestId"))
            self._sent = {key: sent for key, sent in self._sent.items() if str(key) != given_up}
        metadata = ClientMessageMetadata(headers=self._headers(message))
        # `listen` reports that it has gone.
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await self._to_server.send(SessionMessage(message, metadata))

    async def call(self, request: types.JSONRPCRequest) -> Reply:
        """Send a request, and keep its reply from the client."""
        if self._is_gone:
            return _closed(request.id)
        reply = self._awaited[request.id] = asyncio.Future[Reply]()
        await self.send(request)
        return await reply

    async def ask(self, method: str, meta: dict[str, Any], **params: Any) -> Reply:
        """Send a request of the gateway's own. `meta` is that of the client's call."""
        params["_meta"] = {key: value for key, value in meta.items() if key != "progressToken"}
        return await self.call(
            types.JSONRPCRequest(jsonrpc="2.0", id=_own_id(), method=method, params=params)
        )

    async def find_tool(self, name: str, meta: dict[str, Any]) -> dict[str, Any] | None:
        """A tool's definition as it is now."""
        page: dict[str, Any] = {}
        for _ in range(_MOST_PAGES):
            reply = await self.ask("tools/list", meta, **page)
            if isinstance(reply, types.JSONRPCError):
                raise ServerRefused(reply.error)
            if tool := _tools_in(reply).get(name):
                return tool
            if not (cursor := reply.result.get("nextCursor")):
                break
            page = {"cursor": cursor}
        return None

    async def _take(self, reply: Reply) -> None:
        refusal, sent = self._refusals.pop(reply.id, None), self._sent.get(reply.id)
        if refusal and isinstance(reply, types.JSONRPCError):
            error = reply.error.model_copy(update={"message": refusal.cause})
            reply = NotCarriedOut(jsonrpc="2.0", id=reply.id, error=error)
            if refusal.session_is_lost and sent and sent.session is not None:
                # In a task, since its replies come through `listen` too.
                self._resending.add(task := asyncio.create_task(self._send_again(sent, reply)))
                task.add_done_callback(self._resending.discard)
                return
            logger.warning("%s", refusal.cause)
        await self._hand_on(reply)

    async def _hand_on(self, reply: Reply) -> None:
        sent = self._sent.pop(reply.id, None)
        if sent and isinstance(reply, types.JSONRPCResponse):
            self._learn_from(sent.request.method, reply)
            if reply.id not in self._awaited:
                reply = reply.model_copy(update={"result": self._adapt(sent.request, reply.result)})
        if awaited := self._awaited.pop(reply.id, None):
            if not awaited.done():
                awaited.set_result(reply)
        else:
            await self._to_client.send(SessionMessage(reply))

    async def _send_again(self, sent: _Sent, refusal: Reply) -> None:
        """Begin a new session, as the protocol says, and repeat what the lost one refused."""
        async with self._renewing:
            if sent.session == self._session and self._hello:
                greeted = await self.call(self._hello.model_copy(update={"id": _own_id()}))
                if isinstance(greeted, types.JSONRPCResponse):
                    ready = "notifications/initialized"
                    await self.send(types.JSONRPCNotification(jsonrpc="2.0", method=ready))
                    self._session += 1
        if sent.session != self._session and sent.request.id in self._sent:
            await self.send(sent.request, again=True)
        else:
            await self._hand_on(refusal)

    def _learn_from(self, method: str, reply: types.JSONRPCResponse) -> None:
        self.info = meta_of(reply.result).get(types.SERVER_INFO_META_KEY, self.info)
        if method == "initialize":
            self.info, self._version = map(reply.result.get, ("serverInfo", "protocolVersion"))
        elif method == "tools/list":
            self._tools |= _tools_in(reply)

    def _headers(self, message: types.JSONRPCMessage) -> dict[str, str]:
        """What HTTP must repeat of a message. Over standard input, the client could send none."""
        params, method = getattr(message, "params", None) or {}, getattr(message, "method", "")
        version = meta_of(params).get(types.PROTOCOL_VERSION_META_KEY)
        if not isinstance(version, str):
            is_agreed = self._version and method != "initialize"
            return {inbound.MCP_PROTOCOL_VERSION_HEADER: str(self._version)} if is_agreed else {}
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: version, inbound.MCP_METHOD_HEADER: method}
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
            if method == "tools/call" and (tool := self._tools.get(name)):
                repeated = inbound.x_mcp_header_map(tool.get("inputSchema"))
                headers |= inbound.mcp_param_headers(repeated, params.get("arguments") or {})
        return headers


def meta_of(body: dict[str, Any]) -> dict[str, Any]:
    meta = body.get("_meta")
    return meta if isinstance(meta, dict) else {}


def task_id_in(reply: Reply | None) -> str | None:
    """The id of the task that a call has begun, if it runs as one."""
    result = reply.result if isinstance(reply, types.JSONRPCResponse) else {}
    task = result.get("task", result)
    return str(task["taskId"]) if isinstance(task, dict) and task.get("taskId") else None


def error_reply(request_id: Any, code: int, message: str) -> types.JSONRPCError:
    error = types.ErrorData(code=code, message=message)
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)


def named(info: Any, *keys: str) -> str:
    """What a client or a server says of itself under these keys."""
    words = [str(info[key]) for key in keys if info.get(key)] if isinstance(info, dict) else []
    return exact_json.escape_unstorable(" ".join(words))


def _own_id() -> str:
    return f"supervaize-{uuid.uuid4().hex}"


def _closed(request_id: Any) -> types.JSONRPCError:
    return error_reply(request_id, types.CONNECTION_CLOSED, "The server has ended.")


def _tools_in(reply: types.JSONRPCResponse) -> dict[str, dict[str, Any]]:
    listed = reply.result.get("tools")
    tools = listed if isinstance(listed, list) else []
    return {str(tool.get("name")): tool for tool in tools if isinstance(tool, dict)}
