"""Inputs for the cells of a table. Django's widget templates take too long for thousands."""

from typing import Any

from django import forms
from django.forms.utils import flatatt
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from approvals.forms.answer_field import as_typed
from supervaize.workspaces.written import revealed


def draw(field: forms.BoundField, extra: dict[str, Any]) -> SafeString:
    widget, value = field.field.widget, as_typed(field.value())
    own = field.build_widget_attrs({"name": field.html_name, "id": field.auto_id, **extra})
    attrs = flatatt({**widget.attrs, **own})
    if isinstance(widget, forms.Textarea):
        return format_html("<textarea{}>\n{}</textarea>", attrs, value)
    if isinstance(widget, forms.Select):
        options = (
            (token, " selected" if token == value else "", revealed(str(label)))
            for token, label in widget.choices
        )
        drawn = format_html_join("", '<option value="{}"{}>{}</option>', options)
        return format_html("<select{}>{}</select>", attrs, drawn)
    return format_html('<input type="text"{} value="{}">', attrs, value)
