"""Bounds and JSON as a reviewer reads them."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

import simplejson
from django.utils import timezone

from approvals.actions.money import Unit
from supervaize.protocol import exact_json
from supervaize.protocol.values import PLAIN_NUMBER, format_number, is_of_usual_size, read_time


def bound_in_words(bound: Any, unit: Unit | None = None) -> str:
    """A bound as its input would take it: money in major units, a moment in the viewer's zone."""
    if PLAIN_NUMBER.fullmatch(text := str(bound)):
        return unit.describe(Decimal(text)) if unit else format_number(Decimal(text))
    with suppress(ValueError):
        local = timezone.localtime(read_time(bound))
        clock = local.time().isoformat("auto" if local.second or local.microsecond else "minutes")
        return f"{local.date()} {clock} ({timezone.get_current_timezone_name()})"
    return text


def readable_json(value: Any) -> str:
    """Indented JSON, with its numbers written in full."""

    def in_full(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: in_full(member) for key, member in item.items()}
        if isinstance(item, list):
            return [in_full(member) for member in item]
        is_short = isinstance(item, Decimal) and is_of_usual_size(item)
        return simplejson.RawJSON(format_number(item)) if is_short else item

    return exact_json.dumps(in_full(value), indent=2)
