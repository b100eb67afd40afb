"""One form field per field type. Each cleans to the JSON value that the agent receives."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, ClassVar

from django import forms
from django.core import validators
from django.core.exceptions import ValidationError
from django.forms.utils import from_current_timezone
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.actions.money import Unit, as_number
from approvals.forms import parsing
from approvals.forms.wording import bound_in_words, readable_json
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec, FieldType
from supervaize.protocol.values import format_decimal, format_number, format_time, is_of_usual_size

_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False}


class SchemaField(FieldSpec):
    """A field made from a JSON Schema, with what a `supervaizer_form` cannot say."""

    unit: Unit | None = None
    # The decimal places that its values usually have.
    places: int | None = None
    # It holds a string such as "1042", which may be an amount or an account's number.
    is_digits: bool = False


class AnswerField(forms.Field):
    """An input that cleans to JSON.

    From a page every value arrives as text; from the API it keeps its JSON type.
    """

    blank_answer: ClassVar[Any] = None

    def __init__(self, spec: FieldSpec, *, on_page: bool, enforce_required: bool) -> None:
        self.spec, self.on_page, self.enforce_required = spec, on_page, enforce_required
        super().__init__(
            required=enforce_required and (spec.required or bool(spec.must_be_true)),
            label=spec.label or spec.name,
            # The form's template escapes this; Django's own would not.
            help_text=spec.description or "",
            # A hidden input hands a value over untouched.
            widget=self.page_widget() if on_page else forms.HiddenInput,
        )

    def page_widget(self) -> forms.Widget:
        return forms.TextInput()

    def read(self, value: Any) -> Any:
        """The value as something comparable."""
        raise NotImplementedError

    def read_typed(self, text: Any) -> Any:
        """`read` for what a person typed, which may mean less certainly what it says."""
        return self.read(text)

    def as_json(self, value: Any) -> Any:
        return value

    def as_input(self, answer: Any) -> Any:
        """An answer as the page's input holds it."""
        return answer

    def is_blank(self, value: Any) -> bool:
        return value is None or (isinstance(value, str) and not value.strip())

    def clean(self, value: Any) -> Any:
        if self.is_blank(value):
            if self.required:
                raise ValidationError(self.error_messages["required"], code="required")
            return self.blank(value)
        if isinstance(value, str) and exact_json.UNSTORABLE.search(value):
            raise ValidationError(_("This text holds a character that cannot be stored."))
        read = self.read_typed(value) if self.on_page else self.read(value)
        self.check(read)
        return self.as_json(read)

    def blank(self, value: Any) -> Any:
        return None if value is None and not self.on_page else self.blank_answer

    def check(self, value: Any) -> None:
        spec = self.spec
        if spec.min_value is not None and value < self.read(spec.min_value):
            raise ValidationError(_("Enter %s or above.") % bound_in_words(spec.min_value))
        if spec.max_value is not None and value > self.read(spec.max_value):
            raise ValidationError(_("Enter %s or below.") % bound_in_words(spec.max_value))
        if spec.min_length is not None:
            validators.MinLengthValidator(spec.min_length)(value)
        if spec.max_length is not None:
            validators.MaxLengthValidator(spec.max_length)(value)

    def text_of(self, value: Any) -> str:
        if not isinstance(value, str):
            raise ValidationError(_("Expected text."))
        return value


class BooleanAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        if self.spec.required and not self.spec.must_be_true:
            return forms.RadioSelect(choices=[("true", _("Yes")), ("false", _("No"))])
        return _Tick()

    def read(self, value: Any) -> bool:
        answer = _YES_NO.get(value.strip().lower()) if isinstance(value, str) else value
        if not isinstance(answer, bool):
            raise ValidationError(_("Expected true or false."))
        return answer

    def as_input(self, answer: Any) -> Any:
        return None if answer is None else exact_json.dumps(answer)

    def check(self, value: bool) -> None:
        if self.enforce_required and self.spec.must_be_true and not value:
            raise ValidationError(_("This must be ticked."))


class _Tick(forms.CheckboxInput):
    """A checkbox that reads "no" as unticked. Django's own would read any text as a tick."""

    def __init__(self) -> None:
        super().__init__(check_test=lambda value: _YES_NO.get(str(value).lower(), False))

    def format_value(self, value: Any) -> str:
        return "true"

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return data.get(name, "false")


class TextAnswer(AnswerField):
    blank_answer = ""

    def page_widget(self) -> forms.Widget:
        spec = self.spec
        long = spec.kind == FieldType.TEXT or (spec.widget or "").lower() == "textarea"
        # A one-line input would drop the line breaks of its first value.
        broken = isinstance(spec.default, str) and ("\n" in spec.default or "\r" in spec.default)
        return forms.Textarea({"rows": 3}) if long or broken else forms.TextInput()

    def is_blank(self, value: Any) -> bool:
        return super().is_blank(value) if self.required else value in (None, "")

    def read(self, value: Any) -> str:
        text = self.text_of(value)
        return text.replace("\r\n", "\n") if self.on_page else text


class EmailAnswer(AnswerField):
    blank_answer = ""

    def page_widget(self) -> forms.Widget:
        return forms.EmailInput()

    def read(self, value: Any) -> str:
        address = self.text_of(value).strip()
        validators.validate_email(address)
        # Only the domain is known to ignore letter case.
        mailbox, _at, domain = address.rpartition("@")
        return f"{mailbox}@{domain.lower()}"


class UrlAnswer(AnswerField):
    blank_answer = ""

    def page_widget(self) -> forms.Widget:
        return forms.URLInput()

    def read(self, value: Any) -> str:
        address = self.text_of(value).strip()
        message = _("Enter a full address, such as https://example.com/page.")
        validators.URLValidator(["http", "https"], message=message)(address)
        return address


class NumberAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        # Not type=number: browsers read its commas by their own locale, silently.
        return forms.TextInput({"inputmode": "decimal", "autocomplete": "off"})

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
        if self.spec.kind == FieldType.INTEGER:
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
        if (
            self.unit.scale
            and self.spec.kind == FieldType.INTEGER
            and "." in format_decimal(number)
        ):
            raise ValidationError(_("Give the amount in minor units, with no decimal places."))
        return number

    def as_input(self, answer: Any) -> Any:
        return None if answer is None else format_number(self.unit.to_major(Decimal(str(answer))))


class DigitsAnswer(NumberAnswer):
    def clean(self, value: Any) -> Any:
        return (isinstance(value, str) and parsing.read_digits(value)) or super().clean(value)

    def as_input(self, answer: Any) -> Any:
        return answer


class DateAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        # Not type=date: a browser posts nothing for a date that is unfinished or does not exist.
        return forms.TextInput({"placeholder": _("YYYY-MM-DD"), "autocomplete": "off"})

    def read_typed(self, text: Any) -> date:
        return parsing.with_full_year(self.read(text))

    def read(self, value: Any) -> date:
        return parsing.read_date(self.text_of(value))

    def as_json(self, value: date | time) -> str:
        return value.isoformat()


class TimeAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        return forms.TextInput({"placeholder": "14:30"})

    def read(self, value: Any) -> time:
        return parsing.read_clock(self.text_of(value))

    def as_json(self, value: time) -> str:
        return value.isoformat()


class MomentAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        return forms.TextInput({"placeholder": _("YYYY-MM-DD HH:MM"), "autocomplete": "off"})

    def read_typed(self, text: Any) -> datetime:
        return parsing.with_full_year(self.read(text))

    def read(self, value: Any) -> datetime:
        moment = parsing.read_moment(self.text_of(value))
        if moment.tzinfo is None and not self.on_page:
            raise ValidationError(_("Add a UTC offset, as in 2027-03-04T14:30:00+01:00."))
        return moment if moment.tzinfo else from_current_timezone(moment)

    def as_json(self, value: datetime) -> str:
        return format_time(value)

    def as_input(self, answer: Any) -> Any:
        if answer is None:
            return None
        local = timezone.make_naive(self.read(answer))
        return local.isoformat(" ", "auto" if local.second or local.microsecond else "minutes")


class ChoiceAnswer(AnswerField):
    def __init__(self, spec: FieldSpec, *, on_page: bool, enforce_required: bool) -> None:
        choices = spec.labelled_choices()
        tokens = [str(value) for value, _label in choices]
        usable = all(token.isprintable() and token.strip() for token in tokens)
        if not usable or len(set(tokens)) < len(tokens):
            tokens = [str(position) for position in range(len(choices))]
        self._by_token = {token: value for token, (value, _) in zip(tokens, choices, strict=True)}
        self._tokens = {exact_json.fingerprint(v): token for token, v in self._by_token.items()}
        self.options = [(token, label) for token, (_, label) in zip(tokens, choices, strict=True)]
        super().__init__(spec, on_page=on_page, enforce_required=enforce_required)

    def page_widget(self) -> forms.Widget:
        widget = (self.spec.widget or "").lower()
        if widget == "radioselect" or (not widget and self.spec.required and len(self.options) < 6):
            return forms.RadioSelect(choices=self.options)
        return forms.Select(choices=[("", _("Choose…")), *self.options])

    def is_blank(self, value: Any) -> bool:
        is_choice = not self.on_page and exact_json.fingerprint(value) in self._tokens
        return super().is_blank(value) and not is_choice

    def read(self, value: Any) -> Any:
        token = value if self.on_page else self._tokens.get(exact_json.fingerprint(value))
        if token not in self._by_token:
            offered = ", ".join(map(exact_json.dumps, list(self._by_token.values())[:10]))
            more = "…" if len(self._by_token) > 10 else "."
            raise ValidationError(_("Choose one of: %s") % (offered[:500] + more))
        return self._by_token[token]

    def as_input(self, answer: Any) -> Any:
        return self._tokens.get(exact_json.fingerprint(answer))


class MultipleChoiceAnswer(ChoiceAnswer):
    def page_widget(self) -> forms.Widget:
        if (self.spec.widget or "").lower() == "selectmultiple" or len(self.options) > 30:
            return forms.SelectMultiple(choices=self.options)
        return forms.CheckboxSelectMultiple(choices=self.options)

    def is_blank(self, value: Any) -> bool:
        return value is None or value == []

    def blank(self, value: Any) -> Any:
        return value

    def read(self, value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise ValidationError(_("Expected a list of choices."))
        chosen = [ChoiceAnswer.read(self, item) for item in value]
        if len(set(map(exact_json.fingerprint, chosen))) < len(chosen):
            raise ValidationError(_("A choice is given twice."))
        return chosen

    def check(self, value: list[Any]) -> None:
        if len(value) < (self.spec.min_length or 0):
            raise ValidationError(_("Choose at least %d.") % (self.spec.min_length or 0))
        if self.spec.max_length is not None and len(value) > self.spec.max_length:
            raise ValidationError(_("Choose at most %d.") % self.spec.max_length)

    def as_input(self, answer: Any) -> Any:
        return [ChoiceAnswer.as_input(self, item) for item in answer or []]


class JsonAnswer(AnswerField):
    def page_widget(self) -> forms.Widget:
        return forms.Textarea({"rows": 4, "class": "code", "spellcheck": "false"})

    def is_blank(self, value: Any) -> bool:
        return super().is_blank(value) if self.on_page else value is None

    def read(self, value: Any) -> Any:
        try:
            read = exact_json.parse(value) if self.on_page else value
        except Invalid as error:
            raise ValidationError(error.message) from None
        expected = (self.spec.type or "").lower().partition("[")[0]
        if expected == "dict" and not isinstance(read, dict):
            raise ValidationError(_('Expected a JSON object, such as {"key": "value"}.'))
        if expected == "list" and not isinstance(read, list):
            raise ValidationError(_("Expected a JSON list, such as [1, 2]."))
        return read

    def as_input(self, answer: Any) -> Any:
        return None if answer is None else readable_json(answer)


_FIELD_CLASSES: dict[FieldType, type[AnswerField]] = {
    FieldType.BOOLEAN: BooleanAnswer,
    FieldType.CHAR: TextAnswer,
    FieldType.TEXT: TextAnswer,
    FieldType.INTEGER: NumberAnswer,
    FieldType.FLOAT: NumberAnswer,
    FieldType.DECIMAL: NumberAnswer,
    FieldType.CHOICE: ChoiceAnswer,
    FieldType.MULTIPLE_CHOICE: MultipleChoiceAnswer,
    FieldType.DATE: DateAnswer,
    FieldType.DATETIME: MomentAnswer,
    FieldType.TIME: TimeAnswer,
    FieldType.EMAIL: EmailAnswer,
    FieldType.URL: UrlAnswer,
    FieldType.JSON: JsonAnswer,
}


def field_for(spec: FieldSpec, *, on_page: bool, enforce_required: bool) -> AnswerField:
    kind = _FIELD_CLASSES[spec.kind]
    if isinstance(spec, SchemaField) and kind is NumberAnswer:
        if spec.unit:
            return MoneyAnswer(spec, on_page=on_page, enforce_required=enforce_required)
        kind = DigitsAnswer if spec.is_digits else kind
    return kind(spec, on_page=on_page, enforce_required=enforce_required)


def _of_usual_size(number: Decimal) -> Decimal:
    if not is_of_usual_size(number):
        raise ValidationError(_("This number has too many digits."))
    return number
