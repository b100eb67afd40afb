"""An agent's Python values as JSON, and back."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import partial
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic_core import PydanticSerializationError, to_jsonable_python

from supervaize.protocol import exact_json, limits
from supervaize.protocol.base import Message
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import type_name
from supervaize.protocol.values import abridged, format_decimal


class ExactNumber(Decimal):
    """A JSON number that no float can hold. Unlike other decimals, it is sent back as a number."""


def read_json(text: str | bytes) -> Any:
    return exact_json.loads(text, fraction=_fraction)


def write_json(value: Any) -> bytes:
    try:
        return exact_json.dumps(plain(value)).encode()
    except UnicodeEncodeError:
        raise Invalid("Text cannot hold a lone surrogate.") from None


def plain(value: Any, depth: int = 0, *, consume: bool = True, whole: bool = False) -> Any:
    """A Python value as JSON values. Decimals become strings, so that no reader can round them.

    Without `consume`, a stream or an iterator is refused, since reading it would use it up.
    With `whole`, a model inside a model shows all of its fields, whatever type it was declared as.
    """
    if not consume and isinstance(value, Iterator):
        raise Invalid(f"A {type(value).__name__} can be read only once.")
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, str | int | ExactNumber):
        return value
    if isinstance(value, float | Decimal):
        if not math.isfinite(value):
            raise Invalid(f"{value} is not a JSON number. Send None or a string instead.")
        return value if isinstance(value, float) else format_decimal(value)
    if depth > limits.JSON_DEPTH:
        raise Invalid(f"This value is nested more than {limits.JSON_DEPTH} levels deep.")
    inner = partial(plain, consume=consume, whole=whole)
    if isinstance(value, Mapping):
        converted = {str(plain(key)): inner(item, depth + 1) for key, item in value.items()}
        if len(converted) < len(value):
            raise Invalid("Two keys of one dictionary have the same spelling in JSON.")
        return converted
    if isinstance(value, list | tuple):
        return [inner(item, depth + 1) for item in value]
    return inner(simpler(value, whole=whole), depth)


def simpler(value: Any, *, whole: bool = False) -> Any:
    """A value one step nearer to JSON, such as a model's fields as a dict."""
    if isinstance(value, Message):
        return value.as_json()
    if isinstance(value, type) or get_origin(value):
        return type_name(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        # In one order, or a replay in another process would see other content.
        return sorted((plain(item, whole=whole) for item in value), key=exact_json.dumps)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, BaseModel):
        dumped = value.model_dump(by_alias=True, polymorphic_serialization=whole or None)
        return _with_subclass_fields(value, dumped) if whole else dumped
    try:
        return to_jsonable_python(value)
    except (PydanticSerializationError, ValueError):
        raise Invalid(f"A {type(value).__name__} cannot be sent as JSON.") from None


def storable_text(text: str, length: int = 10_000) -> str:
    """The start of a text, with an escape for each character that the server would refuse."""
    return exact_json.escape_unstorable(abridged(text, length))


def _with_subclass_fields(value: Any, dumped: Any) -> Any:
    """A dump, with the fields that pydantic drops from a plain dataclass's subclass."""
    if isinstance(value, list | tuple) and isinstance(dumped, list | tuple):
        is_alike = len(value) == len(dumped)
        return [*map(_with_subclass_fields, value, dumped)] if is_alike else dumped
    if not isinstance(dumped, dict):
        return dumped
    members = value if isinstance(value, Mapping) else {}
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        members = {
            field.serialization_alias or name: getattr(value, name) for name, field in fields
        }
    elif dataclasses.is_dataclass(value):
        members = simpler(value)
        dumped = dumped if is_pydantic_dataclass(type(value)) else members | dumped
    return {key: _with_subclass_fields(members.get(key), item) for key, item in dumped.items()}


def _fraction(text: str) -> float | Decimal:
    number = float(text)
    return number if Decimal(repr(number)) == Decimal(text) else ExactNumber(text)
