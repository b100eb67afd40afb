"""Comparing a value with a policy's texts. Each comparison's work is linear in the two."""

import operator
import re
import unicodedata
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
# A path that is encoded more often than this may hide anything.
_DECODINGS = 3
# In an address, a segment also ends at a query, a fragment or a parameter.
_PARENT = re.compile(r"(?:^|[/:])\.\.(?:[/?#;]|$)")
_ROOT = re.compile(r"(/)|(~)|([a-z]:|[a-z][a-z0-9+.]*:/)|")


class Numeral(str):
    """A text that stands for a number, so that "1.10" is "1.1". A version's name is not one."""


class Values:
    """The values of an `is` or an `is one of`, indexed so that their number adds no work."""

    def __init__(self, values: Sequence[str]) -> None:
        self._texts = {value.strip() for value in values}
        self._truths = {_TRUTHS.get(text.casefold()) for text in self._texts}
        numerals = {text for text in self._texts if ORDINARY_NUMBER.fullmatch(text)}
        self._numbers = set(map(Decimal, numerals))
        self._unsigned = {text.lstrip("-") for text in numerals}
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
        is_numeral = ORDINARY_NUMBER.fullmatch(value)
        if value in self._texts:
            return True
        if is_numeral and Decimal(value) in self._numbers:
            return isinstance(value, Numeral) or Doubt(Cause.SPELLING)
        alike = self._word_meanings if is_numeral else self._meanings
        is_alike = value.lstrip("-") in self._unsigned or not alike.isdisjoint(_meanings(value))
        return is_alike and Doubt(Cause.SPELLING)


class Text:
    """The text of a `starts_with`, `ends_with`, `contains` or `within`, prepared once."""

    def __init__(self, how: Operator, wanted: str) -> None:
        self._how, self._wanted = how, wanted
        if how == Operator.WITHIN:
            # A backslash is part of a file's name, unless the folder is written as on Windows.
            self._slashes = r"[/\\]" if "\\" in wanted else "/"
            self._root = _root_of(decoded := _decoded(wanted.strip()))
            self._folder = _segments(wanted.strip(), self._slashes)
            self._loose_folder = _segments(loosely(decoded), "/")
            return
        # All texts hold the empty one, so a text of hyphens alone keeps them.
        forms: list[Callable[[str], str]] = [loosely if loosely(wanted) else folded]
        forms += [_tidied] if how == Operator.STARTS_WITH else []
        self._forms = [(form, text) for form in forms if (text := form(wanted))]

    def find_in(self, value: Any) -> Outcome:
        if not isinstance(value, str):
            return Doubt(Cause.WRONG_TYPE)
        if self._how in (Operator.STARTS_WITH, Operator.WITHIN) and _may_leave_its_folder(value):
            return Doubt(Cause.PARENT_FOLDER)
        if self._how == Operator.WITHIN:
            return self._holds(value)
        has = _FINDERS[self._how]
        if has(value, self._wanted) and not self._ends_inside_a_letter(value):
            return True
        return any(has(form(value), text) for form, text in self._forms) and Doubt(Cause.SPELLING)

    def _ends_inside_a_letter(self, value: str) -> bool:
        """Whether an accent follows the match, as it does for "Jose" in a decomposed "José"."""
        end = value.find(self._wanted) + len(self._wanted)
        is_open = self._how != Operator.ENDS_WITH and end < len(value)
        return is_open and unicodedata.combining(value[end]) > 0

    def _holds(self, path: str) -> Outcome:
        if _root_of(decoded := _decoded(path)) != self._root:
            return Doubt(Cause.OTHER_ROOT)
        if _segments(path, self._slashes)[: len(self._folder)] == self._folder:
            return True
        above = _segments(loosely(decoded), "/")[: len(self._loose_folder)]
        return above == self._loose_folder and Doubt(Cause.SPELLING)


def _may_leave_its_folder(path: str) -> bool:
    decoded = _decoded(path)
    return bool(_PARENT.search(decoded)) or unquote(decoded) != decoded


def _segments(path: str, slashes: str) -> list[str]:
    root = ["/"] if re.match(slashes, path) else []
    return [*root, *(part for part in re.split(slashes, path) if part not in ("", "."))]


def _decoded(path: str) -> str:
    """A path as a careless server might read it: unescaped, and with one kind of slash."""
    for _ in range(_DECODINGS):
        path = unquote(folded(path))
    return folded(path).replace("\\", "/")


def _tidied(path: str) -> str:
    return re.sub(r"/(?:\.?/)+", "/", loosely(_decoded(path))).removeprefix("./")


def _root_of(decoded_path: str) -> int | None:
    """The kind of root that a path has: a slash, a home folder, a drive or scheme, or none."""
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
