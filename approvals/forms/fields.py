"""One form field per field type. Each cleans to the JSON value that the agent receives."""

import operator
import re
from collections import Counter
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from typing import Any

from django import forms
from django.core import validators
from django.core.exceptions import ValidationError
from django.forms.utils import from_current_timezone
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions import alignment
from approvals.forms import parsing
from approvals.forms.answer_field import AnswerField, SchemaField, as_typed
from approvals.forms.number_fields import DigitsAnswer, MoneyAnswer, NumberAnswer
from approvals.forms.wording import readable_json
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec, FieldType
from supervaize.protocol.values import abridged, format_time
from supervaize.workspaces.masking import masked

_YES_NO = {"true": True, "yes": True, "on": True, "false": False, "no": False}
_LINE_ENDING = re.compile(r"\r\n?|\n")
_MOST_ROWS = 16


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
        if broken and self.is_argument:
            rows = min(spec.default.count("\n") + 2, _MOST_ROWS)
            return forms.Textarea({"rows": rows, "class": "code", "spellcheck": "false"})
        return forms.Textarea({"rows": 3}) if long or broken else forms.TextInput()

    def is_blank(self, value: Any) -> bool:
        return super().is_blank(value) if self.required else value in (None, "")

    def read(self, value: Any) -> str:
        text = self.text_of(value)
        return _with_endings_of(self._shown or "", text) if self.on_page else text


def _with_endings_of(shown: str, typed: str) -> str:
    """Typed text with the line endings of what was shown. A browser sends every one as CRLF."""
    lines = as_typed(typed).split("\n")
    if "\r" not in shown:
        return "\n".join(lines)
    had = _LINE_ENDING.findall(shown)
    usual = Counter(had).most_common(1)[0][0]
    endings = [usual] * len(lines)
    for run in alignment.runs(as_typed(shown).split("\n"), lines):
        for place, ending in zip(range(run.new.start, run.new.stop), had[run.old], strict=False):
            endings[place] = ending
    for place in range(1, len(lines) - 1):
        # Or the two endings around an empty line would join into one.
        if not lines[place] and endings[place - 1] + endings[place] == "\r\n":
            endings[place] = "\r"
    return "".join(map(operator.add, lines[:-1], endings)) + lines[-1]


class EmailAnswer(AnswerField):
    blank_answer = ""

    def page_widget(self) -> forms.Widget:
        # A browser trims an email input, and respells a domain that is not ASCII.
        return forms.TextInput() if self.is_argument else forms.EmailInput()

    def read(self, value: Any) -> str:
        address = self.text_of(value).strip()
        validators.validate_email(address)
        if self.is_argument:
            return address
        # Only the domain is known to ignore letter case.
        mailbox, _at, domain = address.rpartition("@")
        return f"{mailbox}@{domain.lower()}"


class UrlAnswer(AnswerField):
    blank_answer = ""

    widget = forms.URLInput()

    def read(self, value: Any) -> str:
        address = self.text_of(value).strip()
        message = _("Enter a full address, such as https://example.com/page.")
        validators.URLValidator(["http", "https"], message=message)(address)
        return address


class DateAnswer(AnswerField):
    # Not type=date: a browser posts nothing for a date that is unfinished or does not exist.
    widget = forms.TextInput({"placeholder": gettext_lazy("YYYY-MM-DD"), "autocomplete": "off"})

    def read_typed(self, text: Any) -> date:
        return parsing.with_full_year(self.read(text))

    def read(self, value: Any) -> date:
        return parsing.read_date(self.text_of(value))

    def as_json(self, value: date | time) -> str:
        return value.isoformat()


class TimeAnswer(AnswerField):
    widget = forms.TextInput({"placeholder": "14:30"})

    def read(self, value: Any) -> time:
        return parsing.read_clock(self.text_of(value))

    def as_json(self, value: time) -> str:
        return value.isoformat()


class MomentAnswer(AnswerField):
    widget = forms.TextInput(
        {"placeholder": gettext_lazy("YYYY-MM-DD HH:MM"), "autocomplete": "off"}
    )

    def read_typed(self, text: Any) -> datetime:
        return parsing.with_full_year(self.read(text))

    def read(self, value: Any) -> datetime:
        moment = parsing.read_moment(self.text_of(value))
        if moment.tzinfo is None and not self.on_page:
            raise ValidationError(_("Add a UTC offset, as in 2027-03-04T14:30:00+01:00."))
        if moment.tzinfo:
            return moment
        local = from_current_timezone(moment)
        return local.astimezone(self._own_offset()) if self.is_argument else local

    def _own_offset(self) -> tzinfo:
        with suppress(ValueError):
            return datetime.fromisoformat(str(self.spec.default).upper()).tzinfo or UTC
        return UTC

    def as_json(self, value: datetime) -> str:
        if not self.is_argument:
            return format_time(value)
        is_spelt_out = str(self.spec.default).endswith("+00:00")
        return value.isoformat() if is_spelt_out else value.isoformat().replace("+00:00", "Z")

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
        if not usable or len(set(tokens)) < len(tokens) or (on_page and masked(tokens) != tokens):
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
            raise ValidationError(_("Choose one of: %s") % (abridged(offered, 500) + more))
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
    widget = forms.Textarea({"rows": 4, "class": "code", "spellcheck": "false"})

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

    def read_typed(self, text: Any) -> Any:
        read = self.read(text)
        if exact_json.is_number(read):
            # To JSON, 50.000 is fifty. To the person who typed it, it may not be.
            parsing.read_typed_number(text)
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


def field_for(
    spec: FieldSpec, *, on_page: bool = False, enforce_required: bool = False
) -> AnswerField:
    kind = _FIELD_CLASSES[spec.kind]
    if isinstance(spec, SchemaField) and kind is NumberAnswer:
        if spec.unit:
            return MoneyAnswer(spec, on_page=on_page, enforce_required=enforce_required)
        kind = DigitsAnswer if spec.is_digits else kind
    return kind(spec, on_page=on_page, enforce_required=enforce_required)
