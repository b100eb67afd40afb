"""Where the values that a policy lists, which may be customers, are written. Needs no Django."""

from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from supervaize.protocol.policies import ORDERING, Over

ERASED = "(erased)"
NOTES = "policy_notes"
# The keys and positions that lead to one text in some JSON.
Path = Sequence[str | int]


def in_rule(rule: dict[str, Any] | None, *start: str) -> Iterator[Path]:
    """Each value that a rule compares with, other than its thresholds and totals."""
    for at, condition in enumerate((rule or {}).get("conditions", ())):
        is_total = condition.get("over") in (Over.SUM, Over.COUNT)
        if condition.get("operator") in ORDERING or is_total:
            continue
        if condition.get("value") is not None:
            yield (*start, "conditions", at, "value")
        for place in range(len(condition.get("values") or ())):
            yield (*start, "conditions", at, "values", place)


def in_change(details: dict[str, Any]) -> Iterator[Path]:
    """Those of both rules in an event that saved or deleted a policy."""
    for side in ("before", "after"):
        yield from in_rule(details.get(side), side)


def in_notes(record: dict[str, Any]) -> Iterator[Path]:
    """The notes of 0.2.0 on a request, which quote the condition that it missed."""
    for at, note in enumerate(record.get(NOTES) or ()):
        if "revision" not in note:
            yield (NOTES, at, "reason")


def text_at(value: Any, path: Path) -> Any:
    return reduce(getitem, path, value)


def erased(value: Any, paths: Iterable[Path]) -> Any:
    """A copy of some JSON, without the texts at these paths."""
    left = deepcopy(value)
    for *parent, last in paths:
        text_at(left, parent)[last] = ERASED
    return left
