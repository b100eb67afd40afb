"""Which policies apply to a request. Values are compared, never evaluated."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from approvals.models import ApprovalRequest, Policy
from supervaize.protocol import exact_json
from supervaize.protocol.policies import Condition, Effect, Operator
from supervaize.protocol.values import PLAIN_NUMBER

# "007" and "1e3" may be account numbers, so for equality they are text.
ORDINARY_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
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


def matches(request: ApprovalRequest, policies: Iterable[Policy]) -> list[Match]:
    enabled = (policy for policy in policies if policy.rule.enabled)
    return [found for policy in enabled if (found := match(request, policy))]


def match(request: ApprovalRequest, policy: Policy) -> Match | None:
    rule = policy.rule
    if not request.is_approval or rule.agent not in (None, request.agent.slug):
        return None
    if rule.action and not _is_named(request.action_name, rule.action, rule.effect):
        return None
    if rule.conditions and not request.action_name:
        return None
    results = [(item.argument, _holds(item, request.arguments)) for item in rule.conditions]
    unevaluated = [argument for argument, result in results if result is None]
    if any(result is False for _, result in results):
        return None
    if unevaluated and rule.effect == Effect.APPROVE:
        return None
    return Match(policy, unevaluated)


def _is_named(action: str, wanted: str, effect: Effect) -> bool:
    """Another letter case neither earns an approval nor escapes a stricter policy."""
    if effect == Effect.APPROVE:
        return action == wanted
    return action.strip().casefold() == wanted.strip().casefold()


def _holds(condition: Condition, arguments: dict[str, Any]) -> bool | None:
    """None when the comparison cannot be evaluated."""
    value = _look_up(arguments, condition.argument)
    if condition.orders:
        number = _as_number(value, PLAIN_NUMBER)
        if number is None:
            return None
        return bool(_ORDERINGS[condition.operator](number, Decimal(condition.value)))
    equal = _equals(value, condition.value)
    return None if equal is None else equal == (condition.operator == Operator.IS)


def _equals(value: Any, wanted: str) -> bool | None:
    wanted = wanted.strip().casefold()
    if isinstance(value, bool):
        return {"true": value, "yes": value, "false": not value, "no": not value}.get(wanted)
    number = _as_number(value, ORDINARY_NUMBER)
    wanted_number = _as_number(wanted, ORDINARY_NUMBER)
    if number is not None and wanted_number is not None:
        return number == wanted_number
    return value.strip().casefold() == wanted if isinstance(value, str) else None


def _as_number(value: Any, spelling: re.Pattern[str]) -> Decimal | None:
    if exact_json.is_number(value) or (
        isinstance(value, str) and spelling.fullmatch(value.strip())
    ):
        return Decimal(str(value))
    return None


def _look_up(arguments: Any, path: str) -> Any:
    if not isinstance(arguments, dict):
        return None
    if path in arguments:
        return arguments[path]
    first, _, rest = path.partition(".")
    return _look_up(arguments.get(first), rest) if rest else None
