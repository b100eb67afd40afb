"""A customer whose name is in all that an agent or a person can write."""

from tests.support.clients import form_of, job_of, scheduled, unique
from tests.support.tenant import ALL_METHODS

IN_CENTS = {"properties": {"amount": {"x-money": {"currency": "EUR", "minor_units": True}}}}


def payment_for(text, amount=5000):
    action = {"name": "refund", "arguments": {"amount": amount, "to": text}}
    return {"action": action, "arguments_schema": IN_CENTS}


def paid(tenant, text, case=None, **keys):
    """A request that has been approved and carried out."""
    bot, asked = tenant.bot, payment_for(text) | keys
    request = bot.ask(case, **asked)
    assert tenant.manager.decide(request, "approved").ok
    assert bot.redeem(request, asked["action"]).ok
    assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    return request


def end(tenant, job):
    assert tenant.bot.post(f"{job}/respond", {"status": "completed"}).ok


def write_everywhere(tenant, text):
    """Returns the id of the customer's payment. Every job that this makes has ended."""
    bot, manager = tenant.bot, tenant.manager

    def keyed():
        return {"headers": {"Idempotency-Key": unique("key")}}

    def finish_calls(**result):
        while call := bot.post("/v1/calls/claim")["call"]:
            assert bot.post(
                f"/v1/calls/{call['call_id']}/result", {"attempt": call["attempt"], **result}
            ).ok

    start = {"fields": [{"name": "who", "type": "str"}]}
    assert bot.put(
        "/v1/agents/bot", {**ALL_METHODS, "methods": {**ALL_METHODS["methods"], "job_start": start}}
    ).ok
    job = f"/v1/jobs/call_{text}"
    started = {"job_id": f"call_{text}", "name": text, "fields": {"who": text}}
    assert manager.post("/v1/agents/bot/jobs", started, **keyed()).ok
    finish_calls(result={text: text})
    case = bot.new_case(job, case_id=f"for {text}", name=text, description=text, metadata={text: 1})
    step = {"name": text, "message": text, "error": text, "payload": {"a": [text]}, "step_id": text}
    assert bot.post(
        f"{case}/steps", [step, {**scheduled(hours=1), "scheduled_params": {"to": text}}], **keyed()
    ).ok
    assert bot.put(f"{case}/steps/1", {"name": "Patched"}).ok
    assert manager.post(f"{case}/cancel-scheduled").ok
    file = bot.post(f"/v1/files?name={text}.txt", f"Dear {text},".encode(), **keyed())["file_id"]
    assert bot.post("/v1/files?name=loose.txt", f"About {text}".encode()).ok
    request_id = f"refund-{text}"
    request, asked = f"/v1/approvals/{request_id}", payment_for(text)
    asked |= {"title": text, "description": text, "payload": {text: text}, "editable": ["to"]}
    asked |= {"form": form_of({"name": "Note", "label": text}), "conversation_id": text}
    asked |= {"requested_by": text, "needs_person": text, "attachments": [file]}
    assert bot.ask(case, approval_request_id=request_id, **asked)
    assert manager.post(f"{request}/comments", {"text": text}, **keyed()).ok
    assert manager.decide(request, "request_changes", feedback=text).ok
    assert bot.ask(approval_request_id=request_id, round=2, **asked)
    assert manager.post(
        f"{request}/reassign", {"reviewers": {"users": [manager.username]}, "reason": text}
    ).ok
    said = {
        "feedback": text,
        "fields": {"Note": text},
        "arguments": {"to": f"{text} 2"},
        "revision": 2,
    }
    assert manager.post(f"{request}/decision", {"decision": "approved", **said}, **keyed()).ok
    assert bot.post(f"{request}/refuse-edit", {"revision": 3, "reason": text}).ok
    assert bot.redeem(request, {"name": text}, text).status == 409
    assert bot.redeem(request, bot.get(request)["action"], text).ok
    assert bot.post(
        f"{request}/outcome", {"attempt": text, "status": "succeeded", "result": text}
    ).ok
    own = bot.ask(owner={"user_id": text, "tenant_id": text})
    assert bot.post(
        f"{own}/resolve", {"user_id": text, "tenant_id": text, "decision": "approved"}
    ).ok
    assert bot.post(f"{case}/close", {"case_result": {"to": text}}).ok
    report = {"message": text, "payload": {"to": text}, "error_message": text}
    assert bot.post(f"{job}/respond", {"status": "failed", **report}).ok
    assert manager.post(f"{job}/dismiss", {"note": text}).ok
    stopped = job_of(bot.new_case(name="Stopped"))
    assert manager.post(f"{stopped}/stop", {"reason": text}).ok
    finish_calls(error=text, traceback=text)
    assert manager.post("/v1/freeze", {"reason": text}).ok
    assert manager.post("/v1/unfreeze").ok
    return request_id
