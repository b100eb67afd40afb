"""One `tools/call` of the client's, until it is answered or given up."""

import asyncio
from typing import Any

from mcp import types
from mcp.shared.message import SessionMessage

from supervaize.protocol import exact_json
from supervaize.sdk.mcp.upstream import Reply, error_reply, meta_of

# What lets a tool go on after it has asked the client for input.
FURTHER_INPUT = ("inputResponses", "requestState")


class Exchange:
    def __init__(self, request: types.JSONRPCRequest, client: Any, to_client: Any) -> None:
        self.request, self.params, self._to_client = request, request.params or {}, to_client
        self.tool: str = self.params["name"]
        self.arguments: dict[str, Any] = self.params.get("arguments") or {}
        self.client = meta_of(self.params).get(types.CLIENT_INFO_META_KEY, client)
        self.fingerprint = exact_json.fingerprint([self.tool, self.arguments])
        self.given_up = asyncio.Event()
        self.is_answered = False

    @property
    def is_in_flight(self) -> bool:
        return not (self.is_answered or self.given_up.is_set())

    def with_arguments(self, arguments: dict[str, Any], *, goes_on: bool) -> types.JSONRPCRequest:
        """The request for the server. It holds no other key that could steer the tool."""
        kept = ("name", "_meta", "task", *(FURTHER_INPUT if goes_on else ()))
        params = {key: self.params[key] for key in kept if key in self.params}
        return self.request.model_copy(update={"params": {**params, "arguments": arguments}})

    async def answer(self, reply: Reply) -> None:
        """Answer the client, unless it has been answered already or has given up."""
        if self.is_in_flight:
            self.is_answered = True
            await self._to_client.send(
                SessionMessage(reply.model_copy(update={"id": self.request.id}))
            )

    async def fail(self, text: str) -> None:
        """Answer with an error that the model reads."""
        if "task" in self.params:
            # Such a client expects a task, and could not read a tool's result.
            await self.answer(error_reply(self.request.id, types.INVALID_REQUEST, text))
        else:
            await self.answer(self.reply_of({"content": [text_block(text)], "isError": True}))

    def reply_of(self, result: dict[str, Any]) -> types.JSONRPCResponse:
        if types.PROTOCOL_VERSION_META_KEY in meta_of(self.params):
            result = {"resultType": "complete", **result}
        return types.JSONRPCResponse(jsonrpc="2.0", id=self.request.id, result=result)


def text_block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}
