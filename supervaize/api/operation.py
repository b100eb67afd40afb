"""One decorator that documents a route, reads its input and makes it safe to repeat."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel
from rest_framework.request import Request

from approvals.policies.trouble import recording_refusals
from supervaize.api import codec, idempotency
from supervaize.api.errors import json_response, mask_for
from supervaize.db import transactions
from supervaize.protocol import exact_json
from supervaize.protocol.base import Message
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.access import Actor


class ErrorDetail(BaseModel):
    code: str
    message: str
    fields: dict[str, list[str]] = {}


class Error(BaseModel):
    error: ErrorDetail


_ERRORS = dict.fromkeys((400, 401, 403, 404, 409, 413, 429, 503), Error)
# About a hundred questions.
_LONG_BATCH_BYTES = 20_000
_KEY_HEADER = OpenApiParameter(
    "Idempotency-Key", str, "header", description="Repeating a key gives the first answer again."
)
_Handler = Callable[..., Any]


def operation(
    name: str,
    *,
    returns: Any,
    body: Any = None,
    query: type[Message] | None = None,
    statuses: Sequence[int] = (200,),
    media_type: str = "application/json",
    keyed: bool = True,
    needs_body: bool = False,
    before: Callable[[Actor, Any], Any] | None = None,
    undone: Callable[..., bool] | None = None,
    on_repeat: Callable[..., Any] | None = None,
) -> Callable[[_Handler], _Handler]:
    """Make a handler into a documented API view.

    The handler gets the actor, `body` and `query`, and returns a record, with a status or not. A
    `body` that is no Message only documents; the handler then gets the raw JSON. `needs_body` is
    for a route where reading no body as `{}` would store something blank. `before` runs ahead of
    the handler's transaction, and the handler gets any result as `ready`. `undone` says whether a
    write's stored answer no longer holds. `on_repeat` may amend a 200, after that transaction.
    """

    def decorate(handler: _Handler) -> _Handler:
        writes = handler.__name__ != "get" and keyed

        @functools.wraps(handler)
        def view(self: Any, request: Request, **arguments: Any) -> HttpResponseBase:
            actor, http, raw = request.auth, request._request, None
            assert isinstance(actor, Actor)
            parameters = read_query(http, query or Message)
            if query:
                arguments["query"] = parameters
            if needs_body and not http.body.strip():
                raise Invalid("The body is empty. Send a JSON object.")
            if body:
                raw = codec.read_body(http)
                is_message = isinstance(body, type) and issubclass(body, Message)
                arguments["body"] = body.read(raw) if is_message else raw
            elif writes:
                # Or a key such as dry_run would be dropped, and the write made.
                Message.read(codec.read_body(http) or {})
            if before and (ready := before(actor, arguments.get("body"))) is not None:
                arguments["ready"] = ready

            def handle() -> idempotency.Answer:
                answer = handler(self, actor, **arguments)
                return answer if isinstance(answer, tuple) else (answer, statuses[0])

            def is_undone(stored: Any) -> bool:
                return undone is not None and undone(actor, stored, **arguments)

            job_id = arguments.get("job_id", "")
            is_long = isinstance(raw, list) and len(http.body) >= _LONG_BATCH_BYTES
            retried = transactions.retried_locking_late if is_long else transactions.retried
            with recording_refusals(actor):
                data, status = retried(
                    lambda: (
                        idempotency.once(http, actor, raw, job_id, handle, is_undone)
                        if writes
                        else handle()
                    )
                )
            if on_repeat and status == 200:
                data = transactions.retried(lambda: on_repeat(actor, data, **arguments))
            if isinstance(data, HttpResponseBase):
                return data
            return json_response(mask_for(http).record(data), status)

        return extend_schema(
            operation_id=name,
            request=body,
            parameters=[*_parameters(query), *([_KEY_HEADER] if writes else [])],
            responses={**{(status, media_type): returns for status in statuses}, **_ERRORS},
        )(view)

    return decorate


def created(record: Any, is_new: bool) -> idempotency.Answer:
    return record, 201 if is_new else 200


def read_query(request: HttpRequest, query: type[Message] = Message) -> Message:
    """A request's query parameters. One that `query` does not declare is refused."""
    for name, values in request.GET.lists():
        if len(values) > 1 or exact_json.UNSTORABLE.search(name + values[0]):
            raise Invalid.at(exact_json.escape_unstorable(name), "Give this once, with no NUL.")
    return query.read(request.GET.dict())


def _parameters(query: type[Message] | None) -> list[OpenApiParameter]:
    schema = query.model_json_schema() if query else {}
    parameters = []
    for name, described in schema.get("properties", {}).items():
        kind = described.get("anyOf", [described])[0]
        if "$ref" in kind:
            kind = schema["$defs"][kind["$ref"].rpartition("/")[2]]
        parameters.append(
            OpenApiParameter(
                name,
                kind,
                required=name in schema.get("required", ()),
                description=described.get("description", ""),
            )
        )
    return parameters
