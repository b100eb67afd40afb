"""Logs as one JSON object a line, tied to their request."""

import json
import logging
import traceback
import uuid
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

REQUEST_ID_KEY = "supervaize.request_id"

current_request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def new_request_id() -> str:
    return uuid.uuid4().hex


def request_id_of(environ: dict[str, Any]) -> str:
    """The request's id, which stays the same through every check of a long poll."""
    given = environ.get("asgi.scope", {}).get(REQUEST_ID_KEY)
    return str(given or environ.setdefault(REQUEST_ID_KEY, new_request_id()))


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "request_id": current_request_id.get(),
            **getattr(record, "facts", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a payload or a secret, so it is left out.
            line["error"] = record.exc_info[0].__name__
            line["traceback"] = "".join(traceback.format_tb(record.exc_info[2]))
        return json.dumps({key: value for key, value in line.items() if value is not None})
