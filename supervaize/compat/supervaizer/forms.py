"""Supervaizer's unchecked forms, as ours."""

from contextlib import suppress
from typing import Any

from approvals.forms.answer import check_definition
from supervaize.compat import lenient_json
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import DialogSpec, FieldSpec
from supervaize.protocol.steps import DIALOG_KEY, FORM_KEY

# Dropping these changes no answer. Any other unknown key may be a constraint, and is refused.
_COSMETIC = ("placeholder", "rows", "cols", "order", "title", "icon", "group")
_FLAT_TYPES = {
    "checkbox": "BooleanField",
    "select": "ChoiceField",
    "textarea": "TextField",
    "number": "DecimalField",
    "date": "DateField",
    "datetime-local": "DateTimeField",
    "time": "TimeField",
    "email": "EmailField",
    "url": "URLField",
}


def question_payload(payload: dict[str, Any]) -> dict[str, Any]:
    payload = dict(payload)
    if isinstance(dialog := payload.get(DIALOG_KEY), dict):
        payload.pop(FORM_KEY, None)
        payload[DIALOG_KEY] = _dialog(dialog)
    elif isinstance(form := payload.get(FORM_KEY), dict):
        is_flat = form.keys().isdisjoint(("answer", "form_schema")) and all(
            isinstance(item, dict) for item in form.values()
        )
        form = _from_flat(form) if is_flat else dict(form)
        for key in [key for key in form if key not in ("question", "answer", *Ask.model_fields)]:
            payload.setdefault(key, form.pop(key))
        answer = form.get("answer")
        if isinstance(answer, dict) and isinstance(answer.get("fields"), list):
            form["answer"] = {"fields": [_field(item) for item in answer["fields"]]}
        _require_deliverable_edits(form)
        payload[FORM_KEY] = form
    return payload


def method_field(declared: dict[str, Any]) -> dict[str, Any]:
    """A method's field as one of ours, without what we cannot render.

    Refusing it would keep the controller from launching.
    """
    field = _field(declared)
    if field.get("field_type") == "CharField" and field.get("type") != "str":
        # The SDK's default, not the author's choice.
        del field["field_type"]
    bare = {key: field[key] for key in ("name", "description", "required") if key in field}
    for candidate in (field, {**field, "default": None}):
        with suppress(Invalid):
            check_definition([FieldSpec.read(candidate)], at="")
            return candidate
    return bare


def _require_deliverable_edits(form: dict[str, Any]) -> None:
    answer, editable = lenient_json.object_of(form.get("answer")) or {}, form.get("editable")
    names = [field.get("name") for field in lenient_json.objects_in(answer.get("fields"))]
    action = lenient_json.object_of(form.get("action")) or {}
    arguments = list(lenient_json.object_of(action.get("arguments")) or ())
    for name in editable if isinstance(editable, list) else ():
        if name not in names or name not in arguments:
            cause = (
                f"This SDK is told only the form's fields, so {name!r} must be both a field and a "
                "whole argument."
            )
            raise Invalid.at(f"payload.{FORM_KEY}.editable", cause)


def _field(field: Any) -> Any:
    if not isinstance(field, dict):
        return field
    return {
        key: value for key, value in field.items() if value is not None and key not in _COSMETIC
    }


def _from_flat(form: dict[str, Any]) -> dict[str, Any]:
    fields = []
    for name, described in form.items():
        field = dict(described)
        kind = _FLAT_TYPES.get(str(field.pop("type", "")), "CharField")
        fields.append(
            {"name": name, "field_type": kind, "choices": field.pop("options", None), **field}
        )
    return {"answer": {"fields": fields}}


def _dialog(dialog: dict[str, Any]) -> dict[str, Any]:
    known = {key: lenient_json.text_of(dialog.get(key)) for key in DialogSpec.model_fields}
    messages = [
        {key: lenient_json.text_of(message.get(key)) or "" for key in ("role", "text")}
        for message in lenient_json.objects_in(dialog.get("messages"))
    ]
    return {**{key: text for key, text in known.items() if text}, "messages": messages}
