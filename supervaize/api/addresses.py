"""Ids that hold a slash, which is `%2F` in an address.

WSGI decodes the whole path, after which `a%2Fb` and `a/b` look alike. So API routes are matched
against a path in which each segment keeps its own `/` and `%` escaped.
"""

from typing import Any
from urllib.parse import unquote, urlsplit

from django.http import HttpRequest
from django.urls.converters import StringConverter


class SegmentConverter(StringConverter):
    def to_python(self, value: str) -> str:
        return unquote(value)


def routable_path(request: HttpRequest) -> str:
    raw = _raw_path(request.META)
    if "%2f" in raw.lower():
        segments = [unquote(segment) for segment in raw.split("/")]
    else:
        segments = request.path_info.split("/")
    return "/".join(segment.replace("%", "%25").replace("/", "%2F") for segment in segments)


def _raw_path(environ: dict[str, Any]) -> str:
    """The path as the client sent it. Django's `runserver` does not keep that."""
    sent: bytes | None = environ.get("asgi.scope", {}).get("raw_path")
    return sent.decode(errors="replace") if sent else str(urlsplit(environ.get("RAW_URI", "")).path)
