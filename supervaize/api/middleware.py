"""What every request goes through first."""

import logging
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth import middleware as auth
from django.contrib.messages import middleware as messages
from django.contrib.sessions import middleware as sessions
from django.http import HttpRequest, HttpResponse, HttpResponseNotFound
from django.middleware import common
from django.utils.deprecation import MiddlewareMixin

from supervaize import logs
from supervaize.api import addresses
from supervaize.api.errors import json_error
from supervaize.db import availability
from supervaize.protocol.errors import NotFound

logger = logging.getLogger("supervaize.requests")

_IS_API = "supervaize.is_api"
_Handler = Callable[[HttpRequest], HttpResponse]


def is_api_path(path: str) -> bool:
    return path.startswith(settings.SUPERVAIZE_API_ROOTS)


class _ForPages(MiddlewareMixin):
    """Lets API requests pass by. They have no session, and may use any host name."""

    def __call__(self, request: HttpRequest) -> Any:
        is_api = request.META.get(_IS_API)
        return self.get_response(request) if is_api else super().__call__(request)


class SessionMiddleware(_ForPages, sessions.SessionMiddleware):
    pass


class CommonMiddleware(_ForPages, common.CommonMiddleware):
    pass


class AuthenticationMiddleware(_ForPages, auth.AuthenticationMiddleware):
    pass


class MessageMiddleware(_ForPages, messages.MessageMiddleware):
    pass


def request_middleware(get_response: _Handler) -> _Handler:
    """Give each request an id, and log it. API routes work with or without a trailing slash."""

    def middleware(request: HttpRequest) -> HttpResponse:
        request_id = logs.request_id_of(request.META)
        logs.current_request_id.set(request_id)
        availability.drop_dead_connection()
        response = respond(request)
        response["X-Request-ID"] = request_id
        if logger.isEnabledFor(logging.INFO):
            # The route, not the path, which may hold an invitation's token or a customer's id.
            route = request.resolver_match.route if request.resolver_match else None
            facts = {"method": request.method, "route": route, "status": response.status_code}
            logger.info("Answered.", extra={"facts": facts})
        return response

    def respond(request: HttpRequest) -> HttpResponse:
        is_api = is_api_path(request.path_info)
        if "\x00" in request.path_info:
            return json_error(NotFound("No id holds NUL.")) if is_api else HttpResponseNotFound()
        if not is_api:
            return get_response(request)
        request.META[_IS_API] = True
        request.path_info = addresses.routable_path(request).removesuffix("/")
        response = get_response(request)
        response["X-Content-Type-Options"] = "nosniff"
        return response

    return middleware
