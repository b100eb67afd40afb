"""Reading and writing JSON without changing a digit of it."""

import codecs
from collections.abc import Iterable
from typing import Any

from django.http import HttpRequest
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.renderers import BaseRenderer

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid

_CHARSETS = (
    "utf-8",
    "utf-8-sig",
    "ascii",
    "iso8859-1",
    "cp1252",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
)


class ExactJSONRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"

    def render(self, data: Any, *_: Any, **__: Any) -> bytes:
        return exact_json.dumps(data).encode()


class AlwaysJSON(BaseContentNegotiation):
    def select_parser(self, request: Any, parsers: Iterable[Any]) -> Any:
        return next(iter(parsers))

    def select_renderer(self, request: Any, renderers: Iterable[Any], *_: Any, **__: Any) -> Any:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type


def read_body(request: HttpRequest) -> Any:
    """Parse a request's JSON. No body at all reads as an empty object."""
    return exact_json.parse(json_text(request))


def json_text(request: HttpRequest) -> str:
    raw, kind = request.body, (request.content_type or "").lower()
    if not raw.strip():
        return "{}"
    if kind not in ("", "application/json") and not kind.endswith("+json"):
        raise Invalid(
            f"Send JSON, with the header Content-Type: application/json, not {kind[:100]}.",
            code="wrong_content_type",
        )
    charset = (request.content_params or {}).get("charset", "utf-8")
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    try:
        if codecs.lookup(charset).name not in _CHARSETS:
            raise LookupError(charset)
        return raw.decode(charset)
    except (LookupError, ValueError):
        raise Invalid(f"The body cannot be read as {charset[:30]}. Send it as UTF-8.") from None
