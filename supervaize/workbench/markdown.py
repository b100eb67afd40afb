"""An agent's Markdown, rendered so that nothing in it is joined, dropped or renumbered."""

import html
import re

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.token import Token

from supervaize.workbench.text import long_text
from supervaize.workspaces.masking import masked
from supervaize.workspaces.written import revealed, shown

_LONGEST = 50_000
# Each of these rules swallows characters that may mean something else: "> 5000", "[note]: x".
_LOSSY_RULES = ["image", "blockquote", "reference", "entity", "escape", "lheading", "hr", "code"]
_MARKUP = re.compile(r"[\s*`|#<>\[\]()]")
_TABLE_RULE = re.compile(r"[\s:-]*\|[\s|:-]*")
# Comparing lines without their markup would not notice the loss of such a cell.
_CELL_OF_MARKUP = re.compile(r"\| *[*`#<>\[\]()][*`#<>\[\]() ]*(\||$)", re.MULTILINE)
_BETWEEN_CELLS = re.compile(r"</t[hd]>\n")
_BEFORE_ITEM_TEXT = re.compile(r'(<span class="marker">[^<]*</span> )\n')


class _Parser(MarkdownIt):
    """Leaves an address as it was written, since it is shown beside its link."""

    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


_parser = (
    _Parser("commonmark", {"html": False, "breaks": True}).enable("table").disable(_LOSSY_RULES)
)


def render(source: str) -> SafeString:
    """Markdown as HTML. If anything but its markup would be lost, it is shown as plain text."""
    source = masked(source)
    if len(source) > _LONGEST:
        return long_text(source)
    tokens = [part for token in _parser.parse(source) for part in _block(token)]
    rendered = _parser.renderer.render(tokens, _parser.options, {}).replace("<br />\n", "<br>")
    rendered = _BEFORE_ITEM_TEXT.sub(r"\1", rendered)
    if _lines(_text_of(rendered)) != _lines(source) or _CELL_OF_MARKUP.search(source):
        return shown(source)
    return mark_safe(revealed(rendered))


def _block(token: Token) -> list[Token]:
    # Table alignment comes as an inline style, which the page's policy forbids.
    token.attrs.pop("style", None)
    if token.children:
        token.children = _inline(token.children)
    if token.type.startswith("heading_"):
        token.tag = "h3"
    # A marker is shown as written: "9." may be an invoice's line, "-" a sign and "#" a word.
    if token.type == "list_item_open" or (token.type == "heading_open" and token.markup == "#"):
        return [token, _marker(token.info + token.markup)]
    if token.type == "fence" and token.info.strip():
        label, token.info = _html(f'<p class="quiet">{escape(token.info)}</p>\n'), ""
        return [label, token]
    if token.type == "table_open":
        return [_html('<div class="scroll" tabindex="0">'), token]
    return [token, _html("</div>")] if token.type == "table_close" else [token]


def _inline(tokens: list[Token]) -> list[Token]:
    kept: list[Token] = []
    opened: list[int] = []
    for place, token in enumerate(tokens):
        kept.append(token)
        if token.nesting == 1:
            opened.append(place)
        elif token.nesting == -1:
            start = opened.pop()
            opener = tokens[start]
            if token.type == "link_close":
                opener.attrSet("rel", "noopener noreferrer nofollow")
                if opener.markup != "autolink":
                    kept.append(Token("text", "", 0, content=f" ({opener.attrs['href']})"))
            elif not _is_emphasis(tokens, start, place):
                for side in (opener, token):
                    side.type, side.content = "text", side.markup
    return kept


def _is_emphasis(tokens: list[Token], start: int, end: int) -> bool:
    """Whether asterisks stand around whole words. In 3*4*5 and __init__, the marks are text."""
    before = "".join(_characters(token) for token in tokens[max(start - 3, 0) : start])[-1:]
    after = "".join(_characters(token) for token in tokens[end + 1 : end + 4])[:1]
    is_apart = (not before or before in " \t\n(\"'") and (not after or after in " \t\n.,:;!?)\"'")
    inside = "".join(map(_characters, tokens[start + 1 : end]))
    # Not count(*) or *.bak, and not 2 *3* 4.
    is_words = inside[:1] not in ").,;:/\\=" and inside[-1:] not in "(/\\"
    is_factor = tokens[start].markup == "*" and not any(map(str.isalpha, inside))
    return "*" in tokens[start].markup and is_apart and is_words and not is_factor


def _characters(token: Token) -> str:
    return "\n" if token.type.endswith("break") else token.content


def _marker(text: str) -> Token:
    return _html(f'<span class="marker">{escape(text)}</span> ')


def _html(markup: str) -> Token:
    return Token("html_inline", "", 0, content=markup)


def _text_of(rendered: str) -> str:
    lined = _BETWEEN_CELLS.sub(" ", rendered).replace("<br>", "\n")
    return html.unescape(re.sub("<[^<>]*>", "", lined))


def _lines(text: str) -> list[str]:
    """Each line's characters, apart from spaces and markup."""
    lines = (line for line in re.split(r"\r\n?|\n", text) if not _TABLE_RULE.fullmatch(line))
    return [content for line in lines if (content := _MARKUP.sub("", line))]
