"""Long polls. Under `serve` a waiter is parked, and holds no thread and no connection."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from pydantic import Field

from supervaize.protocol import limits
from supervaize.protocol.base import Message

# The server sets this key of the WSGI environment to None, and finds a Parking there afterwards.
PARKING_KEY = "supervaize.parking"
_POLL_SECONDS = 0.1


class Wait(Message):
    wait: float = Field(0, ge=0, allow_inf_nan=False, description="Seconds; 60 at most are used.")

    @property
    def seconds(self) -> float:
        return min(self.wait, limits.WAIT_SECONDS)


@dataclass(frozen=True)
class NotYet:
    """The answer to give if the wait ends, and what could change it."""

    answer: Any
    topic: str
    recheck_at: datetime | None = None


@dataclass(frozen=True)
class Parking:
    topic: str
    wait: float
    recheck_in: float


def wait_for(request: HttpRequest, seconds: float, check: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + seconds
    while isinstance(found := check(), NotYet):
        if PARKING_KEY in request.META:
            at = found.recheck_at
            soon = (at - timezone.now()).total_seconds() if at else seconds
            request.META[PARKING_KEY] = Parking(found.topic, seconds, max(soon, 0.01))
            return found.answer
        if time.monotonic() >= deadline:
            return found.answer
        time.sleep(_POLL_SECONDS)
    return found
