"""Between a guarded function's Python values and the JSON that a reviewer approves."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import date, datetime, time
from decimal import Decimal
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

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
        raise ValueError("It can be read only once. Pass a list, or name it in exclude")
    try:
        typed = TypeAdapter(annotation or Any).validate_python(value)
    except ValidationError as error:
        # Or a policy could approve what no person can.
        if (fault := error.errors()[0])["type"].startswith(("greater_than", "less_than")):
            raise ValueError(fault["msg"]) from None
        return value
    except PydanticUserError:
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
    rule, shown = _rule_of(annotation or type(value)), plain(value)
    choices = [choice for choice in rule.get("enum", []) if choice is not None]
    if 0 < len(choices) <= limits.FIELD_CHOICES and shown in (None, *choices):
        are_plain = all(isinstance(choice, str | int) for choice in choices)
        return {"name": name, "choices": choices} if are_plain else None
    if field_type := _FIELD_TYPES.get(rule.get("format", "")):
        # A form takes a moment only with an offset, and a time of day only without.
        is_aware = getattr(value, "tzinfo", None) is not None
        fits = type(value) in (date, time, datetime) and is_aware == isinstance(value, datetime)
        fits = fits and isinstance(value, datetime) == (field_type == "DateTimeField")
        return {"name": name, "field_type": field_type} if fits or value is None else None
    bounds = {ours: rule[theirs] for theirs, ours in _BOUNDS.items() if theirs in rule}
    if bounds and isinstance(value, int | float | Decimal | None):
        return {"name": name, "field_type": "DecimalField", **bounds}
    return None


def _rule_of(annotation: Any) -> dict[str, Any]:
    """The JSON schema of an annotation that names one type, with or without None."""
    if get_origin(annotation) in (Union, UnionType):
        others = [kind for kind in get_args(annotation) if kind is not type(None)]
        return _rule_of(others[0]) if len(others) == 1 else {}
    try:
        schema = TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return {}
    # A Decimal's is a number or a string, and the number has the bounds.
    rule: dict[str, Any] = schema.get("anyOf", [schema])[0]
    return rule if "anyOf" not in schema or rule.get("type") in ("number", "integer") else {}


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
    if isinstance(original, BaseModel) or is_dataclass(original):
        _require_round_trip(original)
    if type(original) not in (str, int, float, bool, type(None)):
        with suppress(ValidationError, PydanticUserError):
            typed = TypeAdapter(type(original)).validate_python(approved)
            if isinstance(typed, datetime) and typed.tzinfo and original.tzinfo:
                return typed.astimezone(original.tzinfo)
            return typed if _means(plain(typed), approved) else approved
    return approved


def _require_round_trip(original: Any) -> None:
    """An edited object is built anew, which would lose a secret or a field that is not shown."""
    with suppress(ValidationError, PydanticUserError):
        if TypeAdapter(type(original)).validate_python(plain(original)) == original:
            return
    raise ValueError("Built again from what was shown, it would become another value")


def _means(shown: Any, approved: Any) -> bool:
    """Whether this is what was approved, however it is spelled."""
    if isinstance(shown, dict) and isinstance(approved, dict):
        return shown.keys() == approved.keys() and all(_means(shown[k], approved[k]) for k in shown)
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
