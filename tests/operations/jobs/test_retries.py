"""What a retry, or a call that was stopped, reports is kept."""

import pytest

from tests.support.clients import job_of
from tests.support.tenant import ALL_METHODS


def test_a_retry_that_says_something_else_keeps_both(tenant, bot, manager, travel, open_page):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"retries": 2}}}).ok
    case = bot.new_case("/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"])

    def run(*steps, **result):
        travel(seconds=5)
        call = tenant.claim()
        for _ in range(2):
            keyed = [{**step, "replay_key": f"k{n}", "cost": 1} for n, step in enumerate(steps)]
            assert bot.post(f"{case}/steps", keyed).ok
        assert tenant.finish(call, **result).ok

    same = {"name": "Checked"}
    run(same, {"name": "Rate", "payload": {"at": 1}}, {"name": "Bank is down"}, error="Down")
    run(same, {"name": "Rate", "payload": {"at": 2}}, {"name": "Transferred"}, error="Mail")
    run(same, {"name": "Rate", "payload": {"at": 2}}, {"name": "Transferred"})
    steps = bot.steps(case)
    assert [(step["name"], step["attempt"]) for step in steps] == [
        ("Checked", None),
        ("Rate", 2),
        ("Bank is down", 1),
        ("Transferred", 2),
    ]
    assert [(old["payload"], old["attempt"]) for old in steps[1]["earlier_versions"]] == [
        ({"at": 1}, 1)
    ]
    assert bot.get(job_of(case))["total_cost"] == "4"
    assert "Transferred (attempt 2)" in open_page(
        "cases_case_change", tenant.workspace.cases.get().pk
    )


def test_a_webhooks_result_after_a_stop_is_kept(tenant, bot, manager, receiver):
    receiver.reply = (202, {}, b"")
    assert bot.put("/v1/agents/bot", {**ALL_METHODS, "webhook_url": receiver.url}).ok
    job = "/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"]
    tenant.run_due_work("call")
    assert manager.post(f"{job}/stop").ok
    response = {"status": "completed", "message": "Sent 50 EUR"}
    assert tenant.finish(receiver.received[0].json(), response=response).ok
    assert (bot.status(job), bot.get(job)["late_response"]) == ("cancelled", response)


@pytest.mark.parametrize("name", ["Transfer", "Transferred"])
@pytest.mark.parametrize("way", ["put", "upsert"])
def test_a_patch_stands_whether_or_not_a_retry_repeats_it(tenant, bot, manager, travel, name, way):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"retries": 2}}}).ok
    case = bot.new_case("/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"])
    sent, keyed = {"name": name, "cost": 5}, {"Replay-Key": "p", "Replay-Version": "v"}
    for attempt in (1, 2, 3):
        travel(seconds=5)
        call = tenant.claim()
        for _ in range(2):
            report = {"name": "Transfer", "payload": {"at": attempt}, "replay_key": "k"}
            assert bot.post(f"{case}/steps", report)["index"] == 1
            if attempt == 2:
                continue
            if way == "put":
                assert bot.put(f"{case}/steps/1", sent, headers=keyed).ok
            else:
                assert bot.post(
                    f"{case}/steps", {**sent, "index": 1, "upsert": True}, headers=keyed
                ).ok
        (step,) = bot.steps(case)
        assert (step["name"], step["payload"], step["cost"]) == (name, None, "5")
        assert len(step["earlier_versions"]) == attempt
        assert tenant.finish(call, error="Mail is down").ok
    assert bot.get(job_of(case))["total_cost"] == "5"


def test_other_news_under_a_step_id_replaces_a_patch_until_it_is_repeated(
    tenant, bot, manager, travel
):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"retries": 2}}}).ok
    case = bot.new_case("/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"])
    keyed = {"Replay-Key": "p", "Replay-Version": "v"}
    for name in ("Queued", "Transferred"):
        travel(seconds=5)
        call = tenant.claim()
        assert bot.post(f"{case}/steps", {"name": name, "step_id": "pay", "replay_key": "k"}).ok
        assert [step["name"] for step in bot.steps(case)] == [name]
        assert bot.put(f"{case}/steps/1", {"name": "Booked"}, headers=keyed).ok
        assert [step["name"] for step in bot.steps(case)] == ["Booked"]
        assert tenant.finish(call, error="Down").ok


def test_replaying_the_first_of_two_patches_keeps_the_second(tenant, bot, manager, travel):
    assert bot.put("/v1/agents/bot", {"methods": {"job_start": {"retries": 2}}}).ok
    case = bot.new_case("/v1/jobs/" + manager.post("/v1/agents/bot/jobs")["job_id"])
    for attempt, patches in enumerate([("Sending", "Paid"), ("Sending",)]):
        travel(seconds=5)
        call = tenant.claim()
        report = {"name": "Transfer", "payload": {"at": attempt}, "replay_key": "k"}
        assert bot.post(f"{case}/steps", report).ok
        for name in patches:
            keyed = {"Replay-Key": name, "Replay-Version": "v"}
            assert bot.put(f"{case}/steps/1", {"name": name}, headers=keyed).ok
        assert tenant.finish(call, error="Down").ok
    assert [step["name"] for step in bot.steps(case)] == ["Paid"]
