"""Searching for words in any order, whatever their case and accents, alike on both databases."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, reduce
from itertools import islice
from operator import or_
from typing import Any, TypeVar

from django.contrib.admin.utils import get_fields_from_path
from django.core.exceptions import ValidationError
from django.db.models import Q, QuerySet

from approvals.forms import parsing
from supervaize.protocol import exact_json
from supervaize.protocol.values import format_number
from supervaize.workspaces import masking
from supervaize.workspaces.written import WrittenField

# A column, one of its values, and the words that a list shows for it.
Label = tuple[str, str, str]
_Rows = TypeVar("_Rows", bound=QuerySet[Any])
MOST_WORDS = 12
_MOST_CHECKED = 10_000
_AMOUNT = re.compile(r"(\d+)[.,](\d{2,3})", re.ASCII)
_ACCENTS = "[\u0300-\u036f]"
# Unicode does not take these apart.
_STRUCK_THROUGH = str.maketrans("øłđı", "oldi")
_LONGEST_ACCENTED = 40


def found(
    rows: _Rows, query: str, columns: Sequence[str], labels: Sequence[Label] = (), *, most: int
) -> _Rows:
    """The rows in which each word is in one column or another, or in a value's label.

    Words inside a secret do not count. Give the rows filtered and in order, since only the first
    `most` of them are then sure to be found.
    """
    words = [_Word(word, labels) for word in query.split()]
    rows = rows.filter(*(word.in_any(columns) for word in words))
    mask = masking.current().blanking()
    if not (words and mask.markers):
        return rows
    is_written = {
        column: isinstance(get_fields_from_path(rows.model, column)[-1], WrittenField)
        for column in (*columns, *(label[0] for label in labels))
    }

    def is_in_sight(row: dict[str, Any]) -> bool:
        stored = {column: _as_stored(row[column]) for column in is_written}
        seen = {c: _as_stored(mask(row[c])) if is_written[c] else stored[c] for c in stored}
        return seen == stored or all(word.is_in(seen, columns) for word in words)

    candidates = rows.prefetch_related(None).values("pk", *is_written).iterator(100)
    keys = (row["pk"] for row in candidates if is_in_sight(row))
    return rows.filter(pk__in=[*islice(keys, min(most, _MOST_CHECKED))])


class _Word:
    def __init__(self, word: str, labels: Sequence[Label]) -> None:
        # As it is in a column of JSON too, and as a page's 89.90 is stored in minor units.
        self._forms = {word, exact_json.dumps(word)[1:-1]}
        # As it was copied from a page, with what stood around it.
        word = word.strip("():,·") or word
        self._forms |= {word, *_as_plain_number(word)}
        if amount := _AMOUNT.fullmatch(word):
            self._forms |= {f"{amount[1]}.{amount[2]}", f":{(amount[1] + amount[2]).lstrip('0')}"}
        self._labelled = [
            (column, value)
            for column, value, label in labels
            if word.casefold() in label.casefold().split()
        ]

    def in_any(self, columns: Sequence[str]) -> Q:
        # Neither SQLite nor a PostgreSQL with no locale knows accents, or other letters' cases.
        lookups = [
            ("icontains", form) if _is_code(form) else ("regex", _pattern(form))
            for form in self._forms
        ]
        holding = ((f"{column}__{how}", text) for column in columns for how, text in lookups)
        return reduce(or_, map(Q, (*self._labelled, *holding)))

    def is_in(self, row: dict[str, str], columns: Sequence[str]) -> bool:
        return any(row[column] == value for column, value in self._labelled) or any(
            re.search(_pattern(form), row[column]) for form in self._forms for column in columns
        )


def _as_stored(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else exact_json.dumps(value)


def _as_plain_number(word: str) -> list[str]:
    """A number that was typed with separators or a currency's sign, such as €1,841.00."""
    if not word.replace(".", "").isdecimal() and len(word) < _LONGEST_ACCENTED:
        with suppress(ValidationError):
            return [format_number(parsing.read_number(parsing.split_currency(word)[0]))]
    return []


def _is_code(word: str) -> bool:
    """Whether a word is a number or an id, in which nobody expects accents."""
    return word.isascii() and (len(word) > _LONGEST_ACCENTED or any(map(str.isdigit, word)))


@lru_cache(maxsize=100)
def _pattern(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)
    if len(composed) > _LONGEST_ACCENTED or _is_code(text):
        return "".join(map(_in_any_case, composed))
    return "".join(map(_with_any_accent, composed))


def _in_any_case(letter: str) -> str:
    cases = {letter, letter.lower(), letter.upper(), letter.casefold(), letter.upper().lower()}
    forms = {unicodedata.normalize(form, case) for case in cases for form in ("NFC", "NFD")}
    return f"(?:{'|'.join(map(re.escape, sorted(forms)))})"


def _with_any_accent(letter: str) -> str:
    alike = _letters_by_base().get(_base_of(letter), "")
    return f"[{alike}]{_ACCENTS}*" if letter in alike and len(alike) > 2 else _in_any_case(letter)


def _base_of(letter: str) -> str:
    bare = re.sub(_ACCENTS, "", unicodedata.normalize("NFD", letter))
    return bare.casefold().translate(_STRUCK_THROUGH)


@cache
def _letters_by_base() -> dict[str, str]:
    """The Latin, Greek and Cyrillic letters that differ only in case and accents."""
    letters: dict[str, str] = defaultdict(str)
    for letter in filter(str.isalpha, map(chr, (*range(0x530), *range(0x1E00, 0x2000)))):
        letters[_base_of(letter)] += letter
    return {base: alike for base, alike in letters.items() if len(base) == 1}
