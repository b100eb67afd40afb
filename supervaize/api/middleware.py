from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, HttpResponseNotFound

from supervaize.api.errors import json_error
from supervaize.protocol.errors import NotFound

_API_ROOTS = ("/v1/", "/agents/", "/healthz", "/readyz", "/metrics", "/api/v1/", "/w/")
_Handler = Callable[[HttpRequest], HttpResponse]


def is_api_path(path: str) -> bool:
    return path.startswith(_API_ROOTS)


def normalize_api_path(get_response: _Handler) -> _Handler:
    """API routes work with or without a trailing slash, and are never redirected."""

    def middleware(request: HttpRequest) -> HttpResponse:
        is_api = is_api_path(request.path_info)
        if "\x00" in request.path_info:
            return json_error(NotFound("No id holds NUL.")) if is_api else HttpResponseNotFound()
        if not is_api:
            return get_response(request)
        request.path_info = request.path_info.removesuffix("/")
        response = get_response(request)
        response["X-Content-Type-Options"] = "nosniff"
        return response

    return middleware
