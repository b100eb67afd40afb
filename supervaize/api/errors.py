"""Every failure as `{"error": {"code", "message"}}`."""

import logging
from typing import Any

from django.core.exceptions import RequestDataTooBig, SuspiciousOperation
from django.http import HttpRequest, HttpResponse
from rest_framework.exceptions import APIException

from supervaize.db import availability
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid, SupervaizeError, TooLarge, Unavailable
from supervaize.workspaces import masking

logger = logging.getLogger(__name__)

MASK_KEY = "supervaize.mask"
BODY_TOO_LARGE = TooLarge(f"The request body is over {limits.BODY_BYTES // 2**20} MiB.")


def json_response(body: Any, status: int = 200) -> HttpResponse:
    text = exact_json.escape_unstorable(exact_json.dumps(body))
    return HttpResponse(text, status=status, content_type="application/json")


def json_error(error: SupervaizeError, body: Any = None) -> HttpResponse:
    response = json_response(body or error.body(), error.status)
    if error.status in (429, 503):
        response["Retry-After"] = "1"
    elif error.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def error_response(error: Exception, context: dict[str, Any]) -> HttpResponse:
    refusal = as_api_error(error)
    return json_error(refusal, mask_for(context["request"]).record(refusal.body()))


def mask_for(request: HttpRequest) -> masking.Mask:
    """What hides secrets from whoever sent a request. An agent's key has nothing hidden."""
    mask: masking.Mask = request.META.get(MASK_KEY, masking.NOTHING)
    return mask


def as_api_error(error: Exception) -> SupervaizeError:
    if isinstance(error, SupervaizeError):
        return error
    if isinstance(error, RequestDataTooBig):
        return BODY_TOO_LARGE
    if isinstance(error, SuspiciousOperation):
        return Invalid(str(error))
    if isinstance(error, APIException):
        refusal = SupervaizeError(str(error.detail), code=error.default_code)
        refusal.status = error.status_code
        return refusal
    if availability.is_outage(error):
        availability.reconnect_after(error)
        return Unavailable("The database is unavailable. Try again.")
    logger.error("A request failed.", exc_info=error)
    return SupervaizeError("The server failed. Its log has the details.")
