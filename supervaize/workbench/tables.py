"""JSON as tables, for someone who does not read JSON, with inputs where a reviewer may edit."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.utils import formats, timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.actions.diffs import label_of
from approvals.actions.schema import choices_in
from approvals.actions.summary import in_words
from approvals.actions.tree import Node, Tree, size_of
from approvals.forms.arguments import LARGEST_TREE, ArgumentsForm, Rows
from approvals.forms.wording import readable_json
from supervaize.protocol import exact_json
from supervaize.protocol.values import PLAIN_NUMBER, read_time
from supervaize.workbench.text import long_text
from supervaize.workspaces.masking import is_our_word, masked
from supervaize.workspaces.written import revealed, shown

_LARGE_AMOUNT = re.compile(r"(-?)([1-9]\d{4,17})(\.\d+(?: [A-Z]{3})?| [A-Z]{3})", re.ASCII)
_LONG_TEXT = 1200
_MOST_COLUMNS = 30
_DIGITS_IN_INPUT, _LETTERS_IN_INPUT = 5, 12
_MEMBER = '<tr><th scope="row">{}</th><td>{}</td></tr>'
# A table of rows needs the whole width, so its name goes above it.
_WIDE_MEMBER = '<tr><td colspan="2" class="wide"><span class="label">{}</span>{}</td></tr>'
_SCROLLING = '<div class="scroll"'


def data_table(value: Any, form: ArgumentsForm | None = None) -> SafeString:
    """Draw a JSON value, or a node of an action's arguments with `form`'s inputs in place."""
    node = value if isinstance(value, Node) else Tree(value).root
    return _Drawing(form).draw(node)


class _Drawing:
    def __init__(self, form: ArgumentsForm | None) -> None:
        self._form = form

    def draw(self, node: Node) -> SafeString:
        if size_of(node.value, LARGEST_TREE) <= LARGEST_TREE:
            return self._value(node)
        if isinstance(node.value, dict) and not node.path and len(node.value) <= _MOST_COLUMNS:
            return self._members(node, self.draw)
        note = _("This is too large for a table. Any amounts in it are stored values.")
        hint = format_html('<p class="hint">{}</p>', note) if node.tree.schema.root else ""
        return format_html("{}{}", hint, long_text(readable_json(node.value)))

    def _value(self, node: Node) -> SafeString:
        form = self._form
        # The input of a top-level argument is beside the decision's buttons.
        if form and len(node.path) > 1 and node.path in form.inputs:
            return self._input(node, form)
        rows = form.rows.get(node.path) if form else None
        if isinstance(node.value, list) and (node.value or rows):
            return self._list(node, rows)
        if isinstance(node.value, dict) and self._children(node):
            return self._members(node, self._value)
        return _scalar(node)

    def _children(self, node: Node) -> list[Node]:
        return self._form.members.get(node.path, node.children) if self._form else node.children

    def _members(self, node: Node, draw: Any) -> SafeString:
        children = self._children(node)
        rows = [
            format_html(_WIDE_MEMBER if drawn.startswith(_SCROLLING) else _MEMBER, heading, drawn)
            for heading, drawn in zip(_headings(children), map(draw, children), strict=True)
        ]
        return format_html('<table class="data">{}</table>', mark_safe("".join(rows)))

    def _list(self, node: Node, rows: Rows | None) -> SafeString:
        items = [*node.children, *(rows.added if rows else ())]
        cells = [
            {child.path[-1]: child for child in self._children(item)}
            if isinstance(item.value, dict)
            else {}
            for item in items
        ]
        columns = {key: child for row in reversed(cells) for key, child in row.items()}
        keys = list(dict.fromkeys(key for row in cells for key in row))
        is_alike = (
            all(cells)
            and 0 < len(keys) <= _MOST_COLUMNS
            and 2 * sum(map(len, cells)) >= len(keys) * len(cells)
        )
        if not is_alike and not rows:
            drawn = ((self._value(item),) for item in items)
            return format_html(
                '<ul class="data">{}</ul>', format_html_join("", "<li>{}</li>", drawn)
            )
        headings = _headings([columns[key] for key in keys]) if is_alike else [shown(node.label)]
        labels = [columns[key].label for key in keys] if is_alike else [node.label]
        lines = []
        for item, row in zip(items, cells, strict=True):
            places = [row.get(key) for key in keys] if is_alike else [item]
            drawn_cells = [self._value(place) if place else "" for place in places]
            lines.append(
                self._row(item, list(zip(map(revealed, labels), drawn_cells, strict=True)), rows)
            )
        return format_html(
            '<div class="scroll" tabindex="0" role="group" aria-label="{}"><table class="rows">'
            '<thead><tr><th scope="col">{}</th>{}</tr></thead><tbody>{}</tbody></table></div>'
            '<p class="line">{}</p>',
            revealed(label_of(node)) or _("Table"),
            _("Row"),
            _each('<th scope="col">{}</th>', [*headings, *([_("Remove")] if rows else [])]),
            mark_safe("".join(lines)),
            _footer(node, rows),
        )

    def _row(self, item: Node, cells: list[Any], rows: Rows | None) -> SafeString:
        index = int(item.path[-1])
        if rows:
            tick = '<input type="checkbox" name="{}" value="{}" aria-label="{}"{}>'
            label = _("Remove %s") % revealed(label_of(item))
            checked = " checked" if index in rows.removed else ""
            cells = [
                *cells,
                (_("Remove"), format_html(tick, rows.remove_name, index, label, checked)),
            ]
        # On a phone, a row with inputs is stacked, and each cell shows its own heading.
        drawn = format_html_join("", '<td data-label="{}">{}</td>', cells)
        return format_html('<tr><th scope="row">{}</th>{}</tr>', index + 1, drawn)

    def _input(self, node: Node, form: ArgumentsForm) -> SafeString:
        field = form[form.inputs[node.path]]
        widget = field.field.widget
        if hasattr(widget, "choices"):
            widget.choices = [(value, revealed(str(label))) for value, label in widget.choices]
        attrs: dict[str, Any] = {
            "aria-label": revealed(label_of(node)),
            "autofocus": node.path == form.focus,
        }
        notes = []
        if field.errors:
            error = '<span class="error" id="{}_error">{}</span>'
            notes.append(format_html(error, field.auto_id, shown(" ".join(map(str, field.errors)))))
        # An input cannot show a currency, a hidden character, or more than fits in it.
        held = "" if hasattr(widget, "choices") else str(field.initial or "")
        room = _DIGITS_IN_INPUT if "inputmode" in widget.attrs else _LETTERS_IN_INPUT
        if node.amount is not None or revealed(held) != held or len(held) > room:
            notes.append(_quiet(_scalar(node)))
        elif node.unit:
            notes.append(_quiet(node.unit.currency if node.unit.is_known else _("stored value")))
        markup = '<div class="cell{}">{}{}</div>'
        return format_html(
            markup,
            " invalid" if field.errors else "",
            field.as_widget(attrs=attrs),
            _each("{}", notes),
        )


def _quiet(text: Any) -> SafeString:
    return format_html('<span class="quiet">{}</span>', text)


def _each(markup: str, items: Iterable[Any]) -> SafeString:
    return format_html_join("", markup, zip(items))


def _headings(nodes: list[Node]) -> list[SafeString]:
    """Each node's label and help. Where two share a title, their names tell them apart."""
    shared = Counter(node.label for node in nodes)
    return [
        format_html(
            "{}{}",
            shown(f"{node.label} ({node.path[-1]})" if shared[node.label] > 1 else node.label),
            format_html("<small>{}</small>", shown(node.help_text)) if node.help_text else "",
        )
        for node in nodes
    ]


def _footer(node: Node, rows: Rows | None) -> SafeString:
    count = ngettext("%d row", "%d rows", len(node.value)) % len(node.value)
    footer = _quiet(count)
    if rows is None:
        return footer
    return format_html(
        '{}<input type="hidden" name="{}" value="{}">'
        '<button class="btn small" name="add_row" value="{}">{}</button>',
        *(footer, rows.count_name, len(rows.added), rows.name, _("Add a row")),
    )


def _scalar(node: Node) -> SafeString:
    value = node.value
    if node.path and is_our_word(node.path[-1], value):
        return escape(value)
    if (hidden := masked(value)) != value:
        return long_text(hidden) if len(hidden) > _LONG_TEXT else shown(hidden)
    if node.unit and node.amount is not None:
        note = node.unit.note(node.amount)
        beside = format_html(' <span class="quiet">({})</span>', shown(note)) if note else ""
        return format_html("{}{}", _number(str(node.unit.amount(node.amount))), beside)
    if not node.is_present or value in (None, "", [], {}):
        word = _("none") if value is None else _("empty") if node.is_present else _("not set")
        return _quiet(word)
    text = in_words(node)
    for choice, title in choices_in(node.declared) if "enumNames" in node.declared else ():
        if title != choice and exact_json.same(choice, value):
            return format_html('{} <span class="quiet">({})</span>', shown(title), shown(text))
    if node.declared.get("format") == "date-time":
        # One with no offset names no moment, and stays as it is.
        with suppress(ValueError):
            local = formats.date_format(timezone.localtime(read_time(value)), "j M Y, H:i T")
            return format_html('{} <span class="quiet">({})</span>', local, shown(text))
    if len(text) > _LONG_TEXT:
        return long_text(text)
    if PLAIN_NUMBER.fullmatch(text) and len(text) < 30:
        return _number(text)
    return format_html('<span class="text">{}</span>', shown(text))


def _number(text: str) -> SafeString:
    digits: Any = escape(text)
    if amount := _LARGE_AMOUNT.fullmatch(text):
        # Gaps by style rather than by a character, so that it copies and reads as it is.
        first, *groups = f"{int(amount[2]):,}".split(",")
        spaced = _each('<span class="thousands">{}</span>', groups)
        digits = format_html("{}{}{}{}", amount[1], first, spaced, amount[3])
    return format_html('<span class="number">{}</span>', digits)
