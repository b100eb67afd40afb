"""An answer on its way to a controller, and the echo that the controller sends back.

The controller runs its handler only once we accept that echo, so accepting it is the handover.
"""

from typing import Any

from approvals import eligibility
from approvals.decisions import button_fields
from approvals.models import ApprovalRequest
from cases.models import Case, Job
from supervaize.operations.approvals import gate, handover
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, Forbidden, SupervaizeError
from supervaize.protocol.statuses import MethodRole, RequestStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

# A controller forgets its cases when it restarts, so only one process can ever take an answer.
PROCESS = "controller"


def body_for(request: ApprovalRequest) -> dict[str, Any] | None:
    """What the controller is sent. None for a no that its handler could take for a yes."""
    told = handover.answer_for(request, PROCESS)
    takes_defaults = told.status == RequestStatus.EXPIRED and "default_fields" in request.as_asked
    if not (told.agrees or request.decision_fields or takes_defaults):
        return None
    deciders = request.decided_by if told.status == request.status else []
    by = f" by {', '.join(deciders)}" if deciders else ""
    return {
        "answer": {**request.fields, **button_fields(request, RequestStatus(told.status))},
        "message": f"{told.status}{by}{': ' if told.feedback else ''}{told.feedback}",
    }


def accept_ours(job: Job, case: Case, echo: dict[str, Any]) -> bool:
    """Hand over the answer that this echoes, if it is the one that the case is due."""
    latest = case.requests.order_by("-pk").first()
    if latest is None or latest.is_pending:
        return False
    request = handover.lock(job, latest)
    calls = job.work.filter(method=MethodRole.HUMAN_ANSWER, question=request.step_id)
    is_due = not request.handed_over_at and calls.filter(attempts__gt=0).exists()
    if is_due and _is_echo_of(request, echo):
        handover.hand_over(job, request, PROCESS)
        return True
    return False


def refusal_of_other(
    actor: Actor, job: Job, case: Case, echo: dict[str, Any]
) -> SupervaizeError | None:
    """Why an answer that is not the one due must not run, if it must not. That is audited."""
    if not (asked := list(case.requests.order_by("-pk")[:2])):
        return None
    request = handover.lock(job, asked[0])
    refusal: SupervaizeError | None = None
    # Once the case has had its answer, it may ask again with no form, which we never see.
    is_due_ours = not request.is_pending and not request.handed_over_at
    if is_due_ours or any(not one.is_pending and _is_echo_of(one, echo) for one in asked):
        refusal = Conflict("This answer has been delivered already, or no longer applies.")
    elif request.is_pending and eligibility.needs_members(request):
        refusal = Forbidden(f"Particular people must decide this, at {request.review_url}")
    elif request.is_pending:
        refusal = gate.objection_to(request)
    if refusal:
        said = {"round": request.round, "answer": echo["answer"], "cause": refusal.message}
        trail.record(actor, "request.answer_refused", request.subject, **said)
    return refusal


def _is_echo_of(request: ApprovalRequest, echo: dict[str, Any]) -> bool:
    # The controller reads fractions as floats.
    sent = exact_json.loads(exact_json.dumps(body_for(request)), fraction=float)
    return exact_json.same(sent, {"answer": echo["answer"], "message": echo.get("message")})
