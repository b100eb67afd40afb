"""When, and how often, work is tried again."""

from datetime import timedelta
from enum import StrEnum

_LONGEST_GAP = 3600
_LONGEST_RETRY_AFTER = 24 * 3600
_INTERRUPTED_RETRIES = 7
# Twelve doublings and 28 hourly tries: over 29 hours in all.
_UNREACHABLE_RETRIES = 40


class Setback(StrEnum):
    RAISED = "raised"
    INTERRUPTED = "interrupted"
    UNREACHABLE = "unreachable"


class Undelivered(Exception):
    """The other side did not take a message. `permanent` means that trying again cannot help."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.permanent = permanent
        self.retry_after = retry_after


def delay(
    setback: Setback, count: int, *, declared_retries: int = 0, retry_after: float = 0
) -> timedelta | None:
    """The wait after the `count`th setback of one kind; None when it is time to give up."""
    allowed = {
        Setback.RAISED: declared_retries,
        Setback.INTERRUPTED: _INTERRUPTED_RETRIES,
        Setback.UNREACHABLE: _UNREACHABLE_RETRIES,
    }
    if count > allowed[setback]:
        return None
    if setback == Setback.INTERRUPTED and count == 1:
        # The lease's running out was wait enough.
        return timedelta()
    gap = min(2 ** min(count - 1, 20), _LONGEST_GAP)
    return timedelta(seconds=max(gap, min(retry_after, _LONGEST_RETRY_AFTER)))
