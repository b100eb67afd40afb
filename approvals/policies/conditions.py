"""Comparing an action's arguments with a policy's conditions. Nothing is ever evaluated as code."""

import operator
import re
from collections.abc import Sequence
from decimal import Context, Decimal
from functools import reduce
from typing import Any

from approvals.actions import paths
from supervaize.protocol import exact_json, limits
from supervaize.protocol.policies import ON_TEXT, Condition, Operator, Over
from supervaize.protocol.values import ORDINARY_NUMBER, PLAIN_NUMBER, is_of_usual_size

# Wide enough that no sum of numbers of a usual size is rounded.
EXACT = Context(prec=4 * limits.NUMBER_DIGITS)
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


_ORDERINGS = {
    Operator.BELOW: operator.lt,
    Operator.AT_MOST: operator.le,
    Operator.ABOVE: operator.gt,
    Operator.AT_LEAST: operator.ge,
}
_UPPER_BOUNDS = (Operator.BELOW, Operator.AT_MOST)
_LOWER_BOUNDS = (Operator.ABOVE, Operator.AT_LEAST, Operator.IS, Operator.IN)


def holds(condition: Condition, arguments: Any, *, approving: bool) -> bool | None:
    """Whether the condition holds; None when it cannot be evaluated."""
    values = _values(condition, arguments, approving)
    if condition.over == Over.COUNT:
        values = [None if None in values else len(values)]
    elif condition.over == Over.SUM:
        numbers = amounts_in(values)
        values = [None if numbers is None else total_of(numbers)]
    results = [_compare(condition, value) for value in values]
    if None in results:
        return None
    return all(results) if needs_every_item(condition.over, approving=approving) else any(results)


def needs_every_item(over: str | None, *, approving: bool) -> bool:
    """Whether a condition must hold for all of a list's items, rather than for one."""
    return over == Over.ALL if over else approving


def negative_argument(conditions: Sequence[Condition], arguments: Any) -> str | None:
    """An argument that is negative, and that the conditions bound only from above."""
    bounded = {
        item.argument
        for item in conditions
        if item.operator in _LOWER_BOUNDS and item.over in (None, Over.ALL)
    }
    for item in conditions:
        if (
            item.operator in _UPPER_BOUNDS
            and item.over != Over.COUNT
            and item.argument not in bounded
        ):
            numbers = (_as_number(value, PLAIN_NUMBER) for value in _values(item, arguments, True))
            if any(number is not None and number < 0 for number in numbers):
                return item.argument
    return None


def amounts_in(values: Sequence[Any]) -> list[Decimal] | None:
    """The values as numbers that can be added exactly; None unless all are."""
    numbers = [_as_number(value, PLAIN_NUMBER) for value in values]
    usual = [number for number in numbers if number is not None and is_of_usual_size(number)]
    return usual if len(usual) == len(numbers) else None


def total_of(numbers: Sequence[Decimal]) -> Decimal:
    return reduce(EXACT.add, numbers, Decimal(0))


def _values(condition: Condition, arguments: Any, approving: bool) -> list[Any]:
    if_empty = [None] if approving else []
    values = paths.look_up_each(arguments, condition.argument, if_empty=if_empty)
    if condition.over and paths.EACH not in condition.argument.split("."):
        # The path names the list itself.
        if isinstance(values[0], list):
            return values[0] or if_empty
        return [None] if condition.over == Over.COUNT else values
    return values


def _compare(condition: Condition, value: Any) -> bool | None:
    wanted = condition.wanted
    if condition.orders:
        number = _as_number(value, PLAIN_NUMBER)
        return (
            None
            if number is None
            else bool(_ORDERINGS[condition.operator](number, Decimal(wanted[0])))
        )
    if condition.operator in ON_TEXT:
        return _has_affix(value, wanted[0], at_start=condition.operator == Operator.STARTS_WITH)
    equal = {_equals(value, one) for one in wanted}
    if True not in equal and None in equal:
        return None
    return (True in equal) == (condition.operator in (Operator.IS, Operator.IN))


def _has_affix(value: Any, affix: str, *, at_start: bool) -> bool | None:
    if not isinstance(value, str):
        return None
    has = str.startswith if at_start else str.endswith
    if has(value, affix):
        return True
    # As with equality, another letter case or spacing neither matches nor escapes.
    loose_value, loose_affix = ("".join(text.casefold().split()) for text in (value, affix))
    return None if has(loose_value, loose_affix) else False


def _equals(value: Any, wanted: str) -> bool | None:
    wanted = wanted.strip()
    if isinstance(value, bool):
        truth = _TRUTHS.get(wanted.casefold())
        return None if truth is None else value == truth
    number = _as_number(value, ORDINARY_NUMBER)
    wanted_number = _as_number(wanted, ORDINARY_NUMBER)
    if number is not None and wanted_number is not None:
        return number == wanted_number
    if not isinstance(value, str):
        return None
    if value == wanted:
        return True
    return None if _meanings(value) & _meanings(wanted) else False


def _meanings(text: str) -> set[object]:
    """The values that a text might stand for.

    Whether "EUR" is "eur" is for the agent's bank to say.
    """
    text = text.strip().casefold()
    ungrouped = re.sub(r"[\s']", "", text)
    meanings: set[object] = {ungrouped, _TRUTHS.get(text, ungrouped)}
    for reading in (ungrouped.replace(",", ""), ungrouped.replace(".", "").replace(",", ".")):
        if PLAIN_NUMBER.fullmatch(reading):
            meanings.add(Decimal(reading))
    return meanings


def _as_number(value: Any, pattern: re.Pattern[str]) -> Decimal | None:
    if exact_json.is_number(value) or (isinstance(value, str) and pattern.fullmatch(value.strip())):
        return Decimal(str(value))
    return None
