"""A reviewer's changes to an action's editable arguments."""

from decimal import Decimal
from typing import Any

from approvals.forms.answer import read_answers
from approvals.forms.fields import DigitsSpec
from approvals.models import ApprovalRequest
from approvals.policies.matching import ORDINARY_NUMBER
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec, FieldType


def argument_specs(request: ApprovalRequest) -> list[FieldSpec]:
    """An input for each editable argument, of the type that the agent proposed."""
    twins = {spec.name: spec for spec in request.form_spec.answer.fields}
    proposed, current = request.proposed_arguments, request.arguments
    return [
        _picker(twins.get(name), current[name]) or _spec_for(name, proposed[name], current[name])
        for name in request.editable
    ]


def read_edits(
    request: ApprovalRequest, arguments: dict[str, Any], fields: dict[str, Any]
) -> dict[str, Any]:
    """The arguments that change. A form field of an argument's name stands for that argument."""
    current = request.arguments or {}
    for name, value in arguments.items():
        unchanged = name in current and exact_json.same(current[name], value)
        if name not in request.editable and not unchanged:
            raise Invalid.at(f"arguments.{name}", "This argument is not editable.")
    twins = {spec.name for spec in request.form_spec.answer.fields}
    edits = {}
    for spec in argument_specs(request):
        name = spec.name
        offered = [_read(spec, arguments[name], "arguments")] if name in arguments else []
        if name in twins and fields.get(name) is not None:
            offered.append(_read(spec, fields[name], "fields"))
        if len(offered) == 2 and not _same_value(spec, *offered):
            raise Invalid.at(f"arguments.{name}", "The form's field of this name says otherwise.")
        if offered and not _same_value(spec, offered[0], current[name]):
            edits[name] = offered[0]
    return edits


def _read(spec: FieldSpec, value: Any, at: str) -> Any:
    if exact_json.same(value, spec.default):
        return value
    answer = read_answers([spec], {spec.name: value}, at=at)[spec.name]
    if answer is None and spec.type is not None:
        raise Invalid.at(f"{at}.{spec.name}", "This argument cannot be emptied.")
    return answer


def _same_value(spec: FieldSpec, left: Any, right: Any) -> bool:
    if spec.kind == FieldType.DECIMAL and "." in left + right:
        return Decimal(left) == Decimal(right)
    return exact_json.same(left, right)


def _picker(twin: FieldSpec | None, current: Any) -> FieldSpec | None:
    """The form's own input, where that is a list of choices or a calendar that holds the value."""
    if twin is None or twin.kind not in (FieldType.CHOICE, FieldType.DATE):
        return None
    try:
        read = read_answers([twin], {twin.name: current}, enforce_required=False)[twin.name]
    except Invalid:
        return None
    held = {"default": current, "required": current is not None, "type": None}
    fits = exact_json.same(read, current)
    return twin.model_copy(update={**held, "field_type": twin.kind}) if fits else None


def _spec_for(name: str, proposed: Any, current: Any) -> FieldSpec:
    if proposed is None:
        return FieldSpec.model_construct(name=name, field_type=FieldType.JSON, default=current)
    kind = "float" if isinstance(proposed, Decimal) else type(proposed).__name__
    if isinstance(proposed, str) and ORDINARY_NUMBER.fullmatch(proposed) and len(proposed) < 50:
        number = FieldSpec if "." in proposed else DigitsSpec
        return number.model_construct(name=name, type="decimal", required=True, default=current)
    return FieldSpec.model_construct(name=name, type=kind, required=kind != "str", default=current)
