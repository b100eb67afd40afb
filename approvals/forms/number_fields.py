"""Form fields for numbers, money and strings of digits."""

import re
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from approvals.actions.money import as_number
from approvals.forms import parsing
from approvals.forms.answer_field import AnswerField, SchemaField
from supervaize.protocol import exact_json
from supervaize.protocol.forms import FieldType
from supervaize.protocol.values import format_decimal, format_number, is_of_usual_size

_DIGITS_AND_POINT = re.compile(r"[+-]?\d+(\.\d+)?", re.ASCII)


class NumberAnswer(AnswerField):
    # Not type=number: browsers read its commas by their own locale, silently.
    widget = forms.TextInput({"inputmode": "decimal", "autocomplete": "off"})

    def read(self, value: Any) -> Decimal:
        if isinstance(value, str):
            number = parsing.read_number(value, whole=self.spec.kind == FieldType.INTEGER)
        elif exact_json.is_number(value):
            number = Decimal(str(value))
        else:
            raise ValidationError(_("Expected a number."))
        return _of_usual_size(number)

    def read_typed(self, text: Any) -> Decimal:
        whole, places = self.spec.kind == FieldType.INTEGER, self.spec.decimal_places
        if places is None and isinstance(self.spec, SchemaField):
            places = self.spec.places
        if places is None and (shown := as_number(self.spec.default)) is not None:
            places = -int(shown.as_tuple().exponent)
        return _of_usual_size(parsing.read_typed_number(text, whole=whole, places=places))

    def check(self, value: Decimal) -> None:
        places = len(format_decimal(value).partition(".")[2].rstrip("0"))
        if self.spec.kind == FieldType.INTEGER and places:
            raise ValidationError(_("Enter a whole number."))
        if self.spec.decimal_places is not None and places > self.spec.decimal_places:
            raise ValidationError(_("Use at most %d decimal places.") % self.spec.decimal_places)
        super().check(value)

    def as_json(self, value: Decimal) -> Any:
        was_whole = self.is_argument and type(self.spec.default) is int
        if self.spec.kind == FieldType.INTEGER or (was_whole and value == int(value)):
            return int(value)
        text = format_decimal(value)
        if self.spec.kind == FieldType.DECIMAL:
            return text
        return Decimal(text if "." in text else f"{text}.0")

    def as_input(self, answer: Any) -> Any:
        return None if answer is None else format_number(Decimal(str(answer)))


class MoneyAnswer(NumberAnswer):
    """An amount that a page shows and takes in major units. The API takes its stored value."""

    def __init__(self, spec: SchemaField, *, on_page: bool, enforce_required: bool) -> None:
        assert spec.unit
        self.unit = spec.unit
        super().__init__(spec, on_page=on_page, enforce_required=enforce_required)

    def read_typed(self, text: Any) -> Decimal:
        unit = self.unit
        if not unit.is_known:
            return super().read_typed(text)
        whole = unit.places == 0 and unit.in_minor_units
        text = parsing.without_currency(text, unit.currency)
        major = parsing.read_typed_number(text, whole=whole, places=unit.places)
        stored = unit.to_stored(_of_usual_size(major))
        if unit.in_minor_units and stored != int(stored):
            raise ValidationError(_("Use at most %d decimal places.") % unit.scale)
        return Decimal(int(stored)) if unit.in_minor_units else stored

    def read(self, value: Any) -> Decimal:
        number = super().read(value)
        counts_minor = self.unit.scale and self.spec.kind == FieldType.INTEGER
        if counts_minor and "." in format_decimal(number):
            raise ValidationError(_("Give the amount in minor units, with no decimal places."))
        return number

    def as_input(self, answer: Any) -> Any:
        return None if answer is None else format_number(self.unit.to_major(Decimal(str(answer))))


class DigitsAnswer(NumberAnswer):
    """A string that only looks like a number. It may be a code, so it is never respelt."""

    def clean(self, value: Any) -> Any:
        number = super().clean(value)
        if not isinstance(value, str) or self.is_blank(value):
            return number
        if not _DIGITS_AND_POINT.fullmatch(value.strip()):
            hint = _("The agent gets this exactly as typed. Write it plainly, such as %s.")
            raise ValidationError(hint % number)
        return value.strip()

    def as_input(self, answer: Any) -> Any:
        return answer


def _of_usual_size(number: Decimal) -> Decimal:
    if not is_of_usual_size(number):
        raise ValidationError(_("This number has too many digits."))
    return number
