"""Between a guarded function's Python values and the JSON that a reviewer approves."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from supervaize.protocol import exact_json, limits
from supervaize.protocol.values import PLAIN_NUMBER
from supervaize.sdk.wire import plain

_FIELD_TYPES = {"date": "DateField", "time": "TimeField", "date-time": "DateTimeField"}
_BOUNDS = {
    "minimum": "min_value",
    "exclusiveMinimum": "min_value",
    "maximum": "max_value",
    "exclusiveMaximum": "max_value",
}


def as_annotated(value: Any, annotation: Any) -> Any:
    """100 for a Decimal becomes Decimal(100), which a reviewer may then make 60.50."""
    if isinstance(value, Iterator):
        value = list(value)
    try:
        typed = TypeAdapter(annotation or Any).validate_python(value)
    except (ValidationError, PydanticUserError):
        return value
    if isinstance(typed, Iterator):
        return value
    is_as_given = type(typed) is type(value) and repr(typed) == repr(value)
    return value if is_as_given else typed


def edited(original: Any, approved: Any, annotation: Any) -> Any:
    """The approved value in the argument's type. Raises ValueError if it has no such form."""
    value = _typed_like(original, approved)
    try:
        wanted = annotation or (Any if original is None else type(original))
        value = TypeAdapter(wanted).validate_python(value)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
    except PydanticUserError:
        raise ValueError("Its type cannot be built from JSON") from None
    value = list(value) if isinstance(value, Iterator) else value
    if not _means(plain(value), approved):
        raise ValueError("Its type would turn it into another value")
    return value


def form_field(name: str, value: Any, annotation: Any) -> dict[str, Any] | None:
    """What the annotation demands beyond JSON's types, so that a wrong edit is never approved."""
    try:
        schema = TypeAdapter(annotation or type(value)).json_schema()
    except PydanticUserError:
        return None
    rule = schema.get("anyOf", [schema])[0]
    rule = schema["$defs"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule
    rule, shown = rule.get("anyOf", [rule])[0], plain(value)
    choices = [choice for choice in rule.get("enum", []) if choice is not None]
    if shown in choices and len(choices) <= limits.FIELD_CHOICES:
        return {"name": name, "choices": choices}
    is_naive = isinstance(value, datetime) and value.tzinfo is None
    if (
        rule.get("format") in _FIELD_TYPES
        and isinstance(value, date | time | None)
        and not is_naive
    ):
        return {"name": name, "field_type": _FIELD_TYPES[rule["format"]]}
    bounds = {ours: rule[theirs] for theirs, ours in _BOUNDS.items() if theirs in rule}
    if bounds and isinstance(value, int | float | Decimal | None):
        return {"name": name, "field_type": "DecimalField", **bounds}
    return None


def _typed_like(original: Any, approved: Any) -> Any:
    """JSON forgets types that an annotation such as `dict` or a base class cannot bring back."""
    if exact_json.same(plain(original), approved):
        return original
    if isinstance(original, Mapping) and isinstance(approved, dict):
        keys = {str(plain(key)): key for key in original}
        return {
            keys.get(name, name): _typed_like(original[keys[name]], item) if name in keys else item
            for name, item in approved.items()
        }
    if isinstance(original, list | tuple) and original and isinstance(approved, list):
        last = len(original) - 1
        return [_typed_like(original[min(at, last)], item) for at, item in enumerate(approved)]
    if type(original) not in (str, int, float, bool, type(None)):
        with suppress(ValidationError, PydanticUserError):
            typed = TypeAdapter(type(original)).validate_python(approved)
            return typed if _means(plain(typed), approved) else approved
    return approved


def _means(shown: Any, approved: Any) -> bool:
    """Whether all that was approved is there, however it is spelled."""
    if isinstance(shown, dict) and isinstance(approved, dict):
        return all(key in shown and _means(shown[key], item) for key, item in approved.items())
    if isinstance(shown, list) and isinstance(approved, list):
        # A set comes back in its own order.
        orders = (approved, sorted(approved, key=exact_json.dumps))
        return len(shown) == len(approved) and any(all(map(_means, shown, one)) for one in orders)
    return bool(_value_of(shown) == _value_of(approved))


def _value_of(spelled: Any) -> Any:
    if exact_json.is_number(spelled) or (
        isinstance(spelled, str) and PLAIN_NUMBER.fullmatch(spelled)
    ):
        return Decimal(str(spelled))
    if not isinstance(spelled, str):
        return spelled
    try:
        return datetime.fromisoformat(spelled)
    except ValueError:
        return spelled.casefold()
