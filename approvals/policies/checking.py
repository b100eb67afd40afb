"""Reading a rule that is about to be saved, and refusing one that could never match.

The form, the API and the command all come through here. Stored rules do not, so they always load.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions.money import EXACT, PLACES, Amount
from approvals.forms import parsing
from approvals.policies import wording
from approvals.policies.arguments import number_of
from approvals.policies.conditions import Check, checks_of
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import (
    ON_TEXT,
    Budget,
    Condition,
    Effect,
    Operator,
    Over,
    PolicyRule,
)
from supervaize.protocol.values import is_of_usual_size

# A path as JSONPath or a program would write it, or with a part left out.
_MISWRITTEN = re.compile(r"^[$*]\.|^\*$|^\.|\.\.|\.$|\[\*\]|\[\d*\]\.")
_NO_CODE = gettext_lazy("This is no ISO 4217 code of a currency, such as EUR.")
_WHOLE = {Over.SUM: "sum", Over.COUNT: "count"}
_EXCLUDING = (Operator.IS_NOT, Operator.NOT_IN)
# A fault's place in the rule, and its cause.
_Fault = tuple[str, str]


def checked(rule: PolicyRule) -> PolicyRule:
    """The rule as it will be stored. One that is switched off need not be able to match."""
    rule = _tidied(rule)
    if rule.enabled and (faults := faults_of(rule)):
        raise Invalid.of({place: [cause] for place, cause in faults})
    return rule


def faults_of(rule: PolicyRule) -> list[_Fault]:
    """What keeps a rule from ever matching as its author meant."""
    return [*_unreadable_parts(rule)] or [*_contradictions(rule)]


def _tidied(rule: PolicyRule) -> PolicyRule:
    """The rule with no spaces around its names, and with `action` read as the form's field is."""
    said = rule.as_json(omit=("action", "actions"))
    typed = rule.action.split(",") if rule.action else rule.action_names
    if not all(names := [name.strip() for name in typed]):
        raise Invalid.at("action", _("An action's name cannot be blank."))
    if rule.action and len(names) == 1 and "*" not in rule.action:
        said["action"] = names[0]
    elif names:
        said["actions"] = names
    for part in (*said["conditions"], said.get("budget", {})):
        part |= {key: part[key].strip() for key in ("argument", "per") if key in part}
    return PolicyRule.read(said)


def _unreadable_parts(rule: PolicyRule) -> Iterator[_Fault]:
    if rule.action and "*" in rule.action:
        yield "action", _("This name has a *, which stands for any text only in `actions`.")
    for number, condition in enumerate(rule.conditions):
        yield from _miswritten(f"conditions.{number}.argument", condition.argument)
        yield from _unpayable(f"conditions.{number}.amounts", condition.amounts or {})
        codes = required_codes(condition)
        if codes and currencies_of(rule) and codes.isdisjoint(PLACES):
            yield f"conditions.{number}", str(_NO_CODE)
    if budget := rule.budget:
        yield from _miswritten("budget.argument", budget.argument or "")
        yield from _miswritten("budget.per", budget.per or "")
        yield from _unpayable("budget.amounts", budget.amounts or {})


def currencies_of(rule: PolicyRule) -> set[str]:
    """The currencies in which a rule states a threshold or a budget."""
    parts: list[Condition | Budget | None] = [*rule.conditions, rule.budget]
    return {code for part in parts if part for code in part.amounts or ()}


def required_codes(condition: Condition) -> set[str]:
    """The codes that a condition allows, if it lists them for an argument called `currency`."""
    is_listing = _is_on_currency(condition) and condition.operator in (Operator.IS, Operator.IN)
    return {value.strip().upper() for value in condition.wanted} if is_listing else set()


def _is_on_currency(condition: Condition) -> bool:
    return condition.argument.rpartition(".")[2] == "currency" and not condition.amounts


def _miswritten(place: str, path: str) -> Iterator[_Fault]:
    if _MISWRITTEN.search(path):
        yield (
            place,
            _("Write a path with dots, such as payee.iban, lines.0.price or lines.*.price."),
        )


def _unpayable(place: str, amounts: Mapping[str, str]) -> Iterator[_Fault]:
    for currency, text in amounts.items():
        try:
            _read_amount(currency, text)
        except ValidationError as error:
            yield f"{place}.{currency}", error.messages[0]


def _read_amount(currency: str, text: str) -> None:
    if currency not in PLACES:
        raise ValidationError(_NO_CODE)
    number = parsing.read_typed_number(text, places=PLACES[currency])
    if not (is_of_usual_size(number) and Amount(number, currency).is_payable):
        said = {"currency": currency, "places": PLACES[currency]}
        raise ValidationError(_("An amount in %(currency)s has %(places)d decimal places.") % said)


def _contradictions(rule: PolicyRule) -> Iterator[_Fault]:
    checks = checks_of(rule)
    on_one_value = defaultdict(list)
    for number, check in enumerate(checks):
        condition = check.condition
        # Each condition on any item of a list may be met by another item.
        subject = number if check.is_on_list and check.over == Over.ANY else _WHOLE.get(check.over)
        on_one_value[condition.argument, subject, bool(condition.amounts)].append(check)
    for together in on_one_value.values():
        currencies = set.intersection(*({*(one.thresholds or [""])} for one in together))
        if not any(_can_be_met(together, currency, rule.effect) for currency in currencies):
            yield f"conditions.{checks.index(together[-1])}", _why_not(together, currencies)
        elif rule.budget and rule.budget.argument == together[0].condition.argument:
            yield from _beyond_budget(rule, rule.budget, together, currencies)
    if rule.budget and _approves_nothing(rule.budget):
        yield "budget", _("A budget this small approves nothing. Switch the policy off instead.")


def _approves_nothing(budget: Budget) -> bool:
    most = max(budget.limits.values())
    return most <= 0 if budget.argument else most < 1


def _beyond_budget(
    rule: PolicyRule, budget: Budget, checks: list[Check], currencies: set[str]
) -> Iterator[_Fault]:
    """The fault, if no amount meets these conditions on what the budget adds up, and fits it."""
    if checks[0].over == Over.COUNT or ("" in currencies) == bool(budget.amounts):
        return
    stated = {"amounts": budget.amounts} if budget.amounts else {"value": budget.limit}
    cap = Check(Condition.read({"argument": budget.argument, "operator": "lte", **stated}), rule)
    if not (shared := currencies & budget.limits.keys()):
        yield "budget", _("The budget has none of the currencies that the policy approves.")
    elif not any(_can_be_met([*checks, cap], currency, rule.effect) for currency in shared):
        yield "budget", _("The budget is less than any amount that the policy approves.")


def _why_not(checks: Sequence[Check], currencies: set[str]) -> str:
    conditions = _(" and ").join(map(wording.condition_in_words, checks))
    said = _("This can never match, since no request is known to be one where %s.") % conditions
    if not currencies:
        return f"{said} {_('Put all of the currencies in one condition.')}"
    if any(one.refuses_negatives and min(one.thresholds.values()) <= 0 for one in checks):
        return f"{said} {_('To approve negative numbers, give each one a lower bound too.')}"
    return said


def _can_be_met(checks: Sequence[Check], currency: str, effect: Effect) -> bool:
    """Whether some value meets all of these, found by trying the likeliest on the checks."""
    if _is_on_currency(checks[0].condition):
        checks = [check.in_capitals for check in checks]
    values = _listed(checks, currency)
    if values is None:
        # Of endlessly many values, excluding some leaves others.
        checks = [check for check in checks if check.condition.operator not in _EXCLUDING]
        kinds = {check.condition.operator in ON_TEXT for check in checks}
        if len(kinds) != 1:
            return True
        values = _texts_for(checks) if kinds.pop() else _numbers_for(checks, currency)
    if checks[0].over == Over.COUNT:
        numbers = (number_of(value) for value in values)
        values = [
            one for one in numbers if one is not None and one >= 0 and one == one.to_integral()
        ]
    outcomes = ([check.admits(value, currency) for check in checks] for value in values)
    if effect == Effect.APPROVE:
        return any(all(one is True for one in results) for results in outcomes)
    return any(False not in results for results in outcomes)


def _listed(checks: Sequence[Check], currency: str) -> Sequence[object] | None:
    """The only values that could meet these, if one of them says which it must be."""
    for check in checks:
        if check.condition.operator in (Operator.IS, Operator.IN):
            wanted = [value.strip() for value in check.condition.wanted]
            return wanted or [check.thresholds[currency]]
    return None


def _numbers_for(checks: Sequence[Check], currency: str) -> list[Decimal]:
    bounds = sorted({Decimal(0), *(check.thresholds[currency] for check in checks)})
    near = [EXACT.add(bound, step) for bound in bounds for step in (-1, 0, 1)]
    if checks[0].over == Over.COUNT:
        return [number.to_integral_value() for number in near if number >= 0]
    between = [EXACT.divide(EXACT.add(*pair), 2) for pair in pairwise(bounds)]
    has_floor = any(check.refuses_negatives for check in checks)
    return [number for number in (*near, *between) if number >= 0 or not has_floor]


def _texts_for(checks: Sequence[Check]) -> list[str]:
    wanted: dict[Operator, list[str]] = defaultdict(list)
    for check in checks:
        wanted[check.condition.operator] += check.condition.wanted
    folders = [f"{folder.strip()}/" for folder in wanted[Operator.WITHIN]]
    end = max(wanted[Operator.ENDS_WITH], key=len, default="")
    starts = [*wanted[Operator.STARTS_WITH], *folders] or [""]
    return ["x".join([start, *wanted[Operator.CONTAINS], end]) for start in starts]
