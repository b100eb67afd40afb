"""Which policies apply to a request. Values are compared, never evaluated."""

import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from approvals.actions import paths
from approvals.models import ApprovalRequest, Policy
from supervaize.protocol import exact_json
from supervaize.protocol.policies import Condition, Effect, Operator
from supervaize.protocol.values import ORDINARY_NUMBER, PLAIN_NUMBER

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_ORDERINGS = {
    Operator.BELOW: operator.lt,
    Operator.AT_MOST: operator.le,
    Operator.ABOVE: operator.gt,
    Operator.AT_LEAST: operator.ge,
}


@dataclass(frozen=True)
class Match:
    policy: Policy
    unevaluated: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.policy.name,
            "effect": self.policy.rule.effect.value,
            "revision": self.policy.revision,
            "unevaluated": self.unevaluated,
        }


def matches(
    request: ApprovalRequest, policies: Iterable[Policy], possible_agents: Sequence[str] = ()
) -> list[Match]:
    """The enabled policies that match a request.

    `possible_agents` are those that may have asked, when it is not known which one did.
    """
    enabled = (policy for policy in policies if policy.rule.enabled)
    return [found for policy in enabled if (found := match(request, policy, possible_agents))]


def match(
    request: ApprovalRequest, policy: Policy, possible_agents: Sequence[str] = ()
) -> Match | None:
    rule = policy.rule
    agents: Sequence[str] = [request.agent.slug]
    if possible_agents and rule.effect != Effect.REJECT:
        agents = possible_agents if rule.effect == Effect.REVIEW else ()
    if not request.is_approval or rule.agent not in (None, *agents):
        return None
    if rule.action and not _is_named(request.action_name, rule.action, rule.effect):
        return None
    results = [(item.argument, _holds(item, request.arguments)) for item in rule.conditions]
    unevaluated = [argument for argument, result in results if result is None]
    if any(result is False for _, result in results):
        return None
    if unevaluated and rule.effect == Effect.APPROVE:
        return None
    return Match(policy, unevaluated)


def _is_named(action: str, wanted: str, effect: Effect) -> bool:
    """Whether a policy names this action.

    Another letter case neither earns an approval nor escapes a stricter policy.
    """
    if effect == Effect.APPROVE:
        return action == wanted
    return action.strip().casefold() == wanted.strip().casefold()


def _holds(condition: Condition, arguments: dict[str, Any]) -> bool | None:
    """Whether the condition holds; None when it cannot be evaluated."""
    value = paths.look_up(arguments, condition.argument)
    if condition.orders:
        number = _as_number(value, PLAIN_NUMBER)
        if number is None:
            return None
        return bool(_ORDERINGS[condition.operator](number, Decimal(condition.value)))
    equal = _equals(value, condition.value)
    return None if equal is None else equal == (condition.operator == Operator.IS)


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
