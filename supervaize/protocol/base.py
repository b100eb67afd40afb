"""The two kinds of model: messages to the server, and documents from it."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import format_decimal, format_time

_REPORTED_ERRORS = 20
# Stored fingerprints cover these even at their defaults. Never add to them.
_FINGERPRINTED_DEFAULTS = (
    "Action.arguments",
    "CaseNodeUpdate.is_final",
    "JobInstructions.stop_on_error",
    "Reviewers.teams",
    "Reviewers.users",
)
_PLAINER = {
    "extra_forbidden": "Unknown key. Check its spelling.",
    "missing": "This key is required.",
    "model_type": "Expected a JSON object.",
    "dict_type": "Expected a JSON object.",
}


class Message(BaseModel):
    """Something sent to the server. An unknown key is refused: a typo must not pass for silence."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def read(cls, data: Any, *, at: str = "") -> Self:
        """Validate `data`, naming each fault by its path below `at`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            faults: dict[str, list[str]] = {}
            for fault in error.errors(include_url=False)[:_REPORTED_ERRORS]:
                cause = _PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
                faults.setdefault(_path(at, fault["loc"], data), []).append(cause)
            raise Invalid.of(faults) from None

    def as_json(self, *, omit: Sequence[str] = (), defaults: bool = True) -> dict[str, Any]:
        """The keys that hold a value, with free-form JSON left untouched.

        A stored fingerprint is made without `defaults`, so that a new key leaves it the same.
        """
        unsaid = {} if defaults else self._unsaid()
        return {
            key: _plain(value, defaults)
            for key, value in vars(self).items()
            if value is not None and key not in omit and value != unsaid.get(key)
        }

    @classmethod
    @cache
    def _unsaid(cls) -> dict[str, Any]:
        """The defaults that a fingerprint leaves out."""
        return {
            key: field.get_default(call_default_factory=True)
            for key, field in cls.model_fields.items()
            if f"{cls.__name__}.{key}" not in _FINGERPRINTED_DEFAULTS
        }


class Document(BaseModel):
    """Something the server returns. Unknown keys pass, so an old SDK can read a new server."""

    model_config = ConfigDict(extra="ignore")


def _plain(value: Any, defaults: bool, *, top: bool = True) -> Any:
    if isinstance(value, Message):
        return value.as_json(defaults=defaults)
    if isinstance(value, datetime):
        return format_time(value)
    if isinstance(value, Decimal) and top:
        return format_decimal(value)
    if isinstance(value, list):
        return [_plain(item, defaults, top=False) for item in value]
    if isinstance(value, dict) and any(isinstance(item, Message) for item in value.values()):
        return {key: _plain(item, defaults) for key, item in value.items()}
    return value


def _path(prefix: str, location: tuple[int | str, ...], data: Any) -> str:
    """A fault's location as a dotted path, with a form field named rather than numbered."""
    parts = [prefix] if prefix else []
    for key in location:
        label = str(key)
        if isinstance(data, dict):
            data = data.get(key)
        elif isinstance(data, list) and isinstance(key, int):
            data = data[key]
            if isinstance(data, dict) and isinstance(data.get("name"), str):
                label = data["name"][:200] or label
        parts.append(label)
    return ".".join(parts) or "body"
