"""Telling the model what the gateway knows of a result, whichever part of it a client passes on.

Some clients give their model only `structuredContent`. So a note goes there too, and a guarded
tool is listed with an `outputSchema` that allows it.
"""

from typing import Any

from mcp import types

from supervaize.sdk.client.wire import write_json
from supervaize.sdk.mcp.exchange import text_block
from supervaize.sdk.mcp.options import Options
from supervaize.sdk.mcp.upstream import Reply, task_id_in

KEY = "supervaize_note"
_PROPERTY = {"type": "string", "description": "How this call was run. It overrides the arguments."}
# With only these at its top, a schema allows one more property once it lists it.
_PLAIN = {"type", "properties", "required", "additionalProperties", "title", "description"}
_PLAIN |= {"$schema", "$id", "$defs", "definitions", "$comment", "examples", "default"}


class Notes:
    def __init__(self, options: Options) -> None:
        self._options = options
        # A task's result is fetched later, by another request.
        self._by_task: dict[str, str] = {}

    def added(self, reply: Reply, note: str | None) -> Reply:
        if not (note and isinstance(reply, types.JSONRPCResponse)):
            return reply
        if task_id := task_id_in(reply):
            self._by_task[task_id] = note
            return reply
        return reply.model_copy(update={"result": _with_note(reply.result, note)})

    def adapt(self, request: types.JSONRPCRequest, result: dict[str, Any]) -> dict[str, Any]:
        """The server's answer to one of the client's own requests, as the client gets it."""
        if request.method == "tools/list" and isinstance(result.get("tools"), list):
            return {**result, "tools": [*map(self._listed, result["tools"])]}
        note = self._by_task.get(str((request.params or {}).get("taskId")))
        if note and request.method == "tasks/result":
            return _with_note(result, note)
        if note and request.method == "tasks/get" and isinstance(result.get("result"), dict):
            return {**result, "result": _with_note(result["result"], note)}
        return result

    def _listed(self, tool: Any) -> Any:
        schema = tool.get("outputSchema") if isinstance(tool, dict) else None
        if not isinstance(schema, dict) or self._options.allows(str(tool.get("name"))):
            return tool
        is_plain = all(key in _PLAIN or key.startswith("x-") for key in schema)
        listed = schema.get("properties", {})
        if not (is_plain and schema.get("type") == "object" and isinstance(listed, dict)):
            return {key: value for key, value in tool.items() if key != "outputSchema"}
        properties = {**listed, KEY: _PROPERTY}
        return {**tool, "outputSchema": {**schema, "properties": properties}}


def _with_note(result: dict[str, Any], note: str) -> dict[str, Any]:
    noted, content = dict(result), result.get("content") or []
    structured = noted.pop("structuredContent", None)
    if isinstance(structured, dict):
        earlier = structured.get(KEY)
        noted["structuredContent"] = {**structured, KEY: f"{earlier} {note}" if earlier else note}
    elif structured is not None and not content:
        # It has no place for a note, so the client must fall back on the text.
        content = [text_block(write_json(structured).decode())]
    return {**noted, "content": [*content, text_block(note)]}
