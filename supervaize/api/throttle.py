"""A rate limit for each key, counted in this process."""

import threading
import time

from django.conf import settings

from supervaize.protocol.errors import RateLimited
from supervaize.workspaces.keys import digest

_lock = threading.Lock()
_second = 0
_counts: dict[str, int] = {}


def count(token: str) -> None:
    global _second
    with _lock:
        if (now := int(time.time())) != _second:
            _second = now
            _counts.clear()
        key = digest(token)
        seen = _counts[key] = _counts.get(key, 0) + 1
    if seen > settings.SUPERVAIZE_RATE_LIMIT:
        raise RateLimited(f"A key may make {settings.SUPERVAIZE_RATE_LIMIT} requests a second.")
