"""Reading a function's signature, even if it names types that exist only for type checkers."""

import inspect
import sys
import typing
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are evaluated on first use, which would raise NameError for such a type.
    _OPTIONS: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _OPTIONS: dict[str, Any] = {}


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, **_OPTIONS)


def resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """An annotation with its strings evaluated, and `Any` for each name that is not defined."""
    if annotation is inspect.Signature.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    undefined: dict[str, Any] = {}
    while True:
        try:
            return typing.get_type_hints(holder, scope, undefined, include_extras=True)["value"]
        except NameError as error:
            if not error.name or error.name in undefined:
                return Any
            undefined[error.name] = Any
        # As for `bank.Account` or `Page[int]`, where `Any` cannot stand in.
        except (AttributeError, TypeError):
            return Any
