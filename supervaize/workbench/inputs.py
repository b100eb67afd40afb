"""Inputs that several forms share."""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals.forms import parsing
from approvals.forms.answer_field import AnswerField
from approvals.forms.fields import field_for
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec
from supervaize.workspaces.audit.periods import Period


def ticks(label: Any, help_text: Any = "") -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple
    return forms.MultipleChoiceField(
        label=label, required=False, widget=widget, help_text=help_text
    )


def offer(form: forms.BaseForm, name: str, choices: Iterable[tuple[Any, Any]]) -> None:
    field: Any = form.fields[name]
    field.choices = list(choices)


def suggesting(name: str) -> forms.TextInput:
    """A text input that suggests from the page's list of this name."""
    return forms.TextInput({"list": name, "autocomplete": "off"})


def date_field(
    label: Any, *, with_time: bool = False, required: bool = False, help_text: Any = ""
) -> AnswerField:
    """The one input for a date on any page. It cleans to ISO 8601, or says why it cannot."""
    kind = "datetime" if with_time else "date"
    spec = FieldSpec(name="date", type=kind, required=required)
    field = field_for(spec, on_page=True, enforce_required=True)
    field.label, field.help_text = label, help_text
    return field


class PeriodForm(forms.Form):
    since = date_field(_("First day"))
    until = date_field(_("Last day"))

    def period(self) -> Period:
        """The days that were typed, in the viewer's time zone. Raises Invalid if they are none."""
        if not self.is_valid():
            raise Invalid.of({name: [*map(str, causes)] for name, causes in self.errors.items()})
        return Period.read(**self.cleaned_data, zone=timezone.get_current_timezone())


class NumberField(forms.CharField):
    """A number in a text input. With type=number, a browser posts nothing for "1,5" or "2h"."""

    def __init__(
        self, label: Any, *, whole: bool = False, initial: int | None = None, most: int = 10**9
    ) -> None:
        self._whole, self._most = whole, most
        widget = forms.TextInput({"inputmode": "decimal"})
        super().__init__(label=label, required=False, widget=widget, initial=initial)

    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        number = parsing.read_typed_number(text, whole=self._whole)
        if number <= 0:
            raise ValidationError(_("Enter a number above 0."))
        if number > self._most:
            raise ValidationError(_("Enter %d or below.") % self._most)
        return int(number) if self._whole else float(number)
