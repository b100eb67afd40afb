"""When, and how often, work is tried again."""

from datetime import timedelta
from enum import StrEnum

_LONGEST_GAP = 3600
_LONGEST_RESENDING_GAP = 60
_LONGEST_RETRY_AFTER = 24 * 3600
_INTERRUPTED_RETRIES = 7
# Twelve doublings and 28 hourly tries: over 29 hours in all.
_UNREACHABLE_RETRIES = 40


class FailureKind(StrEnum):
    RAISED = "raised"
    INTERRUPTED = "interrupted"
    UNREACHABLE = "unreachable"


class Undelivered(Exception):
    """The other side did not take a message. `permanent` means that trying again cannot help."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.permanent = permanent
        self.retry_after = retry_after


def before_resending(attempts: int, retry_after: float = 0) -> timedelta:
    """The wait before an action's next try. It stays short, since an agent waits for it."""
    gap = min(2 ** min(attempts - 1, 20), _LONGEST_RESENDING_GAP)
    return timedelta(seconds=max(gap, min(retry_after, _LONGEST_RETRY_AFTER)))


def delay(
    kind: FailureKind, count: int, *, declared_retries: int = 0, retry_after: float = 0
) -> timedelta | None:
    """The wait after the `count`th failure of one kind; None when it is time to give up."""
    allowed = {
        FailureKind.RAISED: declared_retries,
        FailureKind.INTERRUPTED: _INTERRUPTED_RETRIES,
        FailureKind.UNREACHABLE: _UNREACHABLE_RETRIES,
    }
    if count > allowed[kind]:
        return None
    if kind == FailureKind.INTERRUPTED and count == 1:
        # The lease's running out was wait enough.
        return timedelta()
    gap = min(2 ** min(count - 1, 20), _LONGEST_GAP)
    return timedelta(seconds=max(gap, min(retry_after, _LONGEST_RETRY_AFTER)))
