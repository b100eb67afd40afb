import pytest

from tests.support.clients import APPROVED, control_path, form_step, job_of, later, scheduled


@pytest.fixture
def case(puller):
    return puller.new_case()


def test_a_payload_comes_back_exactly(bot, case):
    sent = b'{"z":1.10,"a":123456789012345678901234567890,"e":1E-7,"t":"Jos\xc3\xa9 \\u2028"}'
    step = bot.post(f"{case}/steps", b'{"payload":' + sent + b"}").ok
    assert bot.steps(case) == [step]
    assert [(key, str(value)) for key, value in step["payload"].items()] == [
        ("z", "1.10"),
        ("a", "123456789012345678901234567890"),
        ("e", "1E-7"),
        ("t", "José \u2028"),
    ]


def test_an_error_or_is_final_leaves_the_case_open(bot, case):
    assert bot.post(f"{case}/steps", [{"error": "Busy"}, {"is_final": True}]).ok
    assert bot.status(case) == "in_progress"


@pytest.mark.parametrize(
    ("bad", "field"),
    [
        ({"cost": "abc"}, "2.cost"),
        ({"nmae": "x"}, "2.nmae"),
        (
            {"scheduled_at": "2027-01-01T00:00:00Z", "scheduled_method": "os.system"},
            "2.scheduled_method",
        ),
        (
            form_step({"name": "n", "field_type": "Slider"}),
            "2.payload.supervaizer_form.answer.fields.n.field_type",
        ),
    ],
)
def test_a_batch_is_all_or_none(bot, case, bad, field):
    assert bot.post(f"{case}/steps", [{"cost": 1}, form_step(APPROVED), bad]).faulty_fields == [
        field
    ]
    assert (bot.steps(case), bot.get(case)["total_cost"]) == ([], "0")
    assert bot.get("/v1/approvals")["results"] == []


@pytest.mark.parametrize(
    ("names", "status"),
    [("ok ok", "in_progress"), ("ok ask", "awaiting"), ("ask ok", "awaiting")],
)
def test_a_batch_waits_only_if_a_policy_left_a_question_open(tenant, bot, case, names, status):
    tenant.policy("Some", effect="approve", action="ok")
    batch = [form_step(APPROVED, action={"name": one, "arguments": {}}) for one in names.split()]
    assert bot.post(f"{case}/steps", batch).ok
    assert (bot.status(case), bot.status(job_of(case))) == (status, status)
    assert len([*iter(tenant.claim, None)]) == names.count("ok")


def test_step_ids_and_idempotency_keys_make_repeats_harmless(bot, case):
    steps = f"{case}/steps"
    assert [bot.post(steps, {"step_id": "a", "cost": 1}).status for _ in range(2)] == [201, 200]
    assert bot.post(steps, {"step_id": "a", "cost": 2}).status == 409
    key = {"Idempotency-Key": "k"}
    assert [bot.post(steps, {"cost": 1}, headers=key)["index"] for _ in range(2)] == [2, 2]
    assert bot.post(steps, {"cost": 5}, headers=key).refusal == (409, "key_reused")
    assert bot.get(case)["total_cost"] == "2"


def test_a_refused_write_does_not_use_up_its_key(bot):
    key = {"Idempotency-Key": "k"}
    assert bot.post("/v1/jobs/j/cases", {"name": "c"}, headers=key).status == 404
    bot.new_job(job_id="j")
    assert bot.post("/v1/jobs/j/cases", {"name": "c"}, headers=key).status == 201


def test_patching_replaces_the_cost_and_keeps_the_earlier_version(bot, case):
    assert bot.post(f"{case}/steps", {"name": "Dialling", "cost": 5}).ok
    for _ in range(2):
        patched = bot.put(f"{case}/steps/1", {"name": "Talked", "cost": 2})
    assert [version["name"] for version in patched["earlier_versions"]] == ["Dialling"]
    assert bot.get(job_of(case))["total_cost"] == "2"
    assert bot.put(f"{case}/steps/7", {"name": "Ahead"}).status == 201
    assert bot.post(f"{case}/steps", {})["index"] == 8
    assert bot.put(f"{case}/steps/0", {}).faulty_fields == ["index"]


def test_only_plain_reports_can_be_patched(bot, reviewer, case):
    asked, _ = bot.post(f"{case}/steps", [form_step(APPROVED), scheduled(hours=1)]).ok
    assert reviewer.decide(f"/v1/approvals/{asked['approval_request_id']}", "approved").ok
    for index in (1, 2, 3):
        assert bot.put(f"{case}/steps/{index}", {"name": "Forged"}).refusal == (
            409,
            "not_patchable",
        )


def test_a_replay_key_matches_a_step_but_never_another_question(bot, case):
    steps = f"{case}/steps"
    first = bot.post(steps, {**scheduled(hours=1), "replay_key": "s"}).ok
    assert bot.post(steps, {**scheduled(hours=2), "replay_key": "s"}).ok == first
    assert bot.post(steps, {**form_step(APPROVED, expires_in_hours=1), "replay_key": "q"}).ok
    assert (
        bot.post(steps, {**form_step(APPROVED, expires_in_hours=2), "replay_key": "q"}).status
        == 200
    )
    other = {**form_step(APPROVED, question="Pay more?"), "replay_key": "q"}
    assert bot.post(steps, other).refusal == (409, "replay_mismatch")


def test_a_scheduled_step_runs_on_time_with_exactly_its_params(tenant, bot, case, travel):
    assert bot.post(f"{case}/steps", {**scheduled(hours=1), "scheduled_params": {"n": 1}}).ok
    assert bot.post(f"{case}/close", {"case_result": {}}).ok
    travel(minutes=59)
    assert tenant.claim() is None
    travel(minutes=1)
    call = tenant.claim()
    assert (call["target"], call["arguments"]) == ("bot.follow_up", {"n": 1})
    assert bot.steps(case)[0]["scheduled_status"] == "executing"
    assert tenant.finish(call, result={"sent": True}).ok
    step = bot.steps(case)[0]
    assert (step["scheduled_status"], step["scheduled_result"]) == ("completed", {"sent": True})


def test_after_four_days_down_a_step_runs_once_unless_too_late(tenant, bot, case, travel):
    perishable = {**scheduled(hours=1), "scheduled_not_after": later(hours=2)}
    assert bot.post(f"{case}/steps", [perishable, scheduled(hours=1)]).ok
    travel(days=4, hours=1)
    assert tenant.finish(tenant.claim()).ok
    assert tenant.claim() is None
    missed, ran = bot.steps(case)
    assert (missed["scheduled_status"], missed["scheduled_lateness_seconds"]) == ("cancelled", None)
    assert ran["scheduled_lateness_seconds"] == pytest.approx(4 * 86_400, abs=60)


def test_the_three_schedule_routes(tenant, bot, manager, reviewer, case):
    assert bot.post(f"{case}/steps", [scheduled(hours=1), scheduled(hours=1), {}]).ok
    move = control_path(case, 1, "schedule")
    moved = manager.request("PATCH", move, {"scheduled_at": "2029-03-04T10:30:00+01:00"})
    assert moved["scheduled_at"] == "2029-03-04T09:30:00Z"
    for bad in ("2029-03-04T10:30:00", "2099-01-01T00:00:00Z"):
        assert manager.request("PATCH", move, {"scheduled_at": bad}).faulty_fields == [
            "scheduled_at"
        ]
    assert reviewer.post(control_path(case, 1, "execute")).status == 403
    assert manager.post(control_path(case, 1, "execute", agent="other")).status == 404
    assert manager.post(control_path(case, 1, "execute")).ok
    assert tenant.claim()["method"] == "scheduled"
    assert manager.post(control_path(case, 2, "cancel"))["scheduled_status"] == "cancelled"
    for index in (1, 2, 3):
        for verb in ("execute", "cancel"):
            assert manager.post(control_path(case, index, verb)).refusal == (409, "not_pending")
    assert len(tenant.events("schedule.")) == 3
