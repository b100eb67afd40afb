"""The money in an action: one sum for each argument and currency. Nothing is added across those."""

from collections import defaultdict
from decimal import Decimal
from typing import Any, NamedTuple

from approvals.actions import paths
from approvals.actions.money import EXACT, PLACES, Amount
from approvals.actions.tree import Node, Tree
from supervaize.protocol.values import format_decimal


class Measure(NamedTuple):
    argument: str
    currency: str
    # If not, the sum is of the numbers as they were sent.
    is_unit_known: bool


def totals_in(tree: Tree) -> dict[Measure, Decimal]:
    sums: dict[Measure, Decimal] = defaultdict(Decimal)
    for node in tree.root.walk():
        if node.unit and node.amount is not None and not node.is_secret:
            measure = Measure(_place_of(node), node.unit.currency, node.unit.is_known)
            sums[measure] = EXACT.add(sums[measure], node.unit.amount(node.amount).number)
    return sums


def as_facts(tree: Tree) -> list[dict[str, Any]]:
    """The totals as records that outlast erasing. So a currency that is no code is left out."""
    return [
        {
            "argument": argument,
            "amount": format_decimal(number),
            "currency": currency if currency in PLACES else "",
            "is_unit_known": is_known,
        }
        for (argument, currency, is_known), number in totals_in(tree).items()
    ]


def in_words(number: Decimal, currency: str, *, is_unit_known: bool) -> str:
    if is_unit_known:
        return Amount(number, currency).grouped
    return f"{Amount(number).grouped} {currency} (as stored)".replace("  ", " ")


def _place_of(node: Node) -> str:
    """A value's path, with * for a row, and for a key that is data and not a name of the schema."""
    if node.parent is None:
        return ""
    is_named = node.path[-1] in node.parent.declared.get("properties", ())
    return ".".join(filter(None, [_place_of(node.parent), node.name if is_named else paths.EACH]))
