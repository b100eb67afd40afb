"""What the routes of other protocols share: keys, bodies and errors."""

import functools
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from supervaize.api import codec
from supervaize.api.authentication import admit
from supervaize.api.errors import as_api_error, json_error, json_response, mask_for
from supervaize.compat import lenient_json
from supervaize.db import transactions
from supervaize.protocol import exact_json
from supervaize.protocol.errors import SupervaizeError, Unauthorized
from supervaize.workspaces.access import Actor

_View = Callable[..., Any]
_NUL = r"\u0000"


def route(method: str) -> Callable[[_View], _View]:
    """Make a function that returns JSON, with a status or not, into a view.

    Errors take the shape that both SDKs read.
    """

    def decorate(view: _View) -> _View:
        @csrf_exempt
        @require_http_methods([method])
        @functools.wraps(view)
        def wrapped(request: HttpRequest, **arguments: Any) -> HttpResponse:
            try:
                # These routes have no converter that would unescape an id's slash.
                named = {key: unquote(text) for key, text in arguments.items()}
                answer = transactions.retried(lambda: view(request, **named))
            except Exception as raised:  # noqa: BLE001 - as_api_error logs what it does not know
                error = as_api_error(raised)
                return json_error(error, mask_for(request)(error_body(error)))
            body, status = answer if isinstance(answer, tuple) else (answer, 200)
            return json_response(mask_for(request).record(body), status)

        return wrapped

    return decorate


def error_body(error: SupervaizeError) -> dict[str, str]:
    return {"error": error.code, "message": error.message}


def actor_of(request: HttpRequest) -> Actor:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    token = request.headers.get(
        "X-API-Key", token if scheme.lower() in ("api-key", "bearer") else ""
    )
    if not token:
        raise Unauthorized("Send a Supervaize key as X-API-Key, or as Authorization: Api-Key.")
    return admit(request, token.strip())


def body_of(request: HttpRequest) -> dict[str, Any]:
    """Parse a request's JSON object.

    NUL is escaped rather than refused, since neither SDK would send the report again.
    """
    text = codec.json_text(request)
    if _NUL in text:
        text = re.sub(r"\\(?:u0000|\\)", lambda m: "\\" * (m[0] == _NUL) + m[0], text)
    return lenient_json.required_object(exact_json.parse(text), "body")
