"""Agents' text as HTML in which nothing hides and nothing runs."""

import re
import unicodedata
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from markdown_it import MarkdownIt

from supervaize.protocol import exact_json

_NOT_PLAIN = re.compile(r"[^\t\n\r\x20-\x7e]+")
_MARKER = re.compile(r"⟦U\+[0-9A-F]{4,6}⟧")
_REGIONAL_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
# Letters and marks by category, which draw nothing.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")
_LARGE_AMOUNT = re.compile(r"(-?)([1-9]\d{4,17})(\.\d+)", re.ASCII)
_JOINERS = "\u200c\u200d"
_LONGEST_MARKDOWN = 50_000
_LONG_TEXT = 1200
_LARGEST_TABLE = 300

_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("image")


def revealed(text: str) -> str:
    """The text, with a marker for each character that draws nothing or reorders its neighbours."""
    return _NOT_PLAIN.sub(_reveal_run, text)


def shown(value: object) -> SafeString:
    escaped = escape(revealed(str(value)))
    return mark_safe(_MARKER.sub(r'<mark class="hidden-character">\g<0></mark>', escaped))


def markdown(source: str) -> SafeString:
    if len(source) > _LONGEST_MARKDOWN:
        return _long_text(source)
    tokens = _markdown.parse(source)
    for token in tokens:
        if token.type.startswith("heading_"):
            token.tag = "h3"
        # Table alignment comes as an inline style, which the page's policy forbids.
        token.attrs.pop("style", None)
        for child in token.children or ():
            if child.type == "link_open":
                child.attrSet("rel", "noopener noreferrer nofollow")
    # Revealed afterwards, because Markdown decodes entities such as &#x202E;.
    return mark_safe(revealed(_markdown.renderer.render(tokens, _markdown.options, {})))


def data_table(value: Any) -> SafeString:
    """Render JSON as tables, for someone who does not read JSON."""
    if _size(value, _LARGEST_TABLE) > _LARGEST_TABLE:
        return _long_text(exact_json.dumps(value, indent=2))
    return _draw(value)


def _draw(value: Any) -> SafeString:
    if isinstance(value, dict) and value:
        rows = ((shown(key), _draw(item)) for key, item in value.items())
        cells = format_html_join("", '<tr><th scope="row">{}</th><td>{}</td></tr>', rows)
        return format_html('<table class="data">{}</table>', cells)
    if isinstance(value, list) and value:
        items = format_html_join("", "<li>{}</li>", ((_draw(item),) for item in value))
        return format_html('<ol class="data">{}</ol>', items)
    if isinstance(value, bool):
        return escape(_("Yes") if value else _("No"))
    if value in (None, "", [], {}):
        return format_html(
            '<span class="quiet">{}</span>', _("none") if value is None else _("empty")
        )
    if len(text := str(value)) > _LONG_TEXT:
        return _long_text(text)
    if amount := _LARGE_AMOUNT.fullmatch(text):
        # Gaps by style rather than by a character, so that it copies and reads as it is.
        first, *groups = f"{int(amount[2]):,}".split(",")
        spaced = format_html_join("", '<span class="thousands">{}</span>', zip(groups))
        return format_html(
            '<span class="text">{}{}{}{}</span>', amount[1], first, spaced, amount[3]
        )
    return format_html('<span class="text">{}</span>', shown(text))


def _long_text(text: str) -> SafeString:
    return format_html('<pre class="long" tabindex="0">{}</pre>', shown(text))


def _size(value: Any, most: int) -> int:
    size = 1
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        size += _size(item, most - size)
        if size > most:
            break
    return size


def _reveal_run(match: re.Match[str]) -> str:
    run = match[0]
    in_flags = {at for flag in _REGIONAL_FLAG.finditer(run) for at in range(*flag.span())}
    return "".join(
        f"⟦U+{ord(char):04X}⟧" if at not in in_flags and _hides(run, at) else char
        for at, char in enumerate(run)
    )


def _hides(run: str, at: int) -> bool:
    char = run[at]
    if char in _JOINERS:
        # Emoji sequences, and Arabic and Indic scripts, need them between two of their own.
        neighbours = run[max(at - 1, 0) : at] + run[at + 1 : at + 2]
        return len(neighbours) < 2 or any(c < "\u0600" or c in _JOINERS for c in neighbours)
    if "\ufe00" <= char <= "\ufe0f" or "\U000e0100" <= char <= "\U000e01ef":
        keycap = run[at + 1 : at + 2] == "\u20e3"
        return not keycap and (at == 0 or unicodedata.category(run[at - 1]) == "Mn")
    return char in _BLANKS or unicodedata.category(char) in ("Cc", "Cf", "Zl", "Zp")
