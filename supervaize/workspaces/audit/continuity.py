"""Checking that one verified audit export continues another. Needs no Django."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import facts, hashing, listed_values
from supervaize.workspaces.audit.export_format import Verified, read_lines
from supervaize.workspaces.audit.hashing import Line
from supervaize.workspaces.audit.listed_values import Path

# What erasing calls a request, in place of its id.
_ERASED_REQUEST = re.compile(r"request \d+|pruned request [\da-f]{12}")
_MADE_LATER = (
    "That export was made after this one, so an erasure may have come between. "
    "Give --after the file that was made first."
)


def require_continues(
    earlier: Verified, earlier_lines: Iterable[str], later: Verified, later_lines: Iterable[str]
) -> list[int]:
    """Raise Invalid unless the later one repeats the earlier one's events, or follows its last.

    Returns the events to which erasing has added amounts, whose units the earlier one lacks.
    """
    if (earlier.workspace, earlier.public_key) != (later.workspace, later.public_key):
        raise Invalid("The earlier export is of another workspace, or signed with another key.")
    if later.last_sequence < earlier.last_sequence:
        raise Invalid(
            f"This export ends at event {later.last_sequence}, "
            f"and the earlier one went on to {earlier.last_sequence}."
        )
    if later.first_sequence > earlier.last_sequence + 1:
        raise Invalid(f"Event {earlier.last_sequence + 1} is in neither export.")
    follows = later.first_sequence == earlier.last_sequence + 1
    if follows and later.previous_hash != earlier.last_hash:
        raise Invalid(f"Event {later.first_sequence} does not follow the earlier export's last.")
    start = max(earlier.first_sequence, later.first_sequence)
    with_new_amounts = []
    for then, now in zip(_from(start, earlier_lines), _from(start, later_lines), strict=False):
        if not _is_same_event(then, now):
            cause = f"Event {now['sequence']} is not as the earlier export has it."
            is_newer = str(earlier.exported_at) > str(later.exported_at)
            raise Invalid(f"{cause} {_MADE_LATER}" if is_newer else cause)
        if "amounts" in now["details"] and "amounts" not in then["details"]:
            with_new_amounts.append(now["sequence"])
    return with_new_amounts


def _from(sequence: int, lines: Iterable[str]) -> Iterator[Line]:
    return (line for _, line in read_lines(lines) if line.get("sequence", 0) >= sequence)


def _is_same_event(then: Line, now: Line) -> bool:
    if then["hash"] != now["hash"] or hashing.is_salted(then) != hashing.is_salted(now):
        return False
    if hashing.is_salted(now) or "erased" not in now:
        return True
    # Nothing can be worked out from this hash any more, but the earlier export has the event.
    return exact_json.same(
        [then["at"], then["event"], facts.kept_name(then["actor"]), *_left_of(then, now)],
        [now["at"], now["event"], now["actor"], now["subject"], now["details"]],
    )


def _left_of(then: Line, now: Line) -> tuple[str, dict[str, Any]]:
    """The subject and the details that erasing leaves of an event from before 0.3.0."""
    event, subject, details = then["event"], then["subject"], then["details"]
    if "erased" in then and not facts.is_trimmed(event, details):
        return subject, details
    if facts.is_trimmed(event, now["details"]):
        find = listed_values.in_change if event in facts.OF_A_RULE else listed_values.in_notes
        return subject, listed_values.erased(details, _erased_in(now["details"], find(details)))
    kept = facts.kept_details(event, details)
    if facts.may_gain_amounts(event) and "amounts" in now["details"]:
        kept["amounts"] = now["details"]["amounts"]
    if event.startswith(facts.ABOUT_A_REQUEST) and _ERASED_REQUEST.fullmatch(str(now["subject"])):
        return now["subject"], kept
    return facts.kept_subject(event, subject), kept


def _erased_in(details: dict[str, Any], paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        # Where the shape differs, the comparison that follows fails.
        with suppress(LookupError, TypeError):
            if listed_values.text_at(details, path) == listed_values.ERASED:
                yield path
