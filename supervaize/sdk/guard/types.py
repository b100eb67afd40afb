"""Between a guarded function's Python values and the JSON that a reviewer approves."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from typing import Any, get_args

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from supervaize.protocol import exact_json
from supervaize.protocol.values import PLAIN_NUMBER
from supervaize.sdk.client.wire import plain, simpler
from supervaize.sdk.guard.parameters import Parameter

_BOUND_ERRORS = ("greater_than", "less_than")
_NOT_THE_AUTHORS = ("pydantic", "contextlib", "supervaize.sdk")
# JSON has no Decimal or date for a strict type to take, and a field may be shown by its name.
_AS_SHOWN: dict[str, Any] = {"strict": False, "by_alias": True, "by_name": True}
_ANOTHER_VALUE = "would turn it into another value"


def as_shown(value: Any) -> Any:
    """An argument as JSON, with the fields of a subclass too, since the function gets those."""
    return plain(value, whole=True)


def as_annotated(value: Any, parameter: Parameter) -> Any:
    """The value in its annotated type, if that is the same value. Otherwise it stays as given.

    So 100 for a Decimal becomes Decimal(100), which a reviewer may then make 60.50. Raises
    ValueError if it breaks a bound, or a policy could approve what no person can.
    """
    if isinstance(value, Iterator):
        raise ValueError("It can be read only once. Pass a list, or name it in exclude")
    if value is None or _is_model(value) or parameter.typing_only is None:
        return value
    try:
        # A copy, since a model's validator may change the model that it is given.
        (typed,) = parameter.typing_only.validate_python((copy.deepcopy(value),))
    except ValidationError as error:
        faults = [fault for fault in error.errors() if fault["type"].startswith(_BOUND_ERRORS)]
        # After a validator, the value may be in other units than its bound.
        if faults and not parameter.validator_names:
            raise ValueError(_described(faults[0])) from None
        return value
    except Exception:  # noqa: BLE001 - unguarded, the call would have met no validator here
        return value
    is_as_given = type(typed) is type(value) and repr(typed) == repr(value)
    if is_as_given or isinstance(typed, Iterator) or not _keeps(value, typed):
        return value
    return typed


def validated(value: Any, parameter: Parameter) -> Any:
    """What the author's validators make of a value. Raises ValueError that names a broken rule."""
    if parameter.validating is None:
        return value
    try:
        (typed,) = parameter.validating.validate_python((copy.deepcopy(value),), **_AS_SHOWN)
    except ValidationError as error:
        raise ValueError(_described(error.errors()[0])) from None
    except Exception as error:
        raise ValueError(f"{_raised_in(error)}: {type(error).__name__}: {error}") from error
    return list(typed) if isinstance(typed, Iterator) else typed


def unbuildable_model(value: Any, path: list[str]) -> type | None:
    """The class of a model, on or below this path, that could not be built with an edit in it."""
    if _is_model(value):
        return None if _can_be_built_again(value) else type(value)
    members: Any = enumerate(value) if isinstance(value, list | tuple) else ()
    for key, item in value.items() if isinstance(value, Mapping) else members:
        is_on_path = not path or path[0] in ("*", str(plain(key)))
        if is_on_path and (found := unbuildable_model(item, path[1:])):
            return found
    return None


def edited(original: Any, approved: Any, parameter: Parameter) -> Any:
    """The approved value in the argument's type. Raises ValueError if it has no such form."""
    try:
        value = _typed_like(original, approved)
    except ValueError:
        raise
    except Exception as error:
        raise ValueError(f"{_raised_in(error)}: {type(error).__name__}: {error}") from error
    value = validated(_by_name(value, _aliases_in(parameter.annotation)), parameter)
    if not holds(value, approved):
        names = ", ".join(parameter.validator_names)
        raise ValueError(f"{f'The validator {names}' if names else 'Its type'} {_ANOTHER_VALUE}")
    return value


def holds(value: Any, approved: Any) -> bool:
    """Whether a Python value is exactly what some JSON says. Only its type's format may differ."""
    value = value.value if isinstance(value, Enum) else value
    value = simpler(value, whole=True) if _is_model(value) else value
    if isinstance(value, Mapping) and isinstance(approved, dict):
        members = {str(plain(key)): item for key, item in value.items()}
        same_keys = members.keys() == approved.keys()
        return same_keys and all(holds(members[key], approved[key]) for key in approved)
    if isinstance(value, set | frozenset) and isinstance(approved, list):
        is_whole = len(value) == len(approved)
        return is_whole and all(any(holds(one, item) for one in value) for item in approved)
    if isinstance(value, list | tuple) and isinstance(approved, list):
        return len(value) == len(approved) and all(map(holds, value, approved))
    if isinstance(value, str | bool) or isinstance(approved, bool):
        return exact_json.same(value, approved) and isinstance(value, bool) == isinstance(
            approved, bool
        )
    if _value_of(as_shown(value)) == _value_of(approved):
        return True
    # A UUID in capitals, or an address without its last slash, is the same to its own type.
    with suppress(ValidationError, PydanticUserError):
        is_text = isinstance(approved, str) and isinstance(as_shown(value), str)
        return is_text and bool(TypeAdapter(type(value)).validate_python(approved) == value)
    return False


def _is_model(value: Any) -> bool:
    return isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type))


def _keeps(given: Any, typed: Any) -> bool:
    """Whether typing a value left it the same. A model made from a dict is its first validation."""
    if isinstance(given, Mapping) and isinstance(typed, Mapping):
        old, new = ({str(plain(key)): side[key] for key in side} for side in (given, typed))
        return old.keys() == new.keys() and all(_keeps(old[key], new[key]) for key in old)
    if isinstance(given, list | tuple) and isinstance(typed, list | tuple):
        return len(given) == len(typed) and all(map(_keeps, given, typed))
    return (isinstance(given, Mapping) and _is_model(typed)) or holds(typed, as_shown(given))


def _described(fault: Any) -> str:
    """A pydantic error, with its place and the validator that raised it."""
    place = ".".join(map(str, fault["loc"][1:]))
    raised = fault.get("ctx", {}).get("error")
    rule = _raised_in(raised) if isinstance(raised, BaseException) else ""
    cause = fault["msg"].removeprefix("Value error, ").rstrip(".")
    return ": ".join(filter(None, (place, rule, cause)))


def _raised_in(error: BaseException) -> str:
    """The name of the author's function that an error came out of."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith(_NOT_THE_AUTHORS):
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_name if trace else ""


def _typed_like(original: Any, approved: Any) -> Any:
    """The approved JSON in the original's types, which `dict` or a base class would not restore."""
    if exact_json.same(as_shown(original), approved):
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
    if _is_model(original) and not _can_be_built_again(original):
        raise ValueError("Built again from what was shown, it would become another value")
    if type(original) not in (str, int, float, bool, type(None)):
        with suppress(ValidationError, PydanticUserError):
            typed = _built_as(type(original), approved)
            if isinstance(typed, datetime) and typed.tzinfo and original.tzinfo:
                return typed.astimezone(original.tzinfo)
            if holds(typed, approved):
                return typed
    return approved


def _can_be_built_again(model: Any) -> bool:
    """Whether a model can be built from an edit of what is shown, and then say just that."""
    if any(kind.model_computed_fields for kind in _models_in(type(model))):
        return False
    # Its own validators may raise anything.
    with suppress(Exception):
        return bool(_built_as(type(model), as_shown(model)) == model)
    return False


def _built_as(kind: type, shown: Any) -> Any:
    return TypeAdapter(kind).validate_python(_by_name(shown, _aliases_in(kind)), **_AS_SHOWN)


def _by_name(shown: Any, names: dict[str, str]) -> Any:
    """The JSON with fields' names in place of the aliases under which they were shown."""
    if isinstance(shown, dict) and names:
        return {names.get(key, key): _by_name(item, names) for key, item in shown.items()}
    return [_by_name(item, names) for item in shown] if isinstance(shown, list) and names else shown


def _aliases_in(annotation: Any) -> dict[str, str]:
    """Fields' names, by those of their aliases that pydantic writes but would not read."""
    return {
        field.serialization_alias: name
        for kind in _models_in(annotation)
        for name, field in kind.model_fields.items()
        if field.serialization_alias and field.serialization_alias != field.validation_alias
    }


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    found: list[type[BaseModel]] = []
    # The list grows.
    for part in (parts := [annotation]):
        if isinstance(part, type) and issubclass(part, BaseModel) and part not in found:
            found.append(part)
            parts += (field.annotation for field in part.model_fields.values())
        parts += get_args(part)
    return found


def _value_of(formatted: Any) -> Any:
    if exact_json.is_number(formatted) or (
        isinstance(formatted, str) and PLAIN_NUMBER.fullmatch(formatted)
    ):
        return Decimal(str(formatted))
    if not isinstance(formatted, str):
        return formatted
    try:
        return datetime.fromisoformat(formatted)
    except ValueError:
        return formatted
