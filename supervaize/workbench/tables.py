"""JSON as tables, for someone who does not read JSON, with inputs where a reviewer may edit."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django import forms
from django.utils import formats, timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.actions import paths
from approvals.actions.diffs import label_of
from approvals.actions.schema import MOST_COLUMNS
from approvals.actions.summary import in_words
from approvals.actions.sums import columns_of, numeric_columns, sums_of
from approvals.actions.tree import LONGEST_TITLE, Node, Tree, size_of
from approvals.forms.arguments import LARGEST_TREE, ArgumentsForm, Rows
from approvals.forms.wording import readable_json
from supervaize.protocol.values import PLAIN_NUMBER, abridged, read_time
from supervaize.workbench import cell_inputs, line_diffs
from supervaize.workbench.text import long_text
from supervaize.workspaces.masking import is_our_word, masked
from supervaize.workspaces.written import highlighted, revealed, shown

_LARGE_AMOUNT = re.compile(r"(-?)([1-9]\d{3,17})(\.\d+(?: [A-Z]{3})?| [A-Z]{3})", re.ASCII)
_LONG_TEXT = 1200
_DIGITS_IN_INPUT, _LETTERS_IN_INPUT = 5, 12
_MEMBER = '<tr><th scope="row">{}</th><td>{}</td></tr>'
# A table of rows or a text of several lines needs the whole width, so its name goes above it.
_WIDE_MEMBER = '<tr><td colspan="2" class="wide"><span class="label">{}</span>{}</td></tr>'
_WIDE = ('<div class="scroll"', "<pre", '<div class="cell lines')
# On a phone, a row is stacked, and each cell shows its own heading.
_CELL = '<td data-label="{}">{}</td>'
# A row's cells by their key. A row that is drawn whole has one, under None.
_Cells = dict[Any, Node]


def data_table(value: Any, form: ArgumentsForm | None = None) -> SafeString:
    """Draw a JSON value, or a node of an action's arguments with `form`'s inputs in place."""
    node = value if isinstance(value, Node) else Tree(value).root
    return _Drawing(form).draw(node)


class _Drawing:
    def __init__(self, form: ArgumentsForm | None) -> None:
        self._form = form
        self._helped: set[tuple[str, str]] = set()

    def draw(self, node: Node) -> SafeString:
        if size_of(node.value, LARGEST_TREE) <= LARGEST_TREE:
            return self._value(node)
        if isinstance(node.value, dict) and not node.path and len(node.value) <= MOST_COLUMNS:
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
        rows = []
        for child in self._children(node):
            heading, drawn = self._heading(child), draw(child)
            markup = _WIDE_MEMBER if drawn.startswith(_WIDE) else _MEMBER
            rows.append(format_html(markup, heading, drawn))
        for old, new in line_diffs.pairs_in(node.value):
            names = {"old": node.child(old).label, "new": node.child(new).label}
            heading = shown(_("What changes from %(old)s to %(new)s") % names)
            drawn = line_diffs.draw(node.value[old], node.value[new])
            rows.insert(0, format_html(_WIDE_MEMBER, heading, drawn))
        return format_html('<table class="data">{}</table>', mark_safe("".join(rows)))

    def _heading(self, node: Node) -> SafeString:
        """A node's label and help. Help that every row would repeat is given once."""
        said = (paths.generalized(node.path)[-1], node.help_text)
        if not node.help_text or said in self._helped:
            return shown(node.label)
        self._helped.add(said)
        return format_html("{}<small>{}</small>", shown(node.label), shown(node.help_text))

    def _list(self, node: Node, rows: Rows | None) -> SafeString:
        items = [*node.children, *(rows.added if rows else ())]
        table = [
            {child.name: child for child in self._children(item)}
            if isinstance(item.value, dict)
            else {}
            for item in items
        ]
        if _are_alike(table) and not any(any(line_diffs.pairs_in(item.value)) for item in items):
            columns = {key: cell for row in table for key, cell in row.items()}
            return self._table(node, columns, list(zip(items, table, strict=True)), rows)
        if rows:
            return self._table(node, {None: node}, [(item, {None: item}) for item in items], rows)
        drawn, total = _each("<li>{}</li>", map(self._value, items)), _sums(items)
        footer = format_html('<p class="sum">{} {}</p>', _("Sum"), total) if total else ""
        return format_html('<ul class="data">{}</ul>{}', drawn, footer)

    def _table(
        self, node: Node, columns: _Cells, table: list[tuple[Node, _Cells]], rows: Rows | None
    ) -> SafeString:
        labels = [revealed(abridged(cell.label, 2 * LONGEST_TITLE)) for cell in columns.values()]
        headings = [*map(self._heading, columns.values()), *([_("Remove")] if rows else [])]
        lines = []
        for item, row in table:
            drawn = [self._value(row[key]) if key in row else "" for key in columns]
            lines.append(self._row(item, list(zip(labels, drawn, strict=True)), rows))
        proposed = columns_of(node)
        return format_html(
            '<div class="scroll" tabindex="0" role="group" aria-label="{}"><table class="rows">'
            '<thead><tr><th scope="col">{}</th>{}</tr></thead><tbody>{}</tbody>{}</table></div>'
            '<p class="line">{}</p>',
            _spoken(node) or _("Table"),
            _("Row"),
            _each('<th scope="col">{}</th>', headings),
            mark_safe("".join(lines)),
            _sum_row(labels, [_sums(proposed[key]) for key in columns], is_editable=bool(rows)),
            _footer(node, rows),
        )

    def _row(self, item: Node, cells: list[Any], rows: Rows | None) -> SafeString:
        index = int(item.path[-1])
        if rows:
            tick = '<input type="checkbox" name="{}" value="{}" aria-label="{}"{}>'
            label = _("Remove %s") % _spoken(item)
            checked = " checked" if index in rows.removed else ""
            cells = [
                *cells,
                (_("Remove"), format_html(tick, rows.remove_name, index, label, checked)),
            ]
        drawn = format_html_join("", _CELL, cells)
        return format_html('<tr><th scope="row">{}</th>{}</tr>', index + 1, drawn)

    def _input(self, node: Node, form: ArgumentsForm) -> SafeString:
        field = form[form.inputs[node.path]]
        widget = field.field.widget
        attrs: dict[str, Any] = {
            "aria-label": _spoken(node),
            "autofocus": node.path == form.focus,
        }
        notes = []
        if field.errors:
            error = '<span class="error" id="{}_error">{}</span>'
            notes.append(format_html(error, field.auto_id, shown(" ".join(map(str, field.errors)))))
        # An input cannot show a currency, a hidden character, or more than fits in it.
        held = "" if hasattr(widget, "choices") else str(field.initial or "")
        room = _DIGITS_IN_INPUT if "inputmode" in widget.attrs else _LETTERS_IN_INPUT
        is_lines = isinstance(widget, forms.Textarea)
        if node.amount is not None or revealed(held) != held or (len(held) > room and not is_lines):
            notes.append(_quiet(_scalar(node)))
        elif node.unit:
            notes.append(_quiet(node.unit.currency if node.unit.is_known else _("stored value")))
        markup = '<div class="cell{}{}">{}{}</div>'
        return format_html(
            markup,
            " lines" if is_lines else "",
            " invalid" if field.errors else "",
            cell_inputs.draw(field, attrs),
            _each("{}", notes),
        )


def _quiet(text: Any) -> SafeString:
    return format_html('<span class="quiet">{}</span>', text)


def _each(markup: str, items: Iterable[Any]) -> SafeString:
    return format_html_join("", markup, zip(items))


def _are_alike(table: list[_Cells]) -> bool:
    keys = {key for row in table for key in row}
    is_dense = 2 * sum(map(len, table)) >= len(keys) * len(table)
    return all(table) and 0 < len(keys) <= MOST_COLUMNS and is_dense


def _spoken(node: Node) -> str:
    return revealed(abridged(label_of(node), 2 * LONGEST_TITLE))


def _sums(cells: list[Node]) -> SafeString:
    return format_html_join(" + ", "{}", ((_number(str(amount)),) for amount in sums_of(cells)))


def _sum_row(labels: list[str], sums: list[Any], *, is_editable: bool) -> str:
    if not any(sums):
        return ""
    cells = format_html_join("", _CELL, zip(labels, sums, strict=True))
    markup = '<tfoot><tr><th scope="row">{}</th>{}{}</tr></tfoot>'
    return format_html(markup, _("Sum"), cells, mark_safe("<td></td>") if is_editable else "")


def _footer(node: Node, rows: Rows | None) -> SafeString:
    count = ngettext("%d row", "%d rows", len(node.value)) % len(node.value)
    numbers = numeric_columns(node)
    if len(numbers) > 1 and any(map(sums_of, numbers)):
        count = _("%s. A sum is of its column alone, and multiplies nothing.") % count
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
        return _text(hidden)
    if node.unit and node.amount is not None:
        note = node.unit.note(node.amount)
        beside = format_html(' <span class="quiet">({})</span>', shown(note)) if note else ""
        return format_html("{}{}", _number(str(node.unit.amount(node.amount))), beside)
    if not node.is_present or value in (None, "", [], {}):
        word = _("none") if value is None else _("empty") if node.is_present else _("not set")
        return _quiet(word)
    text = in_words(node)
    if title := node.tree.schema.title_of(value, node.declared):
        short = shown(abridged(title, LONGEST_TITLE))
        return format_html('{} <span class="quiet">({})</span>', short, shown(text))
    if node.declared.get("format") == "date-time":
        # One with no offset names no moment, and stays as it is.
        with suppress(ValueError):
            local = formats.date_format(timezone.localtime(read_time(value)), "j M Y, H:i T")
            return format_html('{} <span class="quiet">({})</span>', local, shown(text))
    return _number(text) if len(text) < 30 and PLAIN_NUMBER.fullmatch(text) else _text(text)


def _text(text: str) -> SafeString:
    if len(text) > _LONG_TEXT:
        return long_text(text)
    if "\n" in text.strip("\n"):
        # A browser drops the line break that follows the tag.
        return format_html("<pre>\n{}</pre>", highlighted(text))
    return format_html('<span class="text">{}</span>', shown(text))


def _number(text: str) -> SafeString:
    digits: Any = escape(text)
    if amount := _LARGE_AMOUNT.fullmatch(text):
        # Gaps by style rather than by a character, so that it copies and reads as it is.
        first, *groups = f"{int(amount[2]):,}{amount[3]}".split(",")
        spaced = _each('<span class="thousands">{}</span>', groups)
        digits = format_html("{}{}{}", amount[1], first, spaced)
    return format_html('<span class="number">{}</span>', digits)
