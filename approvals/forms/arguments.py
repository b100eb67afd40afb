"""The inputs for an action's editable arguments: one for each value, at any depth."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.forms.utils import ErrorDict
from django.http import QueryDict
from django.utils.translation import gettext as _

from approvals.actions import paths
from approvals.actions.diffs import label_of
from approvals.actions.edits import input_spec, may_be_null
from approvals.actions.paths import Path
from approvals.actions.schema import types_in
from approvals.actions.tree import MISSING, Node, Tree, size_of
from approvals.forms.answer_field import AnswerField, SchemaField, as_typed
from approvals.forms.fields import field_for
from supervaize.protocol import exact_json
from supervaize.protocol.forms import FieldSpec, FieldType

# An argument with more values than this is shown, and edited, as JSON.
LARGEST_TREE = 10_000
_MOST_ADDED = 100
_DEEPEST_BLANK, _LARGEST_BLANK = 6, 200
_LEAST_ROOM, _OPTIONS_PER_CONTROL, _LETTERS_PER_CONTROL = 200, 4, 200


@dataclass
class Rows:
    """A list to which rows may be added, and from which they may be removed."""

    name: str
    added: list[Node]
    removed: set[int]

    @property
    def count_name(self) -> str:
        return f"added_{self.name}"

    @property
    def remove_name(self) -> str:
        return f"remove_{self.name}"


class ArgumentsForm(forms.Form):
    """Reads what was typed into `edits`: each top-level argument that changed, whole.

    Inputs are named by position. One that is left as it was drawn, or is not sent, changes nothing.
    """

    def __init__(
        self, tree: Tree, data: QueryDict | None, form_fields: Mapping[str, FieldSpec]
    ) -> None:
        super().__init__(
            None if data is None else data.copy(), label_suffix="", use_required_attribute=False
        )
        self.tree, self._form_fields = tree, form_fields
        self.inputs: dict[Path, str] = {}
        self.rows: dict[Path, Rows] = {}
        # Each object's members that are drawn, which include those that could be filled in.
        self.members: dict[Path, list[Node]] = {}
        self.focus: Path | None = None
        self.edits: dict[str, Any] = {}
        self._nodes: dict[Path, Node] = {}
        self._touched: set[Path] = set()
        self._around_touched: set[Path] = set()
        self._in_new_rows: set[Path] = set()
        self._as_json: set[Path] = set()
        self._landed: dict[str, Path] = {}
        self._names = list(dict.fromkeys(pattern[0] for pattern in tree.patterns))
        self._rows_to_add = _MOST_ADDED
        room = _room_for(tree) if self._names else 0
        for position, name in enumerate(self._names):
            node = tree.root.child(name)
            if (controls := _controls_in(node, room)) <= room:
                room -= controls
                self._add(node, f"argument_{position}", is_new=False)
            else:
                self._add_as_json(node, f"argument_{position}")

    @property
    def top_level(self) -> list[forms.BoundField]:
        return [self[name] for path, name in self.inputs.items() if len(path) == 1]

    @property
    def faulty_cells(self) -> list[tuple[str, forms.BoundField]]:
        """The nested inputs that have an error, which may be far down a table."""
        return [
            (label_of(self._nodes[path]), self[name])
            for path, name in self.inputs.items()
            if len(path) > 1 and name in self.errors
        ]

    def typed(self, argument: str | None = None) -> list[str]:
        """What the reviewer changed, in words, whether or not it can be read."""
        said = [
            f"{label_of(node)}: {self._with_currency(node)}"
            for path, node in self._nodes.items()
            if path in self._touched and argument in (None, path[0])
        ]
        for path, rows in self.rows.items():
            if argument in (None, path[0]):
                label = label_of(self._nodes[path])
                said += [
                    _("%(list)s: remove row %(row)d") % {"list": label, "row": index + 1}
                    for index in sorted(rows.removed)
                ]
        return said

    def carried_to(self, tree: Tree) -> tuple["ArgumentsForm", list[str]]:
        """Move this form onto newer arguments. Also returns what was typed and no longer fits."""
        fresh = ArgumentsForm(tree, None, self._form_fields)
        data, lost = QueryDict(mutable=True), []
        for argument in self._names:
            if not self._lines_up_with(fresh, argument):
                lost += self.typed(argument)
                continue
            names = [self.inputs[path] for path in self._touched if path[0] == argument]
            for path, rows in self.rows.items():
                names += [rows.count_name, rows.remove_name] if path[0] == argument else []
            for name in names:
                data.setlist(name, self.data.getlist(name))  # type: ignore[attr-defined]
        return ArgumentsForm(tree, data, self._form_fields), lost

    def show_fault(self, dotted_path: str, cause: str) -> None:
        """Put an error about the edited arguments beside its input, or name its place."""
        if name := self.inputs.get(self._landed.get(dotted_path, ())):
            self.add_error(name, cause)
        else:
            self.add_error(None, f"{dotted_path}: {cause}" if dotted_path else cause)

    def full_clean(self) -> None:
        self._errors, self.cleaned_data = ErrorDict(), {}
        if not self.is_bound:
            return
        values: dict[Path, Any] = {}
        amounts = [path for path in self.inputs if self._nodes[path].unit]
        for path in self.inputs.keys() - amounts:
            self._read(self._nodes[path], values)
        # An amount is read in the currency that it will have, which may have been edited too.
        draft = self.tree.with_value(
            {**self.tree.root.value, **self._assembled(values, final=False)}
        )
        for path in amounts:
            self._read(self._nodes[path], values, draft.find(path))
        self.edits = {
            name: value
            for name, value in self._assembled(values, final=True).items()
            if not exact_json.same(value, self.tree.root.value.get(name, MISSING))
        }

    def _add(self, node: Node, name: str, *, is_new: bool) -> None:
        self._nodes[node.path] = node
        if isinstance(node.value, dict) and (members := _members_of(node)):
            self.members[node.path] = members
            for position, member in enumerate(members):
                if member.holds_editable:
                    self._add(member, f"{name}_{position}", is_new=is_new)
        elif isinstance(node.value, list) and (node.value or types_in(node.child(0).keywords)):
            self._add_list(node, name, is_new=is_new)
        elif node.is_editable:
            self._add_input(node, name, is_new=is_new)

    def _add_as_json(self, node: Node, name: str) -> None:
        self._nodes[node.path] = node
        self._as_json.add(node.path)
        if node.is_editable:
            self._add_input(node, name, is_new=False)

    def _add_list(self, node: Node, name: str, *, is_new: bool) -> None:
        for row in node.children:
            if row.holds_editable:
                self._add(row, f"{name}_{row.path[-1]}", is_new=is_new)
        if not node.is_editable:
            return
        rows = self.rows[node.path] = Rows(name, [], set())
        is_adding = self.data.get("add_row") == name
        count = min(_as_count(self.data.get(rows.count_name)) + is_adding, self._rows_to_add)
        self._rows_to_add -= count
        for index in range(len(node.value), len(node.value) + count):
            before = len(self.inputs)
            rows.added.append(node.child(index, _blank_value(node.child(index), itertools.count())))
            self._add(rows.added[-1], f"{name}_{index}", is_new=True)
            self.focus = (
                next(itertools.islice(self.inputs, before, None), None) if is_adding else self.focus
            )
        ticked = set(self.data.getlist(rows.remove_name) if self.is_bound else [])  # type: ignore[attr-defined]
        rows.removed = {index for index in range(len(node.value) + count) if str(index) in ticked}

    def _add_input(self, node: Node, name: str, *, is_new: bool) -> None:
        field = self.fields[name] = self._field(node)
        field.show(node.value if node.is_present else None)
        self.inputs[node.path] = name
        if is_new:
            self._in_new_rows.add(node.path)
        if name in self.data and as_typed(self.data[name]) != as_typed(field.initial):
            self._touched.add(node.path)
            self._around_touched.update(node.path[: end + 1] for end in range(len(node.path)))
        elif self.is_bound:
            self.data[name] = as_typed(field.initial)  # type: ignore[index]

    def _field(self, node: Node) -> AnswerField:
        if node.path in self._as_json:
            spec = SchemaField.model_construct(
                name=node.name, label=node.label, field_type=FieldType.JSON
            )
            return field_for(spec, on_page=True, enforce_required=False)
        is_top_level = len(node.path) == 1
        spec = input_spec(node, self._form_fields.get(str(node.path[0])) if is_top_level else None)
        must_stay = node.is_present and not may_be_null(node)
        shape: dict[str, Any] = {"required": must_stay}
        if spec.kind == FieldType.BOOLEAN and not (is_top_level and must_stay):
            shape |= {
                "field_type": FieldType.CHOICE,
                "choices": [[True, _("Yes")], [False, _("No")]],
            }
        if not is_top_level:
            shape |= {"widget": "Select", "description": ""}
        return field_for(spec.model_copy(update=shape), on_page=True, enforce_required=False)

    def _read(self, node: Node, values: dict[Path, Any], as_edited: Node | None = None) -> None:
        path, name = node.path, self.inputs[node.path]
        field: Any = self.fields[name]
        is_rescaled = False
        if as_edited and as_edited.unit and node.unit and as_edited.unit != node.unit:
            # An amount in an unknown currency was shown as it is stored, so it stays.
            is_rescaled = node.unit.is_known and as_edited.unit.scale != node.unit.scale
            field = self._field(as_edited)
        is_unfilled = path in self._in_new_rows and not node.is_present
        if not (path in self._touched or is_rescaled or is_unfilled) or self._is_dropped(path):
            return
        text = self.data[name]
        try:
            values[path] = self._blank(node, field) if field.is_blank(text) else field.clean(text)
        except ValidationError as error:
            self.add_error(name, error)

    def _blank(self, node: Node, field: AnswerField) -> Any:
        """What an empty input stands for."""
        assert node.parent
        if not node.is_present and node.path not in self._in_new_rows:
            return MISSING
        if may_be_null(node):
            return None
        is_declared = bool(types_in(node.parent.declared))
        is_required = node.path[-1] in node.parent.declared.get("required", ())
        if field.spec.kind == FieldType.CHAR and (node.is_present or not is_declared):
            return ""
        if is_declared and not is_required and not node.is_present:
            return MISSING
        raise ValidationError(_("This cannot be left empty."))

    def _is_dropped(self, path: Path) -> bool:
        """Whether an input is in a row that is removed, or that was added and left empty."""
        for depth in range(1, len(path)):
            if rows := self.rows.get(path[:depth]):
                row = path[: depth + 1]
                if row[-1] in rows.removed:
                    return True
                is_added = int(row[-1]) >= len(self._nodes[row[:-1]].value)
                if is_added and self._is_empty(self._nodes[row]):
                    return True
        return False

    def _is_empty(self, row: Node) -> bool:
        """Whether an added row shows nothing: neither typed text nor a default."""
        return row.path not in self._around_touched and all(
            node.is_container or node.value in (MISSING, None, "") for node in row.walk()
        )

    def _assembled(self, values: dict[Path, Any], *, final: bool) -> dict[str, Any]:
        """The editable arguments with what was read in place. Rows move only if it is `final`."""

        def build(node: Node, lands_at: Path) -> Any:
            if node.path in self.inputs:
                self._landed[paths.dotted(lands_at)] = node.path
                return values.get(node.path, node.value)
            if node.path in self.members:
                built = (
                    (m.path[-1], build(m, (*lands_at, m.path[-1]))) for m in self.members[node.path]
                )
                return {key: value for key, value in built if value is not MISSING}
            if isinstance(node.value, list) and node.path in self._nodes:
                added = self.rows[node.path].added if node.path in self.rows else []
                rows = [*node.children, *added]
                kept = [row for row in rows if not (final and self._is_dropped(row.path))]
                built_rows = (build(row, (*lands_at, index)) for index, row in enumerate(kept))
                return [None if value is MISSING else value for value in built_rows]
            return node.value

        self._landed = {}
        built = {name: build(self._nodes[name,], (name,)) for name in self._names}
        return {name: value for name, value in built.items() if value is not MISSING}

    def _lines_up_with(self, other: "ArgumentsForm", argument: str) -> bool:
        """Whether an argument's inputs stand for the same cells in the other form."""

        def layout(form: "ArgumentsForm") -> Iterator[Any]:
            for node in (
                form.tree.root.child(argument).walk() if (argument,) not in form.inputs else ()
            ):
                yield node.path, form.inputs.get(node.path)
                # A row whose text has changed may be another row.
                if isinstance(node.value, str) and any(isinstance(key, int) for key in node.path):
                    yield node.value

        return list(layout(self)) == list(layout(other))

    def _with_currency(self, node: Node) -> str:
        text, unit = as_typed(self.data[self.inputs[node.path]]), node.unit
        is_bare = unit and unit.is_known and text.strip()[-1:].isdigit()
        return f"{text} {unit.currency}".rstrip() if unit and is_bare else text or _("empty")


def _members_of(node: Node) -> list[Node]:
    """An object's members, with the missing ones that a reviewer may fill in."""
    missing = (
        node.child(name) for name in node.keywords.get("properties", {}) if name not in node.value
    )
    return [*node.children, *(member for member in missing if member.is_editable)]


def _room_for(tree: Tree) -> float:
    """How many controls a page may draw. It grows with what the agent sent, and no faster."""
    return min(
        LARGEST_TREE, _LEAST_ROOM + len(exact_json.dumps([tree.root.value, tree.schema.root]))
    )


def _controls_in(argument: Node, most: float) -> float:
    """What an argument's inputs and their options would take, counting just past `most`."""
    if size_of(argument.value, LARGEST_TREE) > LARGEST_TREE:
        return math.inf
    controls, left = 0.0, [argument]
    while left and controls <= most:
        node = left.pop()
        listed = node.keywords.get("properties" if isinstance(node.value, dict) else "enum", ())
        controls += 1 + len(listed) / _OPTIONS_PER_CONTROL
        if isinstance(listed, list):
            controls += len(str([listed, node.keywords.get("enumNames")])) / _LETTERS_PER_CONTROL
        inside = _members_of(node) if isinstance(node.value, dict) else node.children
        left += (child for child in inside if child.holds_editable)
    return controls


def _blank_value(node: Node, counter: Iterator[int]) -> Any:
    """What a new row holds before anything is typed: its defaults."""
    keywords, size = node.keywords, next(counter)
    if "default" in keywords:
        return keywords["default"]
    if len(keywords.get("enum", ())) == 1:
        return keywords["enum"][0]
    is_row = isinstance(node.path[-1], int)
    types = types_in(keywords) - ({"null"} if is_row else set())
    if types == {"array"} and not is_row:
        return []
    if (
        types != {"object"}
        or len(node.path) > _DEEPEST_BLANK
        or size > _LARGEST_BLANK
        or not node.parent
    ):
        return MISSING
    empty = node.parent.child(node.path[-1], {})
    blanks = {
        name: _blank_value(empty.child(name), counter)
        for name in empty.keywords.get("properties", {})
    }
    return {name: value for name, value in blanks.items() if value is not MISSING}


def _as_count(text: Any) -> int:
    return int(text) if isinstance(text, str) and text.isdecimal() and len(text) < 7 else 0
