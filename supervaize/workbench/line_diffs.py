"""Two versions of a text, drawn as the lines that go and the lines that come."""

import re
from collections.abc import Iterator
from typing import Any

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.translation import ngettext

from approvals.actions import alignment
from supervaize.workspaces.masking import masked
from supervaize.workspaces.written import highlighted

_CONTEXT = 3
# The word for the old text in an argument's name, and the word for the new in its sibling's.
_NEWER = {"old": "new", "before": "after", "original": "updated", "search": "replace"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_LONGEST_NAME = 40


def pairs_in(members: Any) -> Iterator[tuple[str, str]]:
    """The names of an object's old and new texts, such as `old_string` and `new_string`."""
    for name, old in members.items() if isinstance(members, dict) else ():
        if isinstance(old, str) and len(name) <= _LONGEST_NAME:
            newer = _WORD.sub(_newer_word, name)
            if newer != name and can_compare(old, members.get(newer)):
                yield name, newer


def can_compare(old: Any, new: Any) -> bool:
    """Whether these are texts of several lines, and differ in more than a hidden secret."""
    is_text = isinstance(old, str) and isinstance(new, str)
    return is_text and ("\n" in old or "\n" in new) and masked(old) != masked(new)


def draw(old: str, new: str) -> SafeString:
    # Masked whole, since a secret may span lines.
    before, after = _lines(masked(old)), _lines(masked(new))
    # Or a line whose ending alone has changed would look the same on both sides.
    shows_endings = len({line.endswith("\r") for line in (*before[:-1], *after[:-1])}) > 1
    shows_endings |= old.endswith("\r") != new.endswith("\r")
    lines: list[tuple[str, str]] = []
    for run in alignment.runs(before, after):
        if run.is_same:
            is_first, is_last = not lines, (run.old.stop, run.new.stop) == (len(before), len(after))
            lines += _context(before[run.old], is_first=is_first, is_last=is_last)
        else:
            lines += [("del", line) for line in before[run.old]]
            lines += [("ins", line) for line in after[run.new]]
    drawn = (
        (tag, highlighted((line if shows_endings else line.removesuffix("\r")).replace("\r", "␍")))
        for tag, line in lines
    )
    markup = format_html_join("", "<{0}>{1}</{0}>", drawn)
    return format_html('<pre class="diff">{}</pre>', markup)


def _lines(text: str) -> list[str]:
    return text.split("\n") if text else []


def _context(lines: list[str], *, is_first: bool, is_last: bool) -> list[tuple[str, str]]:
    """Unchanged lines, of which only those near a change are shown."""
    head, tail = 0 if is_first else _CONTEXT, 0 if is_last else _CONTEXT
    left_out = len(lines) - head - tail
    if left_out < 2:
        return [("span", line) for line in lines]
    gap = ngettext("%d unchanged line", "%d unchanged lines", left_out) % left_out
    kept = [("span", line) for line in (*lines[:head], *lines[head + left_out :])]
    return [*kept[:head], ("small", gap), *kept[head:]]


def _newer_word(found: re.Match[str]) -> str:
    word = found[0]
    newer = _NEWER.get(word.lower())
    if newer is None:
        return word
    return newer.upper() if word.isupper() else newer.title() if word.istitle() else newer
