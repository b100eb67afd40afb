"""An action's arguments as a tree, in which each value knows what its schema says of it.

Pages, edits, diffs and notifications all read this. Where the schema is silent, or there is none,
a value's type is inferred from what the agent proposed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Final

from approvals.actions import paths
from approvals.actions.money import Unit, as_number
from approvals.actions.schema import Keywords, Schema, allows, infer, member_schema, types_in
from supervaize.protocol.money import MONEY_KEYWORD

# The value of a member that is not there, which differs from null.
MISSING: Final[Any] = type("Missing", (), {"__repr__": lambda _: "MISSING"})()


class Tree:
    def __init__(
        self,
        value: Any,
        schema: Keywords | None = None,
        editable: Sequence[str] = (),
        proposed: Any = MISSING,
    ) -> None:
        self.schema = Schema(schema or {})
        self._editable, self._proposed = editable, value if proposed is MISSING else proposed
        self.patterns = [paths.parse(text, self._proposed) for text in editable]
        self._inferred: dict[paths.Pattern, Keywords] = {}
        self.root = Node(self, None, (), value, self.schema.root)

    def with_value(self, value: Any) -> "Tree":
        return Tree(value, self.schema.root, self._editable, self._proposed)

    def find(self, path: paths.Path) -> "Node | None":
        node = self.root
        for key in path:
            if not isinstance(node.value, dict if isinstance(key, str) else list):
                return None
            node = node.child(key)
        return node

    def inferred_at(self, path: paths.Path) -> Keywords:
        pattern = paths.generalized(path)
        if pattern not in self._inferred:
            self._inferred[pattern] = infer(list(paths.values_at(self._proposed, pattern)))
        return self._inferred[pattern]


@dataclass(eq=False)
class Node:
    tree: Tree
    parent: "Node | None"
    path: paths.Path
    value: Any
    subschema: Any

    @cached_property
    def declared(self) -> Keywords:
        return self.tree.schema.keywords_for(self.subschema, self.value)

    @cached_property
    def keywords(self) -> Keywords:
        """What the schema declares, with an inferred type if it declares none."""
        if types_in(self.declared):
            return self.declared
        inferred = self.tree.inferred_at(self.path)
        in_list = any(isinstance(key, int) for key in self.path)
        if in_list and self.is_present and not allows(types_in(inferred), self.value):
            inferred = infer([self.value])
        return inferred | self.declared

    @property
    def is_present(self) -> bool:
        return self.value is not MISSING

    @property
    def is_container(self) -> bool:
        return isinstance(self.value, dict | list)

    @property
    def label(self) -> str:
        title = self.declared.get("title")
        return title if isinstance(title, str) and title.strip() else str(self.path[-1])

    @property
    def help_text(self) -> str:
        return str(self.declared.get("description") or "")

    @cached_property
    def _patterns(self) -> list[paths.Pattern]:
        around = self.parent._patterns if self.parent else self.tree.patterns
        return [pattern for pattern in around if paths.overlaps(pattern, self.path)]

    @property
    def is_editable(self) -> bool:
        """Whether this whole argument may be changed. In a list, rows may then come and go."""
        return any(len(pattern) <= len(self.path) for pattern in self._patterns)

    @property
    def holds_editable(self) -> bool:
        return bool(self._patterns)

    @cached_property
    def unit(self) -> Unit | None:
        """The currency and scale of this argument, if it is money."""
        money = self.declared.get(MONEY_KEYWORD)
        if money is None or self.is_container:
            return None
        currency = money.get("currency")
        if place := self.currency_argument:
            currency = place.value if place.is_present else place.declared.get("default")
            if not isinstance(currency, str) or not currency.strip():
                return Unit("", is_known=False)
        return Unit.of(currency, money)

    @cached_property
    def currency_argument(self) -> "Node | None":
        """The argument that holds this amount's currency, if `currency_from` names one."""
        name = (self.declared.get(MONEY_KEYWORD) or {}).get("currency_from")
        if not name:
            return None
        # In a list of amounts, the list's siblings are the amount's.
        holder = self.parent
        while holder and isinstance(holder.value, list):
            holder = holder.parent
        places = [node.child(name) for node in (holder, self.tree.root) if node]
        given = [place for place in places if place.is_present]
        with_default = [place for place in places if "default" in place.declared]
        return (given + with_default + places)[0]

    @property
    def amount(self) -> Decimal | None:
        """The stored value as a number, if this argument is money."""
        return as_number(self.value) if self.unit else None

    def child(self, key: str | int, value: Any = MISSING) -> "Node":
        """The node for one member, which may be missing. `value` stands in for what it holds."""
        if value is MISSING and isinstance(self.value, dict):
            value = self.value.get(key, MISSING)
        elif value is MISSING and isinstance(self.value, list) and int(key) < len(self.value):
            value = self.value[int(key)]
        return Node(self.tree, self, (*self.path, key), value, member_schema(self.declared, key))

    @cached_property
    def children(self) -> list["Node"]:
        if not self.is_container:
            return []
        keys = self.value if isinstance(self.value, dict) else range(len(self.value))
        return [self.child(key) for key in keys]

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


def size_of(value: Any, most: int) -> int:
    """How many values a JSON value holds, counting no further than just past `most`."""
    size = 1
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        size += size_of(item, most - size)
        if size > most:
            break
    return size
