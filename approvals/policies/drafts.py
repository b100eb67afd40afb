"""Checking rules against a workspace, as policies that are not saved yet."""

from collections.abc import Iterator, Mapping

from approvals import requirements
from approvals.declarations.applying import Declarations, read_declarations
from approvals.declarations.drafts import reshaped
from approvals.declarations.outline import Outline
from approvals.models import Declaration, Policy
from approvals.people import People, read_people
from approvals.policies import checking
from supervaize.protocol import exact_json, limits
from supervaize.protocol.declarations import ActionShape
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import PolicyRule
from supervaize.workspaces.models import Workspace

_REPORTED_FAULTS = 20


class Drafts:
    """Reads the workspace once, and from the database, since its caller may be changing it."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._people = workspace, read_people(workspace.pk)
        self._agents = set(workspace.agents.values_list("slug", flat=True))
        self.stored = {policy.name: policy for policy in workspace.policies.all()}
        self.declared = read_declarations(workspace.pk)

    def declare(self, shapes: Mapping[str, ActionShape]) -> list[Declaration]:
        """The declarations that these shapes would change. Later rules are held to them."""
        changed = []
        for name, shape in shapes.items():
            try:
                draft = reshaped(self._workspace, self.declared, name, shape)
            except Invalid as error:
                raise error.within(f"actions.{name[: limits.ID_LENGTH]}") from None
            self.declared.add(draft)
            changed += [] if draft.pk else [draft]
        return changed

    def of(self, name: str, rule: PolicyRule) -> Policy:
        """The policy that saving this rule would give: the stored one, if nothing would change."""
        if not 0 < len(name) <= limits.ID_LENGTH or "/" in name or not name.isprintable():
            cause = f"Use 1 to {limits.ID_LENGTH} printable characters, without '/'."
            raise Invalid.at("name", cause)
        stored = self.stored.get(name)
        rule = checking.checked(self._unmasked(name, rule))
        if rule.agent and rule.agent not in self._agents:
            raise Invalid.at("agent", f"This workspace has no agent {rule.agent!r}.")
        if rule.enabled and (lacking := dict(undeclared_arguments(rule, self.declared))):
            raise Invalid.of({place: [cause] for place, cause in lacking.items()})
        definition = rule.as_json()
        members = _members_named(rule, self._people, stored.members if stored else {})
        if stored and exact_json.same([stored.definition, stored.members], [definition, members]):
            return stored
        return Policy(workspace=self._workspace, name=name, definition=definition, members=members)

    def of_all(self, rules: Mapping[str, PolicyRule]) -> list[Policy]:
        """The policies that these rules would give. Unchanged rules are not checked again."""
        drafts: list[Policy] = []
        faults: dict[str, list[str]] = {}
        for name, rule in rules.items():
            try:
                stored = self.stored.get(name)
                is_same = stored and stored.rule == self._unmasked(name, rule)
                drafts.append(stored if stored and is_same else self.of(name, rule))
            except Invalid as error:
                faults |= error.within(f"policies.{name[: limits.ID_LENGTH]}").fields
            if len(faults) >= _REPORTED_FAULTS:
                break
        if faults:
            raise Invalid.of(faults)
        return drafts

    def beside(self, drafts: list[Policy]) -> list[Policy]:
        """The whole set, once these are saved."""
        return list((self.stored | {draft.name: draft for draft in drafts}).values())

    def _unmasked(self, name: str, rule: PolicyRule) -> PolicyRule:
        """The rule, with each secret put back that its sender was shown masked."""
        stored = self.stored.get(name)
        try:
            sent = self._workspace.mask.unmasked(rule.as_json(), stored and stored.definition)
        except Invalid as error:
            raise Invalid.at("rule", error.message) from None
        return PolicyRule.read(sent)


def undeclared_arguments(rule: PolicyRule, declared: Declarations) -> Iterator[tuple[str, str]]:
    """Each place where a rule names an argument that one of its declared actions lacks, and why."""
    named = {f"conditions.{at}.argument": one.argument for at, one in enumerate(rule.conditions)}
    if rule.budget:
        named |= {
            "budget.argument": rule.budget.argument or "",
            "budget.per": rule.budget.per or "",
        }
    for action in filter(None, map(declared.named, rule.action_names)):
        outline = Outline(action.shape.arguments_schema)
        for place, path in named.items():
            if path and not outline.has(path):
                yield place, f"The declared action {action.name!r} has no argument {path!r}."


def _members_named(rule: PolicyRule, people: People, earlier: dict[str, int]) -> dict[str, int]:
    """Who each of a rule's usernames is. `earlier` is who they were when it was last saved."""
    # One that names somebody who has left can always be switched off.
    needed = requirements.resolve(rule, people, pinned=None if rule.enabled else earlier)
    named = {name: key for item in needed for name, key in item.members.items()}
    known = {name.casefold(): key for name, key in earlier.items()}
    for name, key in named.items():
        if key and known.get(name.casefold(), key) != key:
            raise Invalid.at(
                "reviewers.users",
                f"The {name!r} that this policy names has left, and this is a new member of that "
                "name. To name them, first save the policy without the name.",
            )
    return {name: key for name, key in named.items() if key}
