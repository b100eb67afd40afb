"""What a workspace's recent requests hold. That suggests and warns, and never decides a meaning."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice

from approvals.actions import paths
from approvals.actions.money import PLACES
from approvals.models import RequestQuerySet
from approvals.policies import routing
from approvals.policies.matching import Proposal, names
from supervaize.protocol.policies import PolicyRule
from supervaize.workspaces.models import Workspace

_READ = 20
# How far back to look for the names of actions.
_LOOKED_THROUGH = 1000
_MOST_PATHS = 500


class Recent:
    def __init__(self, workspace: Workspace) -> None:
        self._requests: RequestQuerySet = workspace.requests.exclude(action_name="").order_by("-pk")
        self._latest = lru_cache(maxsize=4)(self._read_latest)

    @cached_property
    def actions(self) -> list[str]:
        return sorted(set(self._requests.values_list("action_name", flat=True)[:_LOOKED_THROUGH]))

    def has_action(self, name: str) -> bool:
        """Whether a request has an action of this name, or one that fits this pattern."""
        if "*" not in name:
            return name in self.actions or self._requests.filter(action_name=name).exists()
        rule = PolicyRule.model_construct(actions=[name])  # type: ignore[call-arg]
        return any(names(rule, action) is True for action in self.actions)

    def proposals(self, rule: PolicyRule | None) -> list[Proposal]:
        """The latest requests of a policy's agent and actions, or of any."""
        if not (rule and rule.action_names):
            return self._latest(rule.agent if rule else None, ())
        fitting = (action for action in self.actions if names(rule, action) is True)
        return self._latest(rule.agent, tuple(sorted({*rule.action_names, *fitting})))

    def is_money(self, rule: PolicyRule, argument: str) -> bool:
        """Whether a recent request marks an argument as money, in a currency with a code."""
        found = (node for one in self.proposals(rule) for node in one.arguments.at(argument))
        units = (node.unit for node in found if node and node.unit)
        return any(unit.currency in PLACES or not unit.currency for unit in units)

    def _read_latest(self, agent: str | None, actions: Sequence[str]) -> list[Proposal]:
        requests = self._requests.filter(agent__slug=agent) if agent else self._requests
        requests = requests.filter(action_name__in=actions) if actions else requests
        read = ("workspace", "agent__slug", "action_name", "as_asked", "arguments")
        latest = requests.select_related("agent").only(*read, "proposed_arguments")[:_READ]
        return [routing.proposal_of(request) for request in latest]


def paths_in(proposals: Sequence[Proposal]) -> list[str]:
    """The paths of these proposals' arguments, with * for the rows of a list."""
    nodes = (node for one in proposals for node in islice(one.arguments.walk(), _MOST_PATHS))
    found = {".".join(paths.generalized(node.path)) for node in nodes if not node.is_container}
    return sorted(found)[:_MOST_PATHS]
