"""The actions and arguments that a workspace has declared, or has lately been asked about.

That suggests and warns, and never decides a meaning.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import islice

from approvals.actions import paths
from approvals.actions.money import PLACES
from approvals.declarations.applying import Declarations
from approvals.declarations.outline import Outline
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
    def __init__(self, workspace: Workspace, declared: Declarations) -> None:
        self._declared = declared
        self._requests: RequestQuerySet = workspace.requests.exclude(action_name="").order_by("-pk")
        self._latest = lru_cache(maxsize=4)(self._read_latest)

    @cached_property
    def actions(self) -> list[str]:
        asked = self._requests.values_list("action_name", flat=True)[:_LOOKED_THROUGH]
        return sorted({*asked, *(one.name for one in self._declared)})

    def has_action(self, name: str) -> bool:
        """Whether an action has this name, or fits this pattern."""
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

    def paths(self, rule: PolicyRule | None) -> list[str]:
        """The paths of the arguments that a policy is for, with * for the rows of a list."""
        walks = (islice(one.arguments.walk(), _MOST_PATHS) for one in self.proposals(rule))
        nodes = (node for walk in walks for node in walk if not node.is_container)
        found = {".".join(paths.generalized(node.path)) for node in nodes}
        declared = {one.path for outline in self._outlines(rule) for one in outline.arguments()}
        return [*sorted(declared), *sorted(found - declared)][:_MOST_PATHS]

    def has_argument(self, rule: PolicyRule, path: str) -> bool:
        is_declared = any(outline.has(path) for outline in self._outlines(rule))
        return is_declared or any(any(one.arguments.at(path)) for one in self.proposals(rule))

    def is_money(self, rule: PolicyRule, argument: str) -> bool:
        """Whether a declaration marks an argument as money, or a request does in a known code."""
        if any(outline.is_money(argument) for outline in self._outlines(rule)):
            return True
        found = (node for one in self.proposals(rule) for node in one.arguments.at(argument))
        units = (node.unit for node in found if node and node.unit)
        return any(unit.currency in PLACES or not unit.currency for unit in units)

    def _outlines(self, rule: PolicyRule | None) -> list[Outline]:
        fitting = (one for one in self._declared if not rule or names(rule, one.name) is True)
        return [Outline(one.shape.arguments_schema) for one in fitting]

    def _read_latest(self, agent: str | None, actions: Sequence[str]) -> list[Proposal]:
        requests = self._requests.filter(agent__slug=agent) if agent else self._requests
        requests = requests.filter(action_name__in=actions) if actions else requests
        read = ("workspace", "agent__slug", "action_name", "as_asked", "arguments")
        latest = requests.select_related("agent").only(*read, "proposed_arguments")[:_READ]
        return [routing.proposal_of(request) for request in latest]
