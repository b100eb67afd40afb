"""Reading what a person sent as a decision on one request."""

import functools
from dataclasses import dataclass
from typing import Any

from approvals.actions.edits import read_edits, spelt_as, validate_edits
from approvals.forms.answer import hold_to_schema, read_answers
from approvals.forms.answer_field import HIDDEN_PART
from approvals.forms.refusals import reads_as_no, reads_as_yes
from approvals.models import ApprovalRequest
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec
from supervaize.protocol.statuses import RequestStatus
from supervaize.protocol.steps import DIALOG_KEY


@dataclass(frozen=True)
class CleanedDecision:
    """A decision that has been checked against its request's form and action."""

    status: RequestStatus
    feedback: str
    fields: dict[str, Any]
    edits: dict[str, Any]

    @property
    def agrees(self) -> bool:
        return self.status in (RequestStatus.APPROVED, RequestStatus.ANSWERED)


def asked_fields(request: ApprovalRequest) -> list[FieldSpec]:
    """The form's fields, less those that the Approve and Reject buttons fill."""
    buttons = request.decision_fields
    return [spec for spec in request.form_spec.answer.fields if spec.name not in buttons]


def fields_to_fill_in(request: ApprovalRequest) -> list[FieldSpec]:
    """The form's fields that need an input of their own.

    One that is named after an editable argument shares that argument's.
    """
    return [spec for spec in asked_fields(request) if spec.name not in request.editable]


def button_fields(request: ApprovalRequest, status: RequestStatus) -> dict[str, bool]:
    approved = status == RequestStatus.APPROVED
    return {name: means == approved for name, means in request.decision_fields.items()}


def clean_decision(request: ApprovalRequest, decision: Decision) -> CleanedDecision:
    exact_json.check_item_size(decision.as_json(), "This decision")
    decision = _unmasked(request, decision)
    given, feedback = dict(decision.fields or {}), decision.feedback or ""
    pressed = {name: given.pop(name) for name in request.decision_fields if name in given}
    said: str | None = decision.decision
    if request.by_handover and request.is_approval and "options" in request.as_asked:
        said = _decision_with_option(request, said, given)
    status = _status_of(request, said, pressed)
    if status == RequestStatus.REQUEST_CHANGES and not feedback.strip():
        raise Invalid.at("feedback", "Say what should change.")
    require_comment(request, status, feedback)
    agrees = status in (RequestStatus.APPROVED, RequestStatus.ANSWERED)
    edits = read_edits(request, decision.arguments or {}, given if agrees else {})
    if edits and not agrees:
        raise Invalid.at("arguments", "Arguments can be changed only when approving.")
    specs = asked_fields(request)
    for spec in specs:
        if agrees and spec.name in request.editable:
            given[spec.name] = edits.get(spec.name, request.arguments.get(spec.name))
    fields = read_answers(specs, given, enforce_required=agrees) | button_fields(request, status)
    for spec in specs:
        if isinstance(edits.get(name := spec.name), str) and isinstance(fields.get(name), str):
            edits[name] = spelt_as(spec, edits[name], request.arguments.get(name))
            if edits[name] == request.arguments.get(name):
                del edits[name]
    validate_edits(request, edits)
    if agrees:
        fields = hold_to_schema(request.as_asked.get("form_schema"), fields)
    is_message = DIALOG_KEY in (request.payload or {}) and fields.get("action") == "message"
    if is_message and not str(fields.get("text") or "").strip():
        raise Invalid.at("text", "Write the message that you want to send.")
    in_order = [spec.name for spec in request.form_spec.answer.fields if spec.name in fields]
    return CleanedDecision(status, feedback, {name: fields[name] for name in in_order}, edits)


def require_comment(request: ApprovalRequest, status: RequestStatus, feedback: str) -> None:
    if status in request.require_comment and not feedback.strip():
        raise Invalid.at("feedback", "This decision needs a comment. Give your reason.")


def _label_of(request: ApprovalRequest, chosen: Any) -> Any:
    offered = (
        pair for spec in asked_fields(request) if spec.choices for pair in spec.labelled_choices()
    )
    return next((text for value, text in offered if value == chosen), chosen)


def same_answers(request: ApprovalRequest, left: dict[str, Any], right: dict[str, Any]) -> bool:
    """Whether two voters answered alike.

    An empty field counts as left out, since a page sends every field and the API need not.
    """

    def said(answers: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in answers.items()
            if name not in request.editable and value is not False and value not in (None, "", [])
        }

    return exact_json.same(said(left), said(right))


def _unmasked(request: ApprovalRequest, decision: Decision) -> Decision:
    """The decision, with each secret put back that its sender was shown masked."""
    mask = request.workspace.mask
    if not mask.markers:
        return decision
    offered = {
        "arguments": {name: [value] for name, value in (request.arguments or {}).items()},
        "fields": {
            spec.name: [spec.default, *(value for value, _label in spec.labelled_choices())]
            for spec in asked_fields(request)
        },
    }
    restored = {key: dict(getattr(decision, key) or {}) for key in offered}
    for key, sent in restored.items():
        for name in sent:
            hidden = [value for value in offered[key].get(name, ()) if mask(value) != value]
            sent[name] = functools.reduce(mask.restore, hidden, sent[name])
            if hidden and mask.holds_marker(sent[name]):
                raise Invalid.at(f"{key}.{name}".removeprefix("fields."), str(HIDDEN_PART))
    return decision.model_copy(update=restored)


def _decision_with_option(
    request: ApprovalRequest, decision: str | None, given: dict[str, Any]
) -> str | None:
    """The decision on a pause with options. Only a plain yes or no can stand for one."""
    (spec,) = asked_fields(request)
    chosen = read_answers([spec], given, enforce_required=False).get("value")
    label = _label_of(request, chosen)
    means_no = reads_as_no(chosen) or reads_as_no(label)
    if decision == RequestStatus.APPROVED and means_no:
        raise Invalid.at("value", "This choice means no. Reject instead, or choose another.")
    if decision in (None, RequestStatus.ANSWERED) and (means_no or reads_as_yes(label)):
        return RequestStatus.REJECTED if means_no else RequestStatus.APPROVED
    return decision


def _status_of(
    request: ApprovalRequest, decision: str | None, pressed: dict[str, Any]
) -> RequestStatus:
    if not request.is_approval:
        if decision not in (None, RequestStatus.ANSWERED):
            raise Invalid.at("decision", "This is a clarification: send only its fields.")
        return RequestStatus.ANSWERED
    if request.decision_fields:
        return _status_from_buttons(request, decision, pressed)
    if decision in (None, RequestStatus.ANSWERED):
        raise Invalid.at("decision", "Send approved, rejected or request_changes.")
    return RequestStatus(str(decision))


def _status_from_buttons(
    request: ApprovalRequest, decision: str | None, pressed: dict[str, Any]
) -> RequestStatus:
    buttons = request.decision_fields
    names = " or ".join(buttons)
    if decision not in (None, RequestStatus.APPROVED, RequestStatus.REJECTED):
        raise Invalid.at("decision", "This form can only be approved or rejected.")
    specs = [FieldSpec(name=name, type="bool") for name in buttons]
    ticks = {name: tick for name, tick in read_answers(specs, pressed).items() if tick is not None}
    approvals = {tick == buttons[name] for name, tick in ticks.items()}
    stated = any(ticks.values()) or (len(set(buttons.values())) == 1 and bool(ticks))
    if len(approvals) > 1 or not (stated or decision):
        raise Invalid.at("decision", f"Send a decision, or set exactly one of {names}.")
    if decision:
        approvals.add(decision == RequestStatus.APPROVED)
    if len(approvals) > 1:
        raise Invalid.at("decision", f"The decision contradicts the field {names}.")
    return RequestStatus.APPROVED if approvals.pop() else RequestStatus.REJECTED
