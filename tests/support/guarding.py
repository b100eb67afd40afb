"""Small guarded functions."""

import pytest

from supervaize.sdk import requires_approval


def asked(function, *args, editable=("value",), **kwargs):
    """Asks, and returns a function that makes the same call again."""
    guarded = requires_approval(id="r", editable=list(editable), timeout=0)(function)
    with pytest.raises(TimeoutError):
        guarded(*args, **kwargs)
    return lambda: guarded(*args, **kwargs)


def taking(annotation):
    def echo(value):
        return [value]

    echo.__annotations__["value"] = annotation
    return echo


def in_cents(amount):
    return amount * 100
