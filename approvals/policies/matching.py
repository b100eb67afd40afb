"""Which policies apply to a request."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter
from typing import Any

from django.utils.translation import gettext as _

from approvals.models import ApprovalRequest, Policy
from approvals.policies import conditions, wording
from supervaize.protocol.policies import Effect, PolicyRule


@dataclass(frozen=True)
class Match:
    policy: Policy
    unevaluated: list[str]
    # Why a policy that approves does not hold, although it is about this action.
    miss: str = ""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.policy.name,
            "effect": self.policy.rule.effect.value,
            "revision": self.policy.revision,
            "policy_id": self.policy.pk,
            "unevaluated": self.unevaluated,
        }


class Policies:
    """A workspace's enabled policies, found by an action's name without reading the others."""

    def __init__(self, policies: Iterable[Policy]) -> None:
        self._enabled = sorted(
            (item for item in policies if item.rule.enabled), key=attrgetter("name")
        )
        self.about = lru_cache(maxsize=1000)(self._about)

    def _about(self, action: str) -> list[Policy]:
        return [policy for policy in self._enabled if _is_about(policy.rule, action)]

    def matches(self, request: ApprovalRequest, possible_agents: Sequence[str] = ()) -> list[Match]:
        """`possible_agents` are those that may have asked, when it is not known which one did."""
        found = (
            match(request, policy, possible_agents) for policy in self.about(request.action_name)
        )
        return [item for item in found if item]


def read_policies(workspace: int) -> Policies:
    return Policies(Policy.objects.filter(workspace=workspace))


def match(
    request: ApprovalRequest, policy: Policy, possible_agents: Sequence[str] = ()
) -> Match | None:
    """How a policy bears on a request. One that approves also says why it does not hold."""
    rule = policy.rule
    agents: Sequence[str] = [request.agent.slug]
    if possible_agents and rule.effect != Effect.REJECT:
        agents = possible_agents if rule.effect == Effect.REVIEW else ()
    if not request.is_approval or rule.agent not in (None, *agents):
        return None
    if not _is_about(rule, request.action_name):
        return None
    approving = rule.effect == Effect.APPROVE
    results = [
        (item, conditions.holds(item, request.arguments, approving=approving))
        for item in rule.conditions
    ]
    unevaluated = [item.argument for item, result in results if result is None]
    failed = next((item for item, result in results if result is False), None)
    if not approving:
        return None if failed else Match(policy, unevaluated)
    miss = ""
    if failed:
        miss = _("it needs: %s") % wording.condition_in_words(failed, wording.units_in(request))
    elif unevaluated:
        miss = _("%s could not be compared") % unevaluated[0]
    elif negative := conditions.negative_argument(rule.conditions, request.arguments):
        miss = _("%s is negative") % negative
    return Match(policy, unevaluated, miss)


def _is_about(rule: PolicyRule, action: str) -> bool:
    """Whether a policy names this action.

    Another letter case neither earns an approval nor escapes a stricter policy.
    """

    def spelt(name: str) -> str:
        return name if rule.effect == Effect.APPROVE else name.strip().casefold()

    if rule.actions:
        patterns = (re.sub(r"[?[]", r"[\g<0>]", spelt(pattern)) for pattern in rule.actions)
        return bool(action) and any(fnmatchcase(spelt(action), pattern) for pattern in patterns)
    return not rule.action or spelt(action) == spelt(rule.action)
