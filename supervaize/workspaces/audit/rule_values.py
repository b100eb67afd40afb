"""The values in a policy's conditions that may name a customer. Needs no Django."""

from collections.abc import Container, Iterator
from copy import deepcopy
from typing import Any

from supervaize.protocol.policies import ORDERING, Over

ERASED = "(erased)"
# A condition's position in a rule, and a value's position in that condition.
Position = tuple[int, int]


def listed_in(rule: dict[str, Any] | None) -> Iterator[tuple[Position, str]]:
    """Each value that a rule compares with, other than its thresholds and totals."""
    for at, condition in enumerate((rule or {}).get("conditions", ())):
        is_total = condition.get("over") in (Over.SUM, Over.COUNT)
        if not (condition["operator"] in ORDERING or is_total or condition.get("amounts")):
            values = condition.get("values") or [condition["value"]]
            yield from (((at, place), value) for place, value in enumerate(values))


def erased(rule: Any, only: Container[Position] | None = None) -> Any:
    """A rule without the values that it lists, or without those at some positions."""
    left = deepcopy(rule)
    for (at, place), _ in listed_in(rule):
        if only is None or (at, place) in only:
            condition = left["conditions"][at]
            if condition.get("values"):
                condition["values"][place] = ERASED
            else:
                condition["value"] = ERASED
    return left
