"""Reading an action's arguments for policies: the values at a path, as numbers and as money."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

from approvals.actions import paths
from approvals.actions.money import PLACES, Amount, Unit, as_number, total_of
from approvals.actions.tree import Node, Tree
from approvals.policies.doubts import Cause, Doubt
from supervaize.protocol.policies import Condition, Operator

# None stands for a value that is missing or null, or that a path could name in two ways.
Found = Sequence[Node | None]


class Arguments:
    """One request's arguments. Each path is looked up once, however many policies name it."""

    def __init__(self, tree: Tree) -> None:
        self._root = tree.root
        self._found: dict[tuple[str, bool], Found] = {}

    def at(self, path: str, *, needs_items: bool = False) -> Found:
        """Each value that a path names. With `needs_items`, an empty list is a missing value."""
        if (path, needs_items) not in self._found:
            self._found[path, needs_items] = _each(self._root, path, [None] if needs_items else [])
        return self._found[path, needs_items]

    def walk(self) -> Iterator[Node]:
        return self._root.walk()

    def is_currency(self, node: Node) -> bool:
        """Whether an argument holds a currency's code, by its name or by an amount's schema."""
        return node.path[-1] == "currency" or node.path in self._currency_paths

    @cached_property
    def _currency_paths(self) -> set[paths.Path]:
        return {place.path for node in self.walk() if (place := node.currency_argument)}


class RequiredCurrencies:
    """The conditions of one policy that hold an argument to a single value."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        self._codes = [
            (condition.argument.split("."), codes.pop())
            for condition in conditions
            if condition.operator in (Operator.IS, Operator.IN)
            and len(codes := {value.strip().upper() for value in condition.wanted}) == 1
        ]

    def of(self, place: Node) -> Collection[str]:
        """The codes that the policy requires of the argument that holds an amount's currency."""
        return {
            code
            for pattern, code in self._codes
            if len(pattern) == len(place.path) and paths.overlaps(tuple(pattern), place.path)
        }


def amount_in(node: Node | None, required: RequiredCurrencies, *, as_money: bool) -> Amount | Doubt:
    """An argument in a known currency, or as the number sent, unless its currency could vary."""
    if node is None:
        return Doubt(Cause.MISSING)
    if (number := number_of(node.value)) is None:
        return Doubt(Cause.WRONG_TYPE)
    if not as_money:
        return Doubt(Cause.BARE_NUMBER) if may_vary(node, required) else Amount(number)
    if (unit := node.unit) is None:
        return Doubt(Cause.NOT_MONEY)
    if unit.currency not in PLACES:
        return Doubt(Cause.UNKNOWN_CURRENCY)
    if not unit.is_known:
        return Doubt(Cause.UNKNOWN_UNIT, currency=unit.currency)
    amount = unit.amount(number)
    return amount if amount.is_payable else Doubt(Cause.TOO_MANY_PLACES, currency=unit.currency)


def may_vary(node: Node, required: RequiredCurrencies) -> bool:
    """Whether an argument is money whose currency neither its schema nor the policy fixes."""
    if node.unit is None:
        return False
    currency, place = node.unit.currency.upper(), node.currency_argument
    if currency and place:
        is_fixed = len(place.declared.get("enum", ())) == 1 and not place.is_in_a_union
        return not is_fixed and required.of(place) != {currency}
    return not currency or (node.is_in_a_union and len(node.tree.schema.money_marks) > 1)


def sum_of(found: Found, read: Sequence[Amount | Doubt]) -> Amount | Doubt:
    """The total of what was read from these values, if they are all counted alike."""
    amounts = [one for one in read if isinstance(one, Amount)]
    if len(amounts) < len(read):
        return gravest([one for one in read if isinstance(one, Doubt)])
    currencies = {amount.currency for amount in amounts}
    if len(currencies) > 1 or (currencies == {""} and len(units_of(found)) > 1):
        return Doubt(Cause.MIXED_CURRENCIES)
    return Amount(total_of(amount.number for amount in amounts), next(iter(currencies), ""))


def units_of(found: Found) -> set[tuple[str, int]]:
    """The currencies and scales of these values. What is not money has neither."""
    units = (node.unit or Unit("") for node in found if node)
    return {(unit.currency.upper()[:20], unit.scale) for unit in units}


def gravest(doubts: Sequence[Doubt]) -> Doubt:
    """The doubt that speaks for several. It is about the unit only if they all are."""
    return min(doubts, key=lambda doubt: doubt.is_about_unit)


def number_of(value: Any) -> Decimal | None:
    return as_number(value.strip() if isinstance(value, str) else value)


def present(node: Node) -> Node | None:
    return node if node.is_present and node.value is not None else None


def _one(node: Node | None, path: str) -> Node | None:
    first, _, rest = path.partition(".")
    if node and isinstance(node.value, list) and first.isdecimal():
        item = present(node.child(int(first)))
        return _one(item, rest) if rest else item
    if not (node and isinstance(node.value, dict)):
        return None
    nested = _one(node.child(first), rest) if rest else None
    if path not in node.value:
        return nested
    # A key with a dot in it must not hide a nested value.
    return None if nested else present(node.child(path))


def _each(node: Node, path: str, if_empty: Found) -> Found:
    found, parts = _one(node, path), path.split(".")
    if paths.EACH not in parts:
        return [found]
    at = parts.index(paths.EACH)
    rows = _one(node, ".".join(parts[:at])) if at else node
    # A key that is spelt like the path must not hide the list.
    if found or not (rows and isinstance(rows.value, list)):
        return [None]
    rest = ".".join(parts[at + 1 :])
    if not (rows.children and rest):
        return [*map(present, rows.children)] or if_empty
    return [one for row in rows.children for one in _each(row, rest, if_empty)]
