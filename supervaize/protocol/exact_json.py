"""JSON that keeps key order, large integers and every digit of a fraction."""

import hashlib
import re
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any, NoReturn

import simplejson

from supervaize.protocol import limits
from supervaize.protocol.errors import Invalid, TooLarge

# PostgreSQL refuses both in text, so they are refused on SQLite too.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_COMPACT = simplejson.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), namedtuple_as_object=False
)
_TOO_DEEP = f"JSON is nested more than {limits.JSON_DEPTH} levels deep."


def dumps(value: Any, *, indent: int | None = None) -> str:
    if indent:
        return simplejson.dumps(value, ensure_ascii=False, indent=indent)
    return _COMPACT.encode(value)


def loads(text: str | bytes, *, fraction: Callable[[str], Any] = Decimal) -> Any:
    """Read JSON that we wrote ourselves. Use `parse` for anyone else's."""
    return _decoder(fraction).decode(text if isinstance(text, str) else text.decode())


def parse(text: str, *, depth: int | None = limits.JSON_DEPTH) -> Any:
    """Read untrusted JSON, refusing whatever could not be stored and returned as sent."""
    try:
        value = simplejson.loads(
            text.removeprefix("\ufeff"),
            parse_float=Decimal,
            parse_constant=_refuse_constant,
            object_pairs_hook=_refuse_repeated_keys,
        )
    except RecursionError:
        raise Invalid(_TOO_DEEP) from None
    except simplejson.JSONDecodeError as error:
        raise Invalid(f"Not valid JSON: {error}.") from None
    except (ValueError, ArithmeticError):
        raise Invalid("A number in the JSON is too long to read. Send it as a string.") from None
    _check(value, (), depth)
    return value


def escape_unstorable(text: str) -> str:
    """Escape NUL and lone surrogates, for diagnostics that must be kept whatever they hold."""
    return UNSTORABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def fingerprint(value: Any) -> str:
    """A digest that ignores key order and compares numbers by value, strings exactly."""
    return hashlib.sha256(dumps(_canonical(value)).encode()).hexdigest()


def same(left: Any, right: Any) -> bool:
    return bool(_canonical(left) == _canonical(right))


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def check_item_size(value: Any, what: str) -> None:
    size = len(dumps(value).encode())
    if size > limits.ITEM_BYTES:
        raise TooLarge(f"{what} is {size:,} bytes; the limit is {limits.ITEM_BYTES:,} (1 MiB).")


@cache
def _decoder(fraction: Callable[[str], Any]) -> simplejson.JSONDecoder:
    return simplejson.JSONDecoder(parse_float=fraction)


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return ["object", [[key, _canonical(value[key])] for key in sorted(value)]]
    if isinstance(value, list | tuple):
        return ["array", [_canonical(item) for item in value]]
    if is_number(value):
        # Decimal.normalize() would round to the context's precision.
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        return ["number", sign, kept, int(exponent) + len(digits) - len(kept)] if kept else ["zero"]
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise Invalid(f"{name} is not a JSON number. Send null or a string instead.")


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise Invalid.at(escape_unstorable(key), "This key appears twice in one object.")
        result[key] = value
    return result


def _check(value: Any, path: tuple[str | int, ...], depth: int | None) -> None:
    if isinstance(value, str):
        if found := UNSTORABLE.search(value):
            where = escape_unstorable(".".join(map(str, path))) or "body"
            what = "a NUL character" if found[0] == "\x00" else "a lone surrogate"
            raise Invalid.at(where, f"Text cannot hold {what} (U+{ord(found[0]):04X}).")
    elif isinstance(value, dict | list):
        if depth and len(path) >= depth:
            raise Invalid(_TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check(key, (*path, key), depth)
            _check(item, (*path, key), depth)
