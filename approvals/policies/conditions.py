"""Checking an action's arguments against a policy's conditions. Nothing is evaluated as code."""

import operator
from dataclasses import replace
from decimal import Decimal
from functools import cached_property
from typing import Any

from approvals.actions import paths
from approvals.actions.money import Amount
from approvals.actions.tree import Node
from approvals.policies import arguments as reading
from approvals.policies import texts
from approvals.policies.arguments import Arguments, Found, RequiredCurrencies
from approvals.policies.doubts import Cause, Doubt, Outcome
from supervaize.protocol.policies import ON_TEXT, Condition, Effect, Operator, Over, PolicyRule
from supervaize.protocol.values import ORDINARY_NUMBER

_ON_NUMBERS = {
    Operator.BELOW: operator.lt,
    Operator.AT_MOST: operator.le,
    Operator.ABOVE: operator.gt,
    Operator.AT_LEAST: operator.ge,
    Operator.IS: operator.eq,
    Operator.IS_NOT: operator.ne,
}
_UPPER_BOUNDS = (Operator.BELOW, Operator.AT_MOST)
_LOWER_BOUNDS = (Operator.ABOVE, Operator.AT_LEAST)
_INCLUDING = (Operator.IS, Operator.IN)


class Check:
    """One condition, read as its policy's effect demands: a doubt falls on the safe side."""

    def __init__(self, condition: Condition, rule: PolicyRule) -> None:
        self.condition, self._rule = condition, rule
        self._approving = rule.effect == Effect.APPROVE
        # What it compares where the argument is a list.
        self.over = condition.over or (Over.ALL if self._approving else Over.ANY)
        self.is_on_list = bool(condition.over) or paths.EACH in condition.argument.split(".")
        self.is_threshold = condition.operator in (*_UPPER_BOUNDS, *_LOWER_BOUNDS)

    def outcome(self, arguments: Arguments) -> Outcome:
        found = self._values_in(arguments)
        if self.over == Over.COUNT:
            result = Doubt(Cause.MISSING) if None in found else self.admits(Decimal(len(found)))
        elif self.over == Over.SUM:
            result = self._of_sum(found)
        else:
            result = self._of_items([self._of_one(node, arguments) for node in found])
        if result is True and self.refuses_negatives and any(map(_is_negative, found)):
            result = Doubt(Cause.NEGATIVE)
        if isinstance(result, Doubt):
            return replace(result, argument=self.condition.argument)
        return result

    def admits(self, value: Any, currency: str = "") -> Outcome:
        """Whether one value meets the condition, word for word."""
        condition = self.condition
        if condition.operator in ON_TEXT:
            return self._text.find_in(value)
        if not self.thresholds:
            listed, is_wanted = self._values.include(value), condition.operator in _INCLUDING
            return listed if isinstance(listed, Doubt) else listed == is_wanted
        if (number := reading.number_of(value)) is None:
            return Doubt(Cause.WRONG_TYPE)
        if currency not in self.thresholds:
            return Doubt(Cause.UNLISTED_CURRENCY, currency=currency)
        return bool(_ON_NUMBERS[condition.operator](number, self.thresholds[currency]))

    @cached_property
    def thresholds(self) -> dict[str, Decimal]:
        """The condition's number in each currency. A bare number is under the empty code."""
        condition = self.condition
        stated = condition.amounts or ({"": condition.wanted[0]} if condition.orders else {})
        return {currency: Decimal(number) for currency, number in stated.items()}

    @cached_property
    def refuses_negatives(self) -> bool:
        """Whether this is an approve policy's upper bound, and the policy has no lower one."""
        own = self.condition
        is_upper_bound = own.operator in _UPPER_BOUNDS and self.over != Over.COUNT
        return (self._approving and is_upper_bound) and not any(
            other.argument == own.argument
            and other.operator in (*_LOWER_BOUNDS, *_INCLUDING)
            and other.over in (None, Over.ALL)
            for other in self._rule.conditions
        )

    @property
    def ignores_sign(self) -> bool:
        """Whether this condition holds back "at least N", and so also -N or less."""
        is_lower_bound = self.condition.operator in _LOWER_BOUNDS and self.over != Over.COUNT
        return is_lower_bound and not self._approving

    def _values_in(self, arguments: Arguments) -> Found:
        path = self.condition.argument
        found = arguments.at(path, needs_items=self._approving)
        if self.condition.over and paths.EACH not in path.split("."):
            if found[0] and isinstance(found[0].value, list):
                return arguments.at(f"{path}.{paths.EACH}", needs_items=self._approving)
            return [None] if self.over == Over.COUNT else found
        return found

    def _of_one(self, node: Node | None, arguments: Arguments) -> Outcome:
        if self.thresholds:
            return self._of_amount(self._read(node))
        if node is None:
            return Doubt(Cause.MISSING)
        if reading.may_vary(node, self._required):
            return Doubt(Cause.BARE_NUMBER)
        result = self.admits(_meant_by(node))
        if result == Doubt(Cause.SPELLING) and arguments.is_currency(node) and node.value.isascii():
            return self.in_capitals.admits(node.value.strip().upper())
        return result

    def _of_sum(self, found: Found) -> Outcome:
        if not found:
            # Nothing is zero in every currency.
            zeros = [Amount(Decimal(0), currency) for currency in self.thresholds or [""]]
            results = set(map(self._of_amount, zeros))
            return results.pop() if len(results) == 1 else Doubt(Cause.UNKNOWN_CURRENCY)
        return self._of_amount(reading.sum_of(found, [*map(self._read, found)]))

    def _of_amount(self, amount: Amount | Doubt) -> Outcome:
        if isinstance(amount, Doubt):
            is_listed = not amount.currency or amount.currency in self.thresholds
            return amount if is_listed else replace(amount, cause=Cause.UNLISTED_CURRENCY)
        result = self.admits(amount.number, amount.currency)
        if result is False and self.ignores_sign and self.thresholds[amount.currency] >= 0:
            return self.admits(amount.number.copy_abs(), amount.currency) and Doubt(Cause.NEGATIVE)
        return result

    def _of_items(self, results: list[Outcome]) -> Outcome:
        doubts = [result for result in results if isinstance(result, Doubt)]
        if self.over == Over.ANY and True in results and not (doubts and self._approving):
            return True
        if self.over == Over.ALL and False in results and all(one.is_checked for one in doubts):
            return False
        return reading.gravest(doubts) if doubts else self.over == Over.ALL

    def _read(self, node: Node | None) -> Amount | Doubt:
        return reading.amount_in(node, self._required, as_money=bool(self.condition.amounts))

    @cached_property
    def _values(self) -> texts.Values:
        return texts.Values(self.condition.wanted)

    @cached_property
    def _text(self) -> texts.Text:
        return texts.Text(self.condition.operator, self.condition.wanted[0])

    @cached_property
    def _required(self) -> RequiredCurrencies:
        return RequiredCurrencies(self._rule.conditions)

    @cached_property
    def in_capitals(self) -> "Check":
        """This check with its values in capitals, for comparing the codes of currencies."""
        capitals = [value.upper() for value in self.condition.wanted]
        return Check(self.condition.model_copy(update={"values": capitals}), self._rule)


def checks_of(rule: PolicyRule) -> list[Check]:
    return [Check(condition, rule) for condition in rule.conditions]


def _meant_by(node: Node) -> Any:
    """An argument's value. A text is read as a number only where its schema says that it is one."""
    is_decimal = node.unit is not None or node.declared.get("format") == "decimal"
    is_numeral = isinstance(node.value, str) and ORDINARY_NUMBER.fullmatch(node.value)
    return texts.Numeral(node.value) if is_decimal and is_numeral else node.value


def _is_negative(node: Node | None) -> bool:
    number = reading.number_of(node.value) if node else None
    return number is not None and number < 0
