"""Comparing a value with a policy's texts. Each comparison's work is linear in the two."""

import operator
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from approvals.policies.doubts import Cause, Doubt, Outcome
from approvals.policies.spelling import folded, loosely
from supervaize.protocol import exact_json
from supervaize.protocol.policies import Operator
from supervaize.protocol.values import ORDINARY_NUMBER, PLAIN_NUMBER

_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}
_FINDERS: dict[Operator, Callable[[str, str], bool]] = {
    Operator.STARTS_WITH: str.startswith,
    Operator.ENDS_WITH: str.endswith,
    Operator.CONTAINS: operator.contains,
}
# A percent sign that was itself encoded, any number of times.
_ENCODED_PERCENT = re.compile(r"%(?:25)+")
# In an address, a segment also ends at a query, a fragment or a parameter.
_PARENT = re.compile(r"(?:^|[/:])\.\.(?:[/?#;]|$)")
_ROOT = re.compile(r"(/)|(~)|([a-z]:|[a-z][a-z0-9+.]*:/)|")


class Values:
    """The values of an `is` or an `is one of`, indexed so that their number adds no work."""

    def __init__(self, values: Sequence[str]) -> None:
        self._texts = {value.strip() for value in values}
        self._truths = {_TRUTHS.get(text.casefold()) for text in self._texts}
        numerals = {text for text in self._texts if ORDINARY_NUMBER.fullmatch(text)}
        self._numbers = set(map(Decimal, numerals))
        self._word_meanings = {one for text in self._texts - numerals for one in _meanings(text)}
        self._meanings = self._word_meanings | {one for text in numerals for one in _meanings(text)}

    def include(self, value: Any) -> Outcome:
        if isinstance(value, bool):
            return value in self._truths or (None in self._truths and Doubt(Cause.WRONG_TYPE))
        if exact_json.is_number(value):
            is_listed = Decimal(str(value)) in self._numbers
            return is_listed or (bool(self._word_meanings) and Doubt(Cause.WRONG_TYPE))
        if not isinstance(value, str):
            return Doubt(Cause.WRONG_TYPE)
        is_numeral = ORDINARY_NUMBER.fullmatch(value.strip())
        if value in self._texts or (is_numeral and Decimal(value) in self._numbers):
            return True
        alike = self._word_meanings if is_numeral else self._meanings
        return not alike.isdisjoint(_meanings(value)) and Doubt(Cause.SPELLING)


def find(how: Operator, value: Any, wanted: str) -> Outcome:
    """Whether a value starts with, ends with or contains a text, or lies within a folder."""
    if not isinstance(value, str):
        return Doubt(Cause.WRONG_TYPE)
    if how in (Operator.STARTS_WITH, Operator.WITHIN) and leaves_its_folder(value):
        return Doubt(Cause.PARENT_FOLDER)
    if how == Operator.WITHIN:
        return _is_within(value, wanted.strip())
    if (has := _FINDERS[how])(value, wanted):
        return True
    # All texts hold the empty one, so a text of hyphens alone keeps them.
    forms: list[Callable[[str], str]] = [loosely if loosely(wanted) else folded]
    if how == Operator.STARTS_WITH:
        forms.append(_tidied)
    is_alike = any(form(wanted) and has(form(value), form(wanted)) for form in forms)
    return is_alike and Doubt(Cause.SPELLING)


def leaves_its_folder(path: str) -> bool:
    return bool(_PARENT.search(_decoded(path)))


def _is_within(path: str, folder: str) -> Outcome:
    decoded_path, decoded_folder = _decoded(path), _decoded(folder)
    if _root_of(decoded_path) != _root_of(decoded_folder):
        return Doubt(Cause.OTHER_ROOT)
    # A backslash is part of a file's name, unless the folder itself is written as on Windows.
    slashes = r"[/\\]" if "\\" in folder else "/"
    if _is_under(path, folder, slashes):
        return True
    return _is_under(loosely(decoded_path), loosely(decoded_folder), "/") and Doubt(Cause.SPELLING)


def _is_under(path: str, folder: str, slashes: str) -> bool:
    def segments(text: str) -> list[str]:
        root = ["/"] if re.match(slashes, text) else []
        return [*root, *(part for part in re.split(slashes, text) if part not in ("", "."))]

    above = segments(folder)
    return segments(path)[: len(above)] == above


def _decoded(path: str) -> str:
    """A path as a careless server might read it: unescaped, and with one kind of slash."""
    return folded(unquote(_ENCODED_PERCENT.sub("%", folded(path)))).replace("\\", "/")


def _tidied(path: str) -> str:
    return re.sub(r"/(?:\.?/)+", "/", loosely(_decoded(path))).removeprefix("./")


def _root_of(decoded_path: str) -> int | None:
    """Which kind of root it begins at: a slash, a home folder, a drive or scheme, or none."""
    found = _ROOT.match(decoded_path)
    return found.lastindex if found else None


def _meanings(text: str) -> set[object]:
    """What a text might stand for: itself in any spelling, a truth, or a number."""
    ungrouped = folded(text).replace("'", "")
    meanings: set[object] = {ungrouped.replace("-", ""), _TRUTHS.get(ungrouped, ungrouped)}
    for reading in (ungrouped.replace(",", ""), ungrouped.replace(".", "").replace(",", ".")):
        if PLAIN_NUMBER.fullmatch(reading):
            meanings.add(Decimal(reading))
    return meanings
