"""An action's arguments as a tree, in which each value knows what its schema says of it.

Pages, edits, diffs and notifications all read this. Where the schema is silent, or there is none,
a value's type is inferred from what the agent proposed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Final

from approvals.actions import paths
from approvals.actions.money import Unit, as_number
from approvals.actions.schema import (
    ONE_OF_SEVERAL,
    Keywords,
    Schema,
    allows,
    distinct_marks,
    infer,
    member_schema,
    subschemas,
    types_in,
)
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.values import abridged
from supervaize.workspaces.masking import masked

# The value of a member that is not there, which differs from null.
MISSING: Final[Any] = type("Missing", (), {"__repr__": lambda _: "MISSING"})()
LONGEST_TITLE = 200
_SEPARATORS = str.maketrans("", "", " _-")


class Tree:
    def __init__(
        self,
        value: Any,
        schema: Keywords | None = None,
        editable: Sequence[str] = (),
        proposed: Any = MISSING,
        *,
        is_action: bool = False,
    ) -> None:
        self.schema, self.is_action = Schema(schema or {}), is_action
        self._editable, self._proposed = editable, value if proposed is MISSING else proposed
        self.patterns = [paths.parse(text, self._proposed) for text in editable]
        self._inferred: dict[paths.Pattern, Keywords] = {}
        self._columns: dict[paths.Pattern, dict[str, list[Any]]] = {}
        self.root = Node(self, None, (), value, self.schema.root)

    def with_value(self, value: Any) -> "Tree":
        return Tree(
            value, self.schema.root, self._editable, self._proposed, is_action=self.is_action
        )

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
            self._inferred[pattern] = infer(self._proposed_at(pattern))
        return self._inferred[pattern]

    def _proposed_at(self, pattern: paths.Pattern) -> list[Any]:
        """What was proposed at one place in every row. The rows are read once for all places."""
        if not pattern:
            return [self._proposed]
        if (holders := pattern[:-1]) not in self._columns:
            columns = self._columns[holders] = defaultdict(list)
            for holder in self._proposed_at(holders):
                if isinstance(holder, list):
                    columns[paths.EACH] += holder
                for key, value in holder.items() if isinstance(holder, dict) else ():
                    columns[key].append(value)
        return self._columns[holders].get(pattern[-1], [])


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
    def name(self) -> str:
        return str(self.path[-1])

    @property
    def label(self) -> str:
        return self.labelled(self.declared.get("title"))

    def labelled(self, title: Any, longest: int = LONGEST_TITLE) -> str:
        """A title, and beside it an argument's name, unless the title only respells that.

        The agent writes the titles, and must not pass one argument off as another.
        """
        if not (isinstance(title, str) and (short := abridged(title, longest)).strip()):
            return self.name
        if not self.tree.is_action or isinstance(self.path[-1], int):
            return short
        spelling = _spelling(self.name)
        is_clear = self.parent and self.parent._spellings[spelling] < 2
        return short if is_clear and _spelling(short) == spelling else f"{short} ({self.name})"

    @cached_property
    def _spellings(self) -> Counter[str]:
        return Counter(map(_spelling, self.value if isinstance(self.value, dict) else ()))

    @property
    def help_text(self) -> str:
        return str(self.declared.get("description") or "")

    @cached_property
    def _branches(self) -> list[paths.Branches]:
        """What is left of the editable paths that lead here."""
        if self.parent is None:
            return [paths.merged(self.tree.patterns)] if self.tree.patterns else []
        parts = paths.parts_for(self.path[-1])
        return [above[part] for above in self.parent._branches for part in parts if part in above]

    @cached_property
    def is_editable(self) -> bool:
        """Whether this whole argument may be changed. In a list, rows may then come and go."""
        is_inside = self.parent is not None and self.parent.is_editable
        return is_inside or any(None in branch for branch in self._branches)

    @property
    def holds_editable(self) -> bool:
        return self.is_editable or bool(self._branches)

    @cached_property
    def unit(self) -> Unit | None:
        """The currency and scale of this argument, if it is money."""
        money = self.declared.get(MONEY_KEYWORD)
        if self.is_container:
            return None
        if self._is_unit_disputed:
            return Unit("", is_known=False)
        if money is None:
            return None
        currency = money.get("currency")
        if place := self.currency_argument:
            currency = place.value if place.is_present else place.declared.get("default")
            if not isinstance(currency, str) or not currency.strip():
                return Unit("", is_known=False)
        return Unit.of(currency, money)

    @property
    def _is_unit_disputed(self) -> bool:
        """Whether a part of the schema that may apply marks this number as other money."""
        if not self.tree.schema.may_dispute_money or as_number(self.value) is None:
            return False
        own = self.declared.get(MONEY_KEYWORD)
        return any(mark != own for mark in distinct_marks(self._possible))

    @cached_property
    def _possible(self) -> list[Keywords]:
        if self.parent is None:
            return self.tree.schema.possible_for([self.subschema], self.value)
        holders = self.parent._possible
        given = [member_schema(part, self.path[-1]) for part in holders]
        given += (one for part in holders for one in subschemas(part, ["patternProperties"]))
        return self.tree.schema.possible_for(given, self.value)

    @property
    def is_in_a_union(self) -> bool:
        """Whether something that holds this argument could have had another shape."""
        return bool(
            self.parent and (ONE_OF_SEVERAL in self.parent.declared or self.parent.is_in_a_union)
        )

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

    @property
    def is_secret(self) -> bool:
        """Whether it holds a secret. Regrouped or added up, that would get past the mask."""
        return not self.is_container and masked(self.value) != self.value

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


def _spelling(name: str) -> str:
    return name.translate(_SEPARATORS).casefold()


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
