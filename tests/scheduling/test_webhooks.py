import time
from datetime import timedelta

import pytest
from standardwebhooks.webhooks import Webhook

from scheduling import outbound
from scheduling.backoff import Undelivered
from tests.support.clients import APPROVED, form_step


@pytest.fixture
def secret(tenant, bot, receiver):
    declared = {"webhook_url": f"{receiver.url}/hook", "methods": {"job_start": {}}}
    secret = bot.put("/v1/agents/bot", declared)["webhook_secret"]
    assert tenant.manager.post("/v1/agents/bot/jobs", {"job_id": "j", "fields": {"a": 1}}).ok
    return secret


def test_a_call_is_signed_and_its_answer_applied(tenant, bot, receiver, secret):
    receiver.answer_json({"status": "completed", "message": "Done"})
    tenant.run_due_work("call")
    (got,) = receiver.received
    call = Webhook(secret).verify(got.body, dict(got.headers))
    assert (call["method"], call["arguments"]["fields"]) == ("job_start", {"a": 1})
    assert (bot.status("/v1/jobs/j"), bot.get("/v1/jobs/j")["message"]) == ("completed", "Done")


@pytest.mark.parametrize("route", ["result", "respond"])
def test_after_202_the_agent_reports_later(tenant, bot, receiver, secret, route):
    receiver.reply = (202, {}, b"")
    tenant.run_due_work("call")
    assert bot.status("/v1/jobs/j") == "in_progress"
    if route == "result":
        call_id = receiver.received[0].headers["webhook-id"]
        assert bot.post(f"/v1/calls/{call_id}/result", {"response": {"status": "completed"}}).ok
    else:
        assert bot.post("/v1/jobs/j/respond", {"status": "completed"}).ok
    assert bot.status("/v1/jobs/j") == "completed"


def test_retries_keep_their_id_for_over_a_day(tenant, bot, receiver, secret, travel):
    receiver.reply, waited = (500, {}, b""), timedelta()
    while tenant.run_due_work("call") and (work := tenant.workspace.work.get()).due_at:
        gap = timedelta(seconds=min(2 ** (work.attempts - 1), 3600))
        waited += gap
        travel(seconds=gap.total_seconds())
    assert waited > timedelta(hours=24)
    assert len({got.headers["webhook-id"] for got in receiver.received}) == 1
    assert "HTTP 500" in bot.get("/v1/jobs/j")["error_message"]


def test_retry_after_is_honoured(tenant, receiver, secret, travel):
    receiver.reply = (429, {"Retry-After": "600"}, b"")
    tenant.run_due_work("call")
    travel(seconds=590)
    assert tenant.run_due_work("call") == 0
    travel(seconds=11)
    assert tenant.run_due_work("call") == 1


def test_a_callback_gets_the_decision(tenant, bot, reviewer, receiver):
    request = bot.ask(callback_url=receiver.url)
    assert reviewer.decide(request, "rejected", feedback="No").ok
    tenant.run_due_work("callback")
    secret = bot.get("/v1/agents/bot/webhook-secret")["webhook_secret"]
    (got,) = receiver.received
    told = Webhook(secret).verify(got.body, dict(got.headers))
    assert (told["decision"], told["feedback"]) == ("rejected", "No")
    assert reviewer.get("/v1/agents/bot/webhook-secret").status == 403


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_unless_allowed(receiver, settings, host):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = []
    with pytest.raises(Undelivered, match="SUPERVAIZE_OUTBOUND_ALLOW"):
        outbound.send("POST", f"http://{host}:{receiver.port}/", headers={})
    assert receiver.received == []


def test_a_name_is_judged_by_the_address_it_resolves_to(receiver, settings, monkeypatch):
    monkeypatch.setattr(outbound, "resolve", lambda host, port: ["127.0.0.1"])
    url = f"http://hooks.example:{receiver.port}/"
    for allowed in (["hooks.example"], ["127.0.0.0/8"]):
        settings.SUPERVAIZE_OUTBOUND_ALLOW = allowed
        assert outbound.send("POST", url, headers={}).status == 200
    settings.SUPERVAIZE_OUTBOUND_ALLOW = ["other.example"]
    with pytest.raises(Undelivered, match="private, loopback"):
        outbound.send("POST", url, headers={})


def test_redirects_large_answers_and_other_schemes_are_refused(receiver):
    receiver.reply = (302, {"Location": f"{receiver.url}/elsewhere"}, b"")
    with pytest.raises(Undelivered, match="Redirects are not followed"):
        outbound.send("POST", receiver.url, headers={}).require_success()
    assert len(receiver.received) == 1
    receiver.reply = (200, {}, b"x" * (2**20 + 1))
    with pytest.raises(Undelivered, match="larger than 1 MiB"):
        outbound.send("POST", receiver.url, headers={})
    with pytest.raises(Undelivered, match="Only http"):
        outbound.send("GET", f"ftp://127.0.0.1:{receiver.port}/", headers={})


def test_a_dripping_answer_runs_out_of_time(receiver):
    def drip(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n")
        for _ in range(10):
            time.sleep(0.1)
            try:
                handler.wfile.write(b"x")
            except OSError:
                return

    receiver.reply = drip
    with pytest.raises(Undelivered, match="Timeout"):
        outbound.send("POST", receiver.url, headers={}, timeout=0.3)


@pytest.fixture
def two_answers(tenant, bot, reviewer, receiver):
    """The paths of two calls of one job, both accepted with a 202."""
    declared = {"webhook_url": f"{receiver.url}/hook", "methods": {"human_answer": {}}}
    assert bot.put("/v1/agents/bot", declared).ok
    job, receiver.reply = bot.new_job(job_id="j"), (202, {}, b"")
    for _ in range(2):
        asked = bot.post(f"{bot.new_case(job)}/steps", form_step(APPROVED))
        assert reviewer.decide(f"/v1/approvals/{asked['approval_request_id']}", "approved").ok
    tenant.run_due_work("call")
    return [f"/v1/calls/{got.json()['call_id']}" for got in receiver.received]


def test_a_response_on_the_job_hides_no_other_calls_failure(bot, two_answers):
    assert bot.post("/v1/jobs/j/respond", {"status": "completed"})["status"] == "in_progress"
    assert (
        bot.post(f"{two_answers[0]}/result", {"error": "The bank is down."})["status"] == "failed"
    )
    assert bot.get("/v1/jobs/j")["error_message"] == "The bank is down."


def test_a_response_for_each_call_ends_them_all(bot, two_answers):
    responses = [bot.post("/v1/jobs/j/respond", {"status": "completed"}) for _ in two_answers]
    assert [response["status"] for response in responses] == ["in_progress", "completed"]


@pytest.mark.parametrize("by_result", [0, 1])
def test_one_call_may_respond_and_the_other_report_its_result(bot, two_answers, by_result):
    assert bot.post("/v1/jobs/j/respond", {"status": "completed"}).ok
    assert bot.post(f"{two_answers[by_result]}/result", {}).ok
    assert bot.status("/v1/jobs/j") == "completed"


def test_a_later_answer_may_keep_the_job_open(bot, two_answers):
    for call, status in zip(two_answers, ("completed", "awaiting"), strict=True):
        assert bot.post(f"{call}/result", {"response": {"status": status}}).ok
    assert bot.status("/v1/jobs/j") == "in_progress"


def test_a_job_stays_queued_until_its_webhook_is_reached(tenant, bot, receiver, secret, travel):
    receiver.reply = (503, {}, b"")
    tenant.run_due_work("call")
    assert bot.status("/v1/jobs/j") == "queued"
    receiver.reply = (202, {}, b"")
    travel(minutes=5)
    tenant.run_due_work("call")
    assert bot.status("/v1/jobs/j") == "in_progress"
