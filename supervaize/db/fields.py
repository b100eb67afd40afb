"""Model fields that give back exactly what was stored, on both databases."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any, TypeVar

from django.db import models

from supervaize.protocol import exact_json
from supervaize.protocol.values import format_decimal

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)


def choices_of(values: Iterable[str]) -> list[tuple[str, str]]:
    return [(str(value), value.replace("_", " ").capitalize()) for value in values]


class ExactJSONField(models.Field[Any, Any]):
    """JSON in a text column: `jsonb` would reorder keys and respell numbers.

    Most values are empty, and skip the parser.
    """

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Any:
        if value in ("[]", "{}"):
            return [] if value == "[]" else {}
        return None if value is None else exact_json.loads(value)

    def get_prep_value(self, value: Any) -> str | None:
        if type(value) in (list, dict) and not value:
            return repr(value)
        return None if value is None else exact_json.dumps(value)


class ExactDecimalField(models.Field[_Set, _Get]):
    """A decimal in a text column: SQLite would store a numeric one as a float."""

    # From these, django-stubs works out the attribute's type, with None where it is nullable.
    _pyi_private_set_type: Decimal
    _pyi_private_get_type: Decimal

    empty_strings_allowed = False

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: Any) -> Decimal | None:
        return None if value is None else Decimal(value)

    def get_prep_value(self, value: Decimal | None) -> str | None:
        return None if value is None else format_decimal(Decimal(value))
