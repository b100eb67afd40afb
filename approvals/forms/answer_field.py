"""What every form field shares: its spec, its bounds, and reading from a page or the API."""

from typing import Any, ClassVar

from django import forms
from django.core import validators
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions.money import Unit
from approvals.forms.wording import bound_in_words
from supervaize.protocol import exact_json
from supervaize.protocol.forms import FieldSpec
from supervaize.workspaces.masking import current, masked

HIDDEN_PART = gettext_lazy("Part of this is a hidden secret. Leave it as it is, or replace it all.")


class SchemaField(FieldSpec):
    """A field made from a JSON Schema, with what a `supervaizer_form` cannot say."""

    unit: Unit | None = None
    # The decimal places that its values usually have.
    places: int | None = None
    # It holds a string such as "1042" or "1.10", which no schema says is a number.
    is_digits: bool = False
    # It edits an action's argument, which is `default` now. An edit keeps that one's style.
    is_argument: bool = False


class AnswerField(forms.Field):
    """An input that cleans to JSON.

    From a page every value arrives as text; from the API it keeps its JSON type.
    """

    blank_answer: ClassVar[Any] = None
    _shown: Any = None
    _unmasked: Any = None

    def __init__(self, spec: FieldSpec, *, on_page: bool, enforce_required: bool) -> None:
        self.spec, self.on_page, self.enforce_required = spec, on_page, enforce_required
        self.is_argument = isinstance(spec, SchemaField) and spec.is_argument
        super().__init__(
            required=enforce_required and (spec.required or bool(spec.must_be_true)),
            label=spec.label or spec.name,
            # The form's template escapes this; Django's own would not.
            help_text=spec.description or "",
            # A hidden input hands a value over untouched.
            widget=self.page_widget() if on_page else forms.HiddenInput,
        )

    def page_widget(self) -> Any:
        return self.widget

    def read(self, value: Any) -> Any:
        """The value as something comparable."""
        raise NotImplementedError

    def read_typed(self, text: Any) -> Any:
        """Read text that a person typed on a page, which can be more ambiguous than JSON."""
        return self.read(text)

    def as_json(self, value: Any) -> Any:
        return value

    def as_input(self, answer: Any) -> Any:
        """An answer as the page's input holds it."""
        return answer

    def show(self, answer: Any) -> None:
        """Fill the page's input with an answer, less any secret in it."""
        try:
            held = self.as_input(answer)
        except (ValidationError, ArithmeticError, ValueError):
            # Such as a leap second. Left alone, it stays as the agent sent it.
            held = answer if isinstance(answer, str) else exact_json.dumps(answer)
        self._shown, self.initial = held, masked(held)
        self._unmasked = None if self.initial == held else held

    def is_blank(self, value: Any) -> bool:
        return value is None or (isinstance(value, str) and not value.strip())

    def clean(self, value: Any) -> Any:
        if self._unmasked is not None:
            value = self._with_secret(value)
        if self.is_blank(value):
            if self.required:
                raise ValidationError(self.error_messages["required"], code="required")
            return self.blank(value)
        if isinstance(value, str) and exact_json.UNSTORABLE.search(value):
            raise ValidationError(_("This text holds a character that cannot be stored."))
        read = self.read_typed(value) if self.on_page else self.read(value)
        self.check(read)
        return self.as_json(read)

    def _with_secret(self, typed: Any) -> Any:
        if as_typed(typed) == as_typed(self.initial):
            return self._unmasked
        if current().holds_marker(typed):
            raise ValidationError(HIDDEN_PART)
        return typed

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


def as_typed(value: Any) -> str:
    """An input's value as a browser would send it back, whatever its line endings."""
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
