"""Turning what an agent asked into a checked, unsaved request."""

from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone

from approvals.actions import edits, fitting, validation
from approvals.actions.tree import Tree
from approvals.declarations import applying, outgoing
from approvals.forms.answer import check_definition, hold_to_schema, read_answers
from approvals.forms.from_schema import form_of_schema
from approvals.forms.refusals import reads_as_no, reads_as_yes
from approvals.models import ApprovalRequest, Declaration
from supervaize.db import prepared
from supervaize.protocol import exact_json, limits
from supervaize.protocol.approvals import DEFAULT_EXPIRY_HOURS, DEFAULT_REDEEM_HOURS, Ask
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import DialogSpec, FormSpec
from supervaize.protocol.statuses import RequestKind
from supervaize.protocol.steps import DIALOG_KEY, FORM_KEY, CaseNodeUpdate

_NOT_CONTENT = ("redeem", "approval_request_id", "agent", "job_id", "job_name", "case_id", "round")
_EXPIRY = ("expires_in_hours", "expires_at")
# These are stored under another name, as requirements, or not at all.
_STORED_OTHERWISE = ("owner", "action", "four_eyes", "job_name", "redeem")
_COLUMNS = {name for field in ApprovalRequest._meta.fields for name in (field.name, field.attname)}
KEPT_AS_ASKED = [key for key in Ask.model_fields if key not in (*_COLUMNS, *_STORED_OTHERWISE)]
# A form step has no other place for these than beside its question.
_OPTIONS_IN_FORM = set(Ask.model_fields) - {
    "agent",
    "job_id",
    "job_name",
    "case_id",
    "form",
    "payload",
    "kind",
    "redeem",
}


def ask_of_step(update: CaseNodeUpdate) -> Ask:
    payload = dict(update.payload or {})
    form = payload.pop(FORM_KEY, None)
    if form is None:
        form = DialogSpec.read(payload[DIALOG_KEY], at=f"payload.{DIALOG_KEY}").as_form()
    if not isinstance(form, dict):
        raise Invalid.at(f"payload.{FORM_KEY}", "Expected a JSON object.")
    asked: dict[str, Any] = {
        "kind": update.kind,
        "description": update.message,
        "payload": payload or None,
        "form": {key: value for key, value in form.items() if key not in _OPTIONS_IN_FORM},
        **{key: value for key, value in form.items() if key in _OPTIONS_IN_FORM},
    }
    if form.get("form_schema") is not None and asked["form"].keys() <= {"question", "kind"}:
        beside = asked.pop("form")
        asked["title"] = asked.get("title") or beside.get("question")
        asked["kind"] = asked["kind"] or beside.get("kind")
    return Ask.read(asked, at=f"payload.{FORM_KEY}")


def fingerprint(ask: Ask) -> str:
    return exact_json.fingerprint(ask.as_json(omit=_NOT_CONTENT + _EXPIRY, defaults=False))


def build_request(
    sent: Ask, declared: Declaration | None, *, form_path: str = "form", by_handover: bool = False
) -> ApprovalRequest:
    exact_json.check_item_size(sent.as_json(), "This request")
    ask = applying.as_declared(sent, declared) if declared else sent
    form = ask.form
    if ask.options is not None:
        choice = {"name": "value", "label": "Answer", "choices": ask.options, "required": True}
        if by_handover and all(reads_as_yes(item) or reads_as_no(item) for item in ask.options):
            # The buttons say as much, so a policy or an outside service can decide it too.
            choice["required"] = False
        form, form_path = {"answer": {"fields": [choice]}}, "options"
    if ask.form_schema is None:
        spec = FormSpec.read(form or {}, at=form_path)
        check_definition(spec.answer.fields, at=f"{form_path}.answer.fields")
    else:
        spec = _form_from_schema(ask.form_schema)
    kind = _kind_of(ask, spec)
    arguments = ask.action.arguments if ask.action else None
    schema = ask.arguments_schema
    if arguments is not None:
        if ask.fit_schema and schema:
            schema = fitting.fitted(schema, arguments)
        tree = Tree(arguments, schema, ask.editable or ())
        if declared:
            _hold_to(declared, sent, spec, tree)
        else:
            validation.validate(tree, at="action.arguments", schema_at="arguments_schema")
            edits.check_editable(tree)
    name = (declared and declared.shape.title) or (ask.action.name if ask.action else "")
    return prepared.new(
        ApprovalRequest,
        run=bool(ask.run),
        declaration_revision=declared.revision if declared else None,
        round=ask.round,
        by_handover=by_handover,
        require_comment=list(dict.fromkeys(ask.require_comment or ())),
        fingerprint=fingerprint(sent),
        kind=kind,
        title=ask.title or spec.question or name,
        description=ask.description or "",
        payload=ask.payload,
        form=form or (_free_answer(kind) if ask.form_schema is None else None),
        as_asked=_as_asked(ask.model_copy(update={"arguments_schema": schema}), spec, kind),
        owner_user_id=ask.owner.user_id if ask.owner else "",
        owner_tenant_id=(ask.owner.tenant_id or "") if ask.owner else "",
        conversation_id=ask.conversation_id or "",
        action_name=ask.action.name if ask.action else "",
        proposed_arguments=arguments,
        arguments=arguments,
    )


def expiry_of(ask: Ask, asked_at: datetime, policy_hours: list[float]) -> datetime:
    """When the request expires: the soonest that the agent or any policy demands."""
    hours = [*policy_hours, *([ask.expires_in_hours] if ask.expires_in_hours else [])]
    ends = [asked_at + timedelta(hours=amount) for amount in hours]
    if ask.expires_at:
        if ask.expires_at <= asked_at:
            raise Invalid.at("expires_at", "This time has already passed.")
        check_horizon(ask.expires_at, "expires_at")
        ends.append(ask.expires_at)
    return min(ends, default=asked_at + timedelta(hours=DEFAULT_EXPIRY_HOURS))


def check_horizon(moment: datetime, field: str) -> None:
    if moment > timezone.now() + limits.HORIZON:
        raise Invalid.at(field, "This time is more than 5 years away.")


def _hold_to(declared: Declaration, sent: Ask, spec: FormSpec, tree: Tree) -> None:
    # First, since it says why an amount does not fit the declared type.
    applying.require_same_money(sent, tree)
    validation.validate(tree, at="action.arguments")
    # Such a field would give the argument its label and its choices' titles.
    if shared := [one.name for one in spec.answer.fields if one.name in declared.shape.editable]:
        raise Invalid.at("form", f"{shared[0]!r} is a declared argument, so it needs no field.")
    if declared.run:
        outgoing.build(declared.run, tree, at="action.arguments")


def _form_from_schema(schema: dict[str, Any]) -> FormSpec:
    validation.check_schema(schema, at="form_schema")
    spec = form_of_schema(schema)
    check_definition(spec.answer.fields, at="form_schema.properties")
    root = Tree({}, schema).root
    defaults = {
        field.name: field.default for field in spec.answer.fields if field.default is not None
    }
    each_alone: dict[str, Any] = {
        key: schema[key] for key in ("$schema", "$defs", "definitions") if key in schema
    }
    each_alone["properties"] = root.declared.get("properties", {})
    validation.validate(Tree(defaults, each_alone), at="form_schema.default")
    return spec


def _kind_of(ask: Ask, spec: FormSpec) -> RequestKind:
    if ask.action:
        return RequestKind.APPROVAL
    if stated := ask.kind or spec.kind:
        if stated == RequestKind.CLARIFICATION and (buttons := spec.decision_fields()):
            cause = f"A form with the boolean {next(iter(buttons))!r} is an approval."
            raise Invalid.at("kind", f"{cause} Leave kind out, or rename the field.")
        return stated
    has_form = any(given is not None for given in (ask.form, ask.form_schema, ask.options))
    asks_for_facts = has_form and not spec.decision_fields()
    return RequestKind.CLARIFICATION if asks_for_facts else RequestKind.APPROVAL


def _free_answer(kind: RequestKind) -> dict[str, Any] | None:
    """The form of a clarification that has none of its own: one text field."""
    if kind == RequestKind.APPROVAL:
        return None
    field = {"name": "value", "label": "Answer", "field_type": "TextField", "required": True}
    return {"answer": {"fields": [field]}}


def _as_asked(ask: Ask, spec: FormSpec, kind: RequestKind) -> dict[str, Any]:
    asked = ask.as_json()
    as_asked = {key: asked[key] for key in KEPT_AS_ASKED if key in asked}
    if ask.editable:
        as_asked["editable"] = list(dict.fromkeys(ask.editable))
    if ask.action:
        as_asked["redeem_within_hours"] = ask.redeem_within_hours or DEFAULT_REDEEM_HOURS
    if ask.default_fields is not None:
        if kind == RequestKind.APPROVAL:
            raise Invalid.at(
                "default_fields", "Only a clarification has them: expiry never approves."
            )
        specs = spec.answer.fields or FormSpec.model_validate(_free_answer(kind)).answer.fields
        answers = read_answers(specs, ask.default_fields, at="default_fields")
        as_asked["default_fields"] = hold_to_schema(ask.form_schema, answers, at="default_fields")
    return as_asked
