"""A reviewer's changes to an action's editable arguments."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError

from approvals.actions import paths, validation
from approvals.actions.money import as_number
from approvals.actions.schema import NUMERIC, allows, type_of, types_in
from approvals.actions.tree import MISSING, Node, Tree
from approvals.declarations import outgoing
from approvals.forms import parsing
from approvals.forms.answer_field import SchemaField
from approvals.forms.fields import field_for
from approvals.forms.from_schema import field_spec, titled_choice
from approvals.models import ApprovalRequest
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec, FieldType
from supervaize.protocol.values import format_number


def check_editable(tree: Tree) -> None:
    """Refuse an editable path that names nothing, as a misspelt one would."""
    for pattern in _naming_nothing([tree.root], paths.merged(tree.patterns)):
        raise Invalid.at("editable", f"{paths.dotted(pattern)!r} is no argument of the action.")


def read_edits(
    request: ApprovalRequest, arguments: dict[str, Any], fields: dict[str, Any]
) -> dict[str, Any]:
    """The top-level arguments that change. Raises Invalid for a change that is not allowed.

    A form field of an editable argument's name stands for that argument.
    """
    if not arguments and not request.editable:
        return {}
    tree = request.argument_tree()
    form_fields = {
        spec.name: spec for spec in request.form_spec.answer.fields if spec.name in request.editable
    }
    edits = {}
    for name in {**arguments, **form_fields}:
        node, form_field = tree.root.child(name), form_fields.get(name)
        offered = (
            [_read(node, arguments[name], "arguments", form_field)] if name in arguments else []
        )
        if form_field and fields.get(name) is not None:
            offered.append(_read(node, fields[name], "fields", form_field))
        if len(offered) == 2 and not _is_same(node, *offered):
            raise Invalid.at(f"arguments.{name}", "The form's field of this name says otherwise.")
        if offered and not exact_json.same(offered[0], node.value):
            edits[name] = offered[0]
    return edits


def validate_edits(request: ApprovalRequest, edits: dict[str, Any]) -> None:
    """Hold the edited arguments, with those that were left alone, to the action's schema."""
    if edits:
        edited = {**request.arguments, **edits}
        exact_json.check_item_size(edited, "The edited action")
        tree = request.argument_tree(edited)
        validation.validate(tree, at="arguments")
        if request.run and request.declaration.run:
            outgoing.build(request.declaration.run, tree)


def input_spec(node: Node, form_field: FieldSpec | None = None) -> SchemaField:
    """The input for an editable value. A form's list of choices or date of that name serves it."""
    spec = field_spec(node)
    if form_field and form_field.kind in (FieldType.CHOICE, FieldType.DATE) and not node.unit:
        try:
            read = field_for(form_field).clean(node.value)
        except ValidationError:
            return spec
        if exact_json.same(read, node.value):
            keys = ("description", "widget")
            given = {key: value for key in keys if (value := getattr(form_field, key))}
            given["label"] = node.labelled(form_field.label) if form_field.label else spec.label
            given["choices"] = [titled_choice(*pair) for pair in form_field.labelled_choices()]
            return spec.model_copy(update={**given, "field_type": form_field.kind})
    return spec


def spelt_as(form_field: FieldSpec, edit: str, proposed: Any) -> Any:
    """An edited argument as the form's field of its name spells it: 25/12/2027 is 2027-12-25."""
    spec: dict[str, Any] = dict(form_field) | {"default": proposed, "is_argument": True}
    return field_for(SchemaField.model_construct(**spec)).clean(edit)


def may_be_null(node: Node) -> bool:
    types = types_in(node.keywords)
    return not types or "null" in types


def _naming_nothing(nodes: list[Node], branches: paths.Branches) -> Iterator[paths.Pattern]:
    """The starts of the patterns that lead nowhere from any of these nodes."""
    parts = {part: rest for part, rest in branches.items() if part is not None}
    if not parts or any(node.value is None or not node.is_present for node in nodes):
        return
    objects = [node for node in nodes if isinstance(node.value, dict)]
    # Rows share their declared properties, so one row stands for all that have those.
    declaring = {id(node.declared.get("properties")): node for node in objects}.values()
    children = [
        *(child for node in nodes for child in node.children),
        *(one.child(name) for one in declaring for name in one.declared.get("properties", ())),
    ]
    below: dict[str, list[Node]] = defaultdict(list)
    for child in children:
        for part in paths.parts_for(child.path[-1]):
            below[part].append(child)
    below[paths.EACH] += [node.child(0) for node in nodes if node.value == []]
    for part, rest in parts.items():
        ends = _naming_nothing(below[part], rest) if below[part] else [()]
        yield from ((part, *end) for end in ends)


def _read(node: Node, new: Any, at: str, form_field: FieldSpec | None = None) -> Any:
    """The value that `new` stands for at this node. Raises Invalid if it may not differ so."""
    if exact_json.same(node.value, new):
        return node.value
    if node.is_editable and new is not MISSING:
        read = _clean(node, new, at, form_field)
        return node.value if _is_same(node, read, node.value) else _respelt_as(node.value, read)
    if node.is_editable and types_in(node.declared):
        return MISSING
    if node.holds_editable and isinstance(node.value, dict) and isinstance(new, dict):
        members = {
            key: _read(node.child(key), new.get(key, MISSING), at) for key in {**node.value, **new}
        }
        return {key: value for key, value in members.items() if value is not MISSING}
    if node.holds_editable and isinstance(node.value, list) and isinstance(new, list):
        if len(new) != len(node.value):
            raise _fault(node, at, "Rows cannot be added or removed here.")
        return [_read(row, item, at) for row, item in zip(node.children, new, strict=True)]
    cause = "This cannot be removed." if node.is_editable else "This argument is not editable."
    raise _fault(node, at, cause)


def _clean(node: Node, new: Any, at: str, form_field: FieldSpec | None = None) -> Any:
    """An editable value in its own type, from any spelling that its input reads."""
    if new is None:
        if may_be_null(node):
            return None
        raise _fault(node, at, "This argument cannot be emptied.")
    parent = node.parent
    assert parent
    is_numeric_text = isinstance(new, str) and as_number(node.value) is not None
    if type_of(new) != type_of(node.value) and not is_numeric_text:
        # The schema may offer another branch for a value of this type.
        other = parent.child(node.path[-1], new)
        node = other if allows(types_in(other.declared), new) else node
    spec = input_spec(node, form_field)
    try:
        is_text = isinstance(new, str) and new.strip()
        if spec.kind == FieldType.INTEGER and is_text and not spec.unit:
            parsing.read_typed_number(new, whole=True)
        cleaned = field_for(spec).clean(new)
    except ValidationError as error:
        raise _fault(node, at, " ".join(error.messages)) from None
    if cleaned is None:
        return _clean(node, None, at)
    if type(new) is int and cleaned == new and "number" in types_in(node.declared):
        return new
    return _with_declared_types(parent.child(node.path[-1], cleaned), at)


def _with_declared_types(node: Node, at: str) -> Any:
    """The value, with each part in its declared type. A part that has it is left as it is."""
    if isinstance(node.value, dict):
        return {child.path[-1]: _with_declared_types(child, at) for child in node.children}
    if isinstance(node.value, list):
        return [_with_declared_types(child, at) for child in node.children]
    types = types_in(node.declared)
    if not types or allows(types, node.value) or node.value is None:
        return node.value
    try:
        return field_for(field_spec(node)).clean(node.value)
    except ValidationError as error:
        raise _fault(node, at, " ".join(error.messages)) from None


def _respelt_as(old: Any, new: Any) -> Any:
    """`new`, with a number such as 1E+3 put back where its input had written it in full."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: _respelt_as(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [*map(_respelt_as, old, new), *new[len(old) :]]
    are_numbers = exact_json.is_number(old) and exact_json.is_number(new)
    return old if are_numbers and str(new) == format_number(old) else new


def _is_same(node: Node, left: Any, right: Any) -> bool:
    """Whether two values are one, as "60.5" and "60.50" are where the schema says a decimal.

    Anywhere else they differ: "1.10" and "1.1" may be two versions.
    """
    if isinstance(left, str) and isinstance(right, str) and (number := as_number(left)) is not None:
        declared = types_in(node.declared) & NUMERIC or node.declared.get("format") == "decimal"
        if node.unit or declared:
            return number == as_number(right)
    return exact_json.same(left, right)


def _fault(node: Node, at: str, cause: str) -> Invalid:
    return Invalid.at(paths.dotted((at, *node.path)), cause)
