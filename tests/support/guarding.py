"""Small guarded functions."""

from types import FunctionType

import pytest

from supervaize.sdk import requires_approval


def asked(function, *args, editable=("value",), **kwargs):
    """Asks, and returns a function that makes the same call again."""
    guarded = requires_approval(id="r", editable=list(editable), timeout=0)(function)
    with pytest.raises(TimeoutError):
        guarded(*args, **kwargs)
    return lambda: guarded(*args, **kwargs)


def taking(annotation, scope=None):
    """A function of one annotated argument. An annotation in quotes is looked up in `scope`."""

    def echo(value):
        return [value]

    function = FunctionType(echo.__code__, scope or globals())
    # From Python 3.14, `functools.wraps` copies this instead, and setting it clears the other.
    function.__annotate__ = lambda _format: {"value": annotation}
    function.__annotations__["value"] = annotation
    return function


def in_cents(amount):
    return amount * 100
