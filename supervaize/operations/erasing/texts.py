"""Finding a text in what is stored: in any letter case or Unicode form, and at word boundaries."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any
from urllib.parse import unquote, unquote_plus

from approvals.policies.spelling import folded
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec, FormSpec
from supervaize.protocol.jobs import CaseRecord, JobRecord
from supervaize.protocol.steps import Step

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|[nrt])")
# An IBAN, or an international telephone number, is the same however it is grouped.
_FREELY_GROUPED = re.compile(r"[a-z]{2}\d\d[a-z\d]{11,30}|\+\d{8,15}")
# In another long number, the places of the gaps may tell two customers apart.
_LONG_NUMBER = re.compile(r"\d{9,}")
_GAP = "[ ()-]"
_APOSTROPHES = str.maketrans("\u2018\u2019\u02bc", "'''")
# Neither is anybody's text, so a customer called Case is not found in each `case_id`.
_OUR_ID = re.compile(r"[a-z]{1,10}[_-]([0-9a-f]{32,40})")
_OUR_KEYS = {"record", "echoed", "properties", "type", "items", "attempt", "note", "failed"}
_OUR_RECORDS = (RequestRecord, JobRecord, CaseRecord, Step, FormSpec, FieldSpec)
# These scripts put no space between words.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")


class Texts:
    def __init__(self, texts: Iterable[str]) -> None:
        self._sought = [_fold(text) for text in texts]
        if not all(any(map(str.isalnum, text)) for text in self._sought):
            raise Invalid.at("matching", "Each text needs a letter or a digit.")
        self._patterns = [*map(_pattern_of, self._sought)]

    def are_in(self, value: Any) -> bool:
        """Whether one of the texts is in a text, a number, or any key or value of some JSON."""
        if isinstance(value, dict):
            return self.are_in([*value.keys() - _our_keys(), *value.values()])
        if isinstance(value, list | tuple):
            return any(map(self.are_in, value))
        if not (value and isinstance(value, str)) and not exact_json.is_number(value):
            return False
        if ours := _OUR_ID.fullmatch(str(value)):
            return value in self._sought or ours[1] in self._sought
        readings = map(_fold, _readings(str(value)))
        return any(_holds(text, sought) for text in readings for sought in self._patterns)


@cache
def _our_keys() -> set[str]:
    """The keys of our records, and of the records inside those."""
    schemas = [model.model_json_schema(by_alias=False) for model in _OUR_RECORDS]
    schemas += [inner for schema in schemas for inner in schema.get("$defs", {}).values()]
    return _OUR_KEYS.union(*(schema.get("properties", ()) for schema in schemas))


def _readings(text: str) -> Iterator[str]:
    """A text as it is, and with the escapes of an address, a page or a program undone."""
    yield text
    if "%" in text or "+" in text:
        yield (once := unquote_plus(text))
        if "%" in once:
            yield unquote_plus(once)
    if "&" in text:
        yield html.unescape(text)
    if "\\" in text:
        yield _ESCAPE.sub(lambda found: chr(int(found[1] or found[2] or "20", 16)), text)
    if "\\x" in text:
        yield unquote(text.replace("\\x", "%"))


def _fold(text: str) -> str:
    words = text.lower().translate(_APOSTROPHES).split()
    is_plain = (word.isascii() and word.isprintable() for word in words)
    return " ".join(w if plain else folded(w) for w, plain in zip(words, is_plain, strict=True))


def _pattern_of(sought: str) -> re.Pattern[str]:
    groups = [*filter(None, re.split(_GAP, sought))]
    if _FREELY_GROUPED.fullmatch(compact := "".join(groups)):
        groups = [*compact]
    elif not _LONG_NUMBER.fullmatch(compact):
        groups = [sought]
    return re.compile(f"{_GAP}{{0,2}}".join(map(re.escape, groups)))


def _holds(text: str, sought: re.Pattern[str]) -> bool:
    at = -1
    while found := sought.search(text, at + 1):
        at, end = found.span()
        if not (
            _joins(text[max(at - 1, 0) : at], text[at])
            or _joins(text[end - 1], text[end : end + 1])
        ):
            return True
    return False


def _joins(left: str, right: str) -> bool:
    """Whether two neighbouring characters are of one word. An underscore parts words."""
    return all(
        char
        and unicodedata.category(char)[0] in "LNM"
        and not unicodedata.name(char, "").startswith(_UNSPACED)
        for char in (left, right)
    )
