"""The one form that validates an answer, from a page or from the API."""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from approvals.actions import validation
from approvals.actions.tree import Tree
from approvals.forms.answer_field import as_typed
from approvals.forms.fields import field_for
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec


class AnswerForm(forms.Form):
    """A Django form made from field specs.

    Inputs are numbered, so no field's name can clash with the page's own. With `enforce_required`
    off, as for a rejection, no field is required.
    """

    def __init__(
        self,
        specs: Sequence[FieldSpec],
        data: Mapping[str, Any] | None = None,
        *,
        stem: str = "field",
        on_page: bool = True,
        enforce_required: bool = True,
        shown: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(data, label_suffix="", use_required_attribute=False)
        self.inputs = {spec.name: f"{stem}_{position}" for position, spec in enumerate(specs)}
        for spec in specs:
            field = field_for(spec, on_page=on_page, enforce_required=enforce_required)
            if on_page:
                field.show((shown or {}).get(spec.name, field_for(spec).clean(spec.default)))
            self.fields[self.inputs[spec.name]] = field

    def answers(self) -> dict[str, Any]:
        return {name: self.cleaned_data[key] for name, key in self.inputs.items()}


def is_as_drawn(field: forms.BoundField) -> bool:
    """Whether an input came back as its page had filled it."""
    sent, drawn = as_sent(field.data), as_sent(field.initial)
    # A box that is not ticked reads as false.
    is_box = isinstance(field.field.widget, forms.CheckboxInput)
    return sent == drawn or (is_box and sent == ["false"] and not drawn)


def as_sent(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [text for text in map(as_typed, values) if text]


def read_answers(
    specs: Sequence[FieldSpec],
    given: Mapping[str, Any],
    *,
    at: str = "",
    enforce_required: bool = True,
) -> dict[str, Any]:
    """Validate JSON answers. One left out takes its default, or stays out."""
    values = dict(given)
    if enforce_required:
        values = {spec.name: spec.default for spec in specs if spec.default is not None} | values
    data = {f"field_{n}": values[spec.name] for n, spec in enumerate(specs) if spec.name in values}
    form = AnswerForm(specs, data, on_page=False, enforce_required=enforce_required)
    faults = {name: ["There is no such field."] for name in given if name not in form.inputs}
    for name, key in form.inputs.items():
        if key in form.errors:
            faults[name] = [str(message) for message in form.errors[key]]
    if faults:
        raise Invalid.of({f"{at}.{name}" if at else name: why for name, why in faults.items()})
    return {name: answer for name, answer in form.answers().items() if name in values}


def fitting(specs: Sequence[FieldSpec], answers: Mapping[str, Any]) -> dict[str, Any]:
    """Earlier answers as a form can show them. One that no longer fits its field is blank."""
    shown = {}
    for spec in (spec for spec in specs if spec.name in answers):
        try:
            shown[spec.name] = field_for(spec).clean(answers[spec.name])
        except ValidationError:
            shown[spec.name] = None
    return shown


def hold_to_schema(
    schema: dict[str, Any] | None, answers: dict[str, Any], *, at: str = ""
) -> dict[str, Any]:
    """Validate answers against a `form_schema`, if there is one. Blank ones are then left out."""
    if schema is None:
        return answers
    required = Tree({}, schema).root.declared.get("required", ())
    given = {
        name: answer
        for name, answer in answers.items()
        if name in required or answer not in (None, "", [])
    }
    validation.validate(Tree(given, schema), at=at)
    return given


def check_definition(specs: Sequence[FieldSpec], *, at: str) -> None:
    """Refuse defaults and bounds that no answer could be held to."""
    for spec in specs:
        field = field_for(spec)
        key = ""
        try:
            bounds = []
            for key in ("min_value", "max_value"):
                if getattr(spec, key) is not None:
                    bounds.append(field.read(getattr(spec, key)))
            if bounds != sorted(bounds):
                raise ValidationError("This is below min_value.")
            key = "default"
            field.clean(spec.default)
        except ValidationError as error:
            raise Invalid.of({f"{at}.{spec.name}.{key}": error.messages}) from None
