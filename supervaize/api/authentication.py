"""Who a request's API key belongs to."""

from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from scheduling.hosted import ACTOR_KEY
from supervaize.api import throttle
from supervaize.api.errors import MASK_KEY
from supervaize.protocol.errors import Unauthorized
from supervaize.workspaces import keys
from supervaize.workspaces.access import WORKSPACE_KEY, Actor


def actor_of(request: HttpRequest) -> Actor:
    hosted: Actor | None = request.META.get(ACTOR_KEY)
    if hosted:
        return hosted
    return admit(request, _token_in(request))


def _token_in(request: HttpRequest) -> str:
    scheme, _, token = request.META.get("HTTP_AUTHORIZATION", "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token:
        raise Unauthorized("Send the header Authorization: Bearer YOUR_KEY.")
    return str(token).strip()


def admit(request: HttpRequest, token: str) -> Actor:
    throttle.count(token)
    actor = keys.authenticate(token)
    request.META[WORKSPACE_KEY] = actor.workspace.pk
    if actor.membership:
        request.META[MASK_KEY] = actor.workspace.mask
    return actor


class KeyAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[None, Actor]:
        try:
            return None, actor_of(request._request)
        except Unauthorized:
            # A view may name what a key that has ended can still finish.
            route: Any = request.parser_context
            admits = getattr(route["view"], "admits_ended_key", None)
            former = admits and keys.former_agent(_token_in(request._request))
            if admits and former and admits(former, **route["kwargs"]):
                return None, former
            raise


class _KeyScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = KeyAuthentication
    name = "key"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
