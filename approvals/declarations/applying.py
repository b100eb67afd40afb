"""Holding what an agent asks to the declaration of its action."""

from collections.abc import Iterable, Iterator

from approvals.actions import paths, schema_limits, validation
from approvals.actions.tree import Node, Tree
from approvals.models import Declaration
from approvals.policies.spelling import loosely
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Forbidden, Invalid
from supervaize.protocol.money import MONEY_KEYWORD


class Declarations:
    """A workspace's declared actions, found by a name in any spelling."""

    def __init__(self, declared: Iterable[Declaration]) -> None:
        self._by_spelling = {loosely(one.name): one for one in declared}

    def __iter__(self) -> Iterator[Declaration]:
        return iter(self._by_spelling.values())

    def add(self, declared: Declaration) -> None:
        self._by_spelling[loosely(declared.name)] = declared

    def like(self, name: str) -> Declaration | None:
        return self._by_spelling.get(loosely(name))

    def named(self, name: str) -> Declaration | None:
        found = self.like(name)
        return found if found and found.name == name else None

    def of(self, ask: Ask) -> Declaration | None:
        """The declaration for what is asked. Raises Invalid if the two do not fit."""
        found = self.like(ask.action.name) if ask.action else None
        if found and ask.action and found.name != ask.action.name:
            raise Invalid.at("action.name", f"This action is declared as {found.name!r}.")
        if ask.run and not (found and found.run):
            raise Invalid.at("run", "No manager has declared that the server runs this action.")
        if found and found.run and not ask.run:
            cause = "The server runs this action. Send run: true, or call account.run."
            raise Invalid.at("run", cause)
        return found


def read_declarations(workspace: int) -> Declarations:
    return Declarations(Declaration.objects.filter(workspace=workspace).in_force())


def as_declared(ask: Ask, declared: Declaration) -> Ask:
    """What was asked, with the manager's schema and editable paths in place of the agent's."""
    shape = declared.shape
    said = {"arguments_schema": shape.arguments_schema, "editable": shape.editable}
    return ask.model_copy(update={**said, "fit_schema": None})


def require_same_money(ask: Ask, declared: Tree) -> None:
    """Refuse an agent that counts an amount otherwise than its declaration does."""
    if f'"{MONEY_KEYWORD}"' not in exact_json.dumps(ask.arguments_schema):
        return
    own = Tree(declared.root.value, ask.arguments_schema)
    validation.check_schema(own.schema.root, at="arguments_schema")
    schema_limits.require_quick(own.schema, own.root.value, at="action.arguments")
    for path in _counted_otherwise(own.root, declared.root):
        cause = f"Its {MONEY_KEYWORD} for {paths.dotted(path)} disagrees with the declaration's."
        raise Invalid.at("arguments_schema", cause)


def require_allowed(declared: Declaration | None, agents: Iterable[str]) -> None:
    """Refuse an action that the server runs, unless each of these agents may ask for it."""
    for agent in agents:
        if declared and declared.run and agent not in declared.run.agents:
            raise Forbidden(f"The declaration of {declared.name!r} does not list {agent!r}.")


def _counted_otherwise(own: Node, declared: Node) -> Iterator[paths.Path]:
    if not _agree(own, declared):
        yield own.path
    keys: Iterable[str | int] = range(len(own.value)) if isinstance(own.value, list) else ()
    if isinstance(own.value, dict):
        # With those that are left out, which a reviewer may fill in.
        keys = {**own.value, **own.declared.get("properties", {})}
    for key in keys:
        yield from _counted_otherwise(own.child(key), declared.child(key))


def _agree(own: Node, declared: Node) -> bool:
    if own.unit is None or declared.unit is None:
        return own.unit is None or not (own.is_present or declared.subschema)
    in_minor_units = {
        bool(one.declared[MONEY_KEYWORD].get("minor_units")) for one in (own, declared)
    }
    has_scales = own.unit.is_known and declared.unit.is_known
    return (
        len(in_minor_units) == 1
        and own.unit.currency in ("", declared.unit.currency)
        and (own.unit.scale == declared.unit.scale or not has_scales)
    )
