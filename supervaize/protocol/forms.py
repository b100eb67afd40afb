"""The `supervaizer_form` definition."""

from collections import Counter
from enum import StrEnum
from typing import Annotated, Any, Self, get_origin

from pydantic import AfterValidator, AliasChoices, Field, field_validator, model_validator

from supervaize.protocol import exact_json, limits
from supervaize.protocol.base import Message
from supervaize.protocol.statuses import RequestKind
from supervaize.protocol.values import Count, format_number


class FieldType(StrEnum):
    BOOLEAN = "BooleanField"
    CHAR = "CharField"
    TEXT = "TextField"
    INTEGER = "IntegerField"
    FLOAT = "FloatField"
    DECIMAL = "DecimalField"
    CHOICE = "ChoiceField"
    MULTIPLE_CHOICE = "MultipleChoiceField"
    DATE = "DateField"
    DATETIME = "DateTimeField"
    TIME = "TimeField"
    EMAIL = "EmailField"
    URL = "URLField"
    JSON = "JSONField"


_BY_PYTHON_TYPE = {
    "bool": FieldType.BOOLEAN,
    "str": FieldType.CHAR,
    "int": FieldType.INTEGER,
    "float": FieldType.FLOAT,
    "decimal": FieldType.DECIMAL,
    "date": FieldType.DATE,
    "datetime": FieldType.DATETIME,
    "time": FieldType.TIME,
    "dict": FieldType.JSON,
    "list": FieldType.JSON,
}
_NUMBERS = {FieldType.INTEGER, FieldType.FLOAT, FieldType.DECIMAL}
_ORDERED = _NUMBERS | {FieldType.DATE, FieldType.DATETIME, FieldType.TIME}
_SIZED = {FieldType.CHAR, FieldType.TEXT, FieldType.EMAIL, FieldType.URL, FieldType.MULTIPLE_CHOICE}
_ENFORCEABLE_ON = {
    "min_value": _ORDERED,
    "max_value": _ORDERED,
    "min_length": _SIZED,
    "max_length": _SIZED,
    "decimal_places": _NUMBERS,
    "must_be_true": {FieldType.BOOLEAN},
    "choices": {FieldType.CHOICE, FieldType.MULTIPLE_CHOICE},
}


def type_name(python_type: Any) -> str:
    return str((get_origin(python_type) or python_type).__name__)


class FieldSpec(Message):
    name: str = Field(min_length=1, max_length=500)
    type: str | None = None
    field_type: FieldType | None = None
    label: str | None = None
    description: str | None = Field(None, validation_alias=AliasChoices("description", "help_text"))
    required: bool = False
    default: Any = None
    choices: list[Any] | None = Field(None, max_length=limits.FIELD_CHOICES)
    widget: str | None = None
    min_value: Any = None
    max_value: Any = None
    min_length: Count | None = None
    max_length: Count | None = None
    decimal_places: Count | None = None
    must_be_true: bool | None = None

    @field_validator("type", mode="before")
    @classmethod
    def _name_the_type(cls, value: Any) -> Any:
        return type_name(value) if isinstance(value, type) or get_origin(value) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        kind = self.kind
        for constraint, kinds in _ENFORCEABLE_ON.items():
            value = getattr(self, constraint)
            if value is not None and value is not False and value != [] and kind not in kinds:
                raise ValueError(f"{constraint} cannot be enforced on a {kind}.")
        if kind in _ENFORCEABLE_ON["choices"]:
            values = [exact_json.fingerprint(value) for value, _ in self.labelled_choices()]
            if not values:
                raise ValueError(f"A {kind} needs choices.")
            if len(set(values)) < len(values):
                raise ValueError("Two choices have the same value.")
        if self.max_length is not None and (self.min_length or 0) > self.max_length:
            raise ValueError("min_length is above max_length.")
        return self

    @property
    def kind(self) -> FieldType:
        """The field type as declared, else as `type` and `choices` imply."""
        python_type = (self.type or "str").lower().partition("[")[0]
        if self.field_type:
            narrowed = self.choices and self.field_type in (FieldType.CHAR, FieldType.INTEGER)
            return FieldType.CHOICE if narrowed else self.field_type
        if self.choices:
            return FieldType.MULTIPLE_CHOICE if python_type == "list" else FieldType.CHOICE
        if python_type not in _BY_PYTHON_TYPE:
            raise ValueError(f"No field type follows from type {self.type!r}. Give a field_type.")
        return _BY_PYTHON_TYPE[python_type]

    def labelled_choices(self) -> list[tuple[Any, str]]:
        pairs = []
        for choice in self.choices or []:
            is_pair = isinstance(choice, list | tuple) and len(choice) == 2
            value, label = choice if is_pair else (choice, choice)
            if not all(
                isinstance(x, str | bool) or exact_json.is_number(x) for x in (value, label)
            ):
                raise ValueError("A choice is a text, a number or a [value, label] pair.")
            pairs.append(
                (value, format_number(label) if exact_json.is_number(label) else str(label))
            )
        return pairs


def _refuse_repeated_names(fields: list[FieldSpec]) -> list[FieldSpec]:
    for name, count in Counter(field.name for field in fields).items():
        if count > 1:
            raise ValueError(f"The field name {name!r} is used more than once.")
    return fields


FieldSpecs = Annotated[
    list[FieldSpec], Field(max_length=limits.FORM_FIELDS), AfterValidator(_refuse_repeated_names)
]


class AnswerSpec(Message):
    fields: FieldSpecs = []


class FormSpec(Message):
    question: str | None = None
    answer: AnswerSpec = AnswerSpec()
    kind: RequestKind | None = None

    def decision_fields(self) -> dict[str, bool]:
        """The booleans named Approved or Rejected, each with the value that means approval."""
        return {
            field.name: field.name.lower() == "approved"
            for field in self.answer.fields
            if field.kind == FieldType.BOOLEAN and field.name.lower() in ("approved", "rejected")
        }


class DialogMessage(Message):
    role: str
    text: str


class DialogSpec(Message):
    """A `supervaizer_dialog`: a draft that a person confirms or comments on."""

    content: str | None = None
    content_type: str | None = None
    objective: str | None = None
    instructions: str | None = None
    messages: list[DialogMessage] = []
    confirm_label: str = "Approve"

    def as_form(self) -> dict[str, Any]:
        choices = [["confirm", self.confirm_label], ["message", "Send a message"]]
        fields = [
            {
                "name": "action",
                "label": "Your reply",
                "choices": choices,
                "widget": "RadioSelect",
                "required": True,
            },
            {"name": "text", "label": "Message", "field_type": "TextField"},
        ]
        return {"question": self.objective, "answer": {"fields": fields}}
