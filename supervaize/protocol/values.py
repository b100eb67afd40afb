"""Scalar types that mean the same in every message."""

import re
import unicodedata
from datetime import UTC, datetime
from decimal import Context, Decimal, Inexact, InvalidOperation
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from supervaize.protocol import limits
from supervaize.protocol.exact_json import is_number

_COST_PLACES = 40
_COST_CEILING = Decimal(10) ** 18
# Wide enough for any sum of valid costs; the default context rounds at 28 digits.
COST_ARITHMETIC = Context(prec=100, traps=[Inexact, InvalidOperation])

SLUG_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}"
CUT, BETWEEN_WORDS = "…", " \t\n,\"'"
_LONGEST_WORD = 5000
PLAIN_NUMBER = re.compile(r"[+-]?(\d+(?:\.\d*)?|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
# Not "007" or "1e3", which may be account numbers.
ORDINARY_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?", re.ASCII)
_TIME_EXAMPLE = "such as 2027-03-04T09:30:00Z or 2027-03-04T10:30:00+01:00"


def format_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def format_optional_time(moment: datetime | None) -> str | None:
    return format_time(moment) if moment else None


def format_decimal(number: Decimal) -> str:
    return format(number, "f")


def format_number(number: int | float | Decimal) -> str:
    """A number for a person to read: in full, unless that would take hundreds of digits."""
    exact = Decimal(str(number))
    if is_of_usual_size(exact):
        return format_decimal(exact)
    digits, _, exponent = format(exact, "e").partition("e")
    return f"{digits} \u00d7 10^{int(exponent)}"


def is_of_usual_size(number: Decimal, digits: int = limits.NUMBER_DIGITS) -> bool:
    return max(number.adjusted(), -int(number.as_tuple().exponent)) <= digits


def read_time(value: Any) -> datetime:
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise ValueError(f"Write an RFC 3339 time, {_TIME_EXAMPLE}.") from None
    if not isinstance(value, datetime):
        raise ValueError(f"Write an RFC 3339 time, {_TIME_EXAMPLE}.")
    if value.utcoffset() is None:
        raise ValueError(f"This time has no UTC offset. Add one, {_TIME_EXAMPLE}.")
    if not 1 < value.year < 9999:
        raise ValueError("The year is out of range.")
    return value.astimezone(UTC)


def _read_cost(value: Any) -> Decimal:
    is_numeric_text = isinstance(value, str) and PLAIN_NUMBER.fullmatch(value.strip())
    if not (is_numeric_text or is_number(value)):
        raise ValueError('A cost is a number or a string such as "0.05".')
    cost = Decimal(str(value))
    if not cost.is_finite() or not 0 <= cost < _COST_CEILING:
        raise ValueError("A cost is zero or more, and below 10^18.")
    if -int(cost.as_tuple().exponent) > _COST_PLACES:
        raise ValueError(f"A cost has at most {_COST_PLACES} decimal places.")
    return Decimal(format_decimal(cost.copy_abs()))


def _number_as_text(value: Any) -> Any:
    return str(value) if isinstance(value, int) and not isinstance(value, bool) else value


def _check_id(value: str) -> str:
    if any(unicodedata.category(char) == "Cc" for char in value):
        raise ValueError("An id is printable text.")
    return value


def _refuse_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Expected a number, not true or false.")
    # Converting 1e999999999 to an integer would take minutes.
    if isinstance(value, Decimal) and abs(value.adjusted()) > 30:
        raise ValueError("This number is out of range.")
    return value


def check_http_url(value: str) -> str:
    parts = urlsplit(value)
    clean = value.isprintable() and " " not in value
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or not clean:
        raise ValueError("Give a full http:// or https:// address.")
    return value


Name = Annotated[
    str, Field(min_length=1, max_length=limits.ID_LENGTH), BeforeValidator(_number_as_text)
]
Id = Annotated[Name, AfterValidator(_check_id)]
Slug = Annotated[str, Field(pattern=f"^{SLUG_PATTERN}$")]
Time = Annotated[datetime, BeforeValidator(read_time)]
Cost = Annotated[
    Decimal, BeforeValidator(_read_cost), WithJsonSchema({"type": ["string", "number"]})
]
Count = Annotated[int, Field(ge=0, le=limits.STEP_INDEX), BeforeValidator(_refuse_boolean)]
Ordinal = Annotated[int, Field(ge=1, le=limits.STEP_INDEX), BeforeValidator(_refuse_boolean)]
Seconds = Annotated[
    float, Field(gt=0, le=limits.HORIZON.total_seconds()), BeforeValidator(_refuse_boolean)
]
Hours = Annotated[
    float, Field(gt=0, le=limits.HORIZON.total_seconds() / 3600), BeforeValidator(_refuse_boolean)
]
Days = Annotated[float, Field(ge=0, le=36_500), BeforeValidator(_refuse_boolean)]
HttpUrl = Annotated[str, Field(max_length=2000), AfterValidator(check_http_url)]
JsonObject = dict[str, Any]


def abridged(text: str, length: int) -> str:
    """The start of a long text, cut between words, where a mask can still tell a secret."""
    if len(text) <= length:
        return text
    last = max(text.rfind(mark, 0, length) for mark in BETWEEN_WORDS)
    is_data = length - last > _LONGEST_WORD
    return f"{text[: length - 1 if is_data else max(last, 0)]}{CUT}"
