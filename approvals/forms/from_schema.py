"""Form fields made from JSON Schema: an input for an argument, or a whole `form_schema`."""

from typing import Any

from approvals.actions.money import as_number
from approvals.actions.schema import DIGITS, NUMERIC, allows, choices_in, types_in
from approvals.actions.tree import LONGEST_TITLE, Node, Tree
from approvals.forms.answer_field import SchemaField
from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import AnswerSpec, FieldType, FormSpec
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.values import abridged, format_number

_BY_FORMAT = {
    "decimal": FieldType.DECIMAL,
    DIGITS: FieldType.DECIMAL,
    "date": FieldType.DATE,
    "time": FieldType.TIME,
    "date-time": FieldType.DATETIME,
    "email": FieldType.EMAIL,
}
_BY_TYPE = {"boolean": FieldType.BOOLEAN, "integer": FieldType.INTEGER, "number": FieldType.FLOAT}
_PYTHON_TYPES = {"object": "dict", "array": "list"}


def field_spec(node: Node, **overrides: Any) -> SchemaField:
    """The input for a node. It reads the type; bounds are left to validating the whole."""
    keywords = node.keywords
    current = node.value if node.is_present else keywords.get("default")
    types = types_in(keywords) - {"null"}
    described: dict[str, Any] = {
        "name": str(node.path[-1]),
        "label": node.label,
        "description": node.help_text,
        "default": current,
        "unit": node.unit,
        "is_argument": node.tree.is_action,
        "is_digits": "format" in keywords.keys() - node.declared.keys(),
        **_input_for(node, types, current),
    }
    if step := as_number(keywords.get("multipleOf")):
        described["places"] = max(-int(step.normalize().as_tuple().exponent), 0)
    return SchemaField.model_construct(**described | overrides)


def form_of_schema(schema: dict[str, Any]) -> FormSpec:
    """A `form_schema` as a form. Raises Invalid unless it is a flat object."""
    root = Tree({}, schema).root
    names = root.declared.get("properties", {})
    if types_in(root.declared) - {"object"} or len(names) > limits.FORM_FIELDS:
        raise Invalid.at(
            "form_schema", f"Give an object with up to {limits.FORM_FIELDS} properties."
        )
    required = root.declared.get("required", ())
    if unknown := [name for name in required if name not in names]:
        raise Invalid.at("form_schema.required", f"There is no property {unknown[0]!r}.")
    fields: list[Any] = [_form_field(root.child(name), name in required) for name in names]
    return FormSpec.model_construct(answer=AnswerSpec.model_construct(fields=fields))


def _form_field(node: Node, required: bool) -> SchemaField:
    at = f"form_schema.properties.{node.path[0]}"
    if (node.declared.get(MONEY_KEYWORD) or {}).get("currency_from"):
        raise Invalid.at(at, "In a form, x-money takes a fixed currency, not currency_from.")
    spec = field_spec(node, required=required)
    if "array" in types_in(node.declared) and (choices := _choices(node.child(0))):
        multiple = {"field_type": FieldType.MULTIPLE_CHOICE, "choices": choices, "type": None}
        return spec.model_copy(update=multiple)
    if spec.kind == FieldType.JSON:
        raise Invalid.at(at, "Give it the type string, number, integer or boolean, or choices.")
    return spec


def _input_for(node: Node, types: set[str], current: Any) -> dict[str, Any]:
    if choices := _choices(node):
        return {"field_type": FieldType.CHOICE, "choices": choices}
    if types >= NUMERIC:
        types = types - {"integer"}
    if len(types) > 1:
        is_decimal = types & NUMERIC and isinstance(current, str) and as_number(current) is not None
        if is_decimal:
            return {"field_type": FieldType.DECIMAL}
        types = {name for name in types if allows({name}, current)}
    kind = types.pop() if len(types) == 1 else None
    if kind == "string":
        return {"field_type": _text_input(node, current)}
    if kind in _BY_TYPE:
        return {"field_type": _BY_TYPE[kind]}
    return {"field_type": FieldType.JSON, "type": _PYTHON_TYPES.get(kind or "")}


def _text_input(node: Node, current: Any) -> FieldType:
    if node.unit and (current is None or as_number(current) is not None):
        return FieldType.DECIMAL
    field_type = _BY_FORMAT.get(node.keywords.get("format", ""), FieldType.CHAR)
    # Our input for a time of day takes no offset.
    has_offset = isinstance(current, str) and any(sign in current for sign in "+-Zz")
    return FieldType.CHAR if field_type == FieldType.TIME and has_offset else field_type


def _choices(node: Node) -> list[list[Any]]:
    choices = {
        exact_json.fingerprint(value): [value, title]
        for value, title in choices_in(node.declared)
        if value is not None
    }
    if len(choices) > limits.FIELD_CHOICES or any(
        isinstance(v, dict | list) for v, _ in choices.values()
    ):
        return []
    for choice in choices.values():
        if node.unit and choice[0] is choice[1] and (amount := as_number(choice[0])) is not None:
            choice[1] = node.unit.describe(amount)
        elif node.tree.is_action:
            choice[:] = titled_choice(*choice)
    return list(choices.values())


def titled_choice(value: Any, title: Any) -> list[Any]:
    """A choice for an argument. Its value is shown too, since the agent wrote the title."""
    text = format_number(value) if exact_json.is_number(value) else str(value)
    is_same = not isinstance(title, str) or title.casefold() == text.casefold()
    return [value, title if is_same else f"{abridged(title, LONGEST_TITLE)} ({text})"]
