import pytest

from supervaize.workspaces import keys, members
from tests.support.clients import Api, control_path, job_of, refund, scheduled
from tests.support.tenant import Tenant, in_process


@pytest.mark.parametrize("header", ["", "Bearer", "Bearer wrong", "Basic abc", "Bearer é"])
def test_a_missing_or_wrong_key_is_401(db, header):
    reply = Api(in_process, "").request("GET", "/v1/jobs", headers={"Authorization": header})
    assert (reply.refusal, reply.headers["WWW-Authenticate"]) == ((401, "unauthorized"), "Bearer")


def test_keys_are_hashed_and_end_at_once(tenant, bot, reviewer):
    assert bot.key[-64:] not in repr(list(tenant.workspace.keys.values()))
    keys.revoke_key(tenant.operator, tenant.workspace.keys.get(membership=None))
    members.remove_member(tenant.operator, reviewer.membership)
    assert [api.get("/v1/jobs").status for api in (bot, reviewer)] == [401, 401]


def test_roles(tenant, puller):
    request, viewer = puller.ask(), tenant.member("viewer", "viewer")
    viewer.membership.user.is_superuser = True
    viewer.membership.user.save()
    assert viewer.status(request) == "pending"
    assert [api.decide(request, "approved").status for api in (viewer, puller)] == [403, 403]
    assert tenant.reviewer.post("/v1/agents/bot/jobs").status == 403
    assert tenant.reviewer.post(f"{request}/cancel").status == 403
    assert [api.get("/v1/policies").status for api in (tenant.reviewer, puller)] == [403, 403]
    assert puller.put("/v1/policies/all", {"effect": "approve"}).status == 403
    assert tenant.manager.try_to_ask().status == 403


@pytest.mark.parametrize(
    "who", ["other workspace's manager", "its agent of one name", "other agent"]
)
def test_nothing_crosses_a_workspace_or_an_agent(tenant, puller, who):
    case = puller.new_case()
    job, request = job_of(case), puller.ask(case, action=refund())
    index = puller.post(f"{case}/steps", scheduled(hours=1))["index"]
    call = "/v1/calls/" + puller.post(f"{job}/poll")["call_id"]
    outsider = {
        "other workspace's manager": lambda: Tenant().manager,
        "its agent of one name": lambda: Tenant().bot,
        "other agent": lambda: tenant.agent_key("other"),
    }[who]()
    for path in (job, f"{job}/cases", case, f"{case}/steps", f"{case}/steps/1", request, call):
        assert outsider.get(path).status == 404, path
    writes = {
        f"{job}/stop": {},
        f"{job}/poll": {},
        f"{job}/respond": {"status": "failed"},
        f"{job}/cases": {"name": "x"},
        f"{case}/steps": {},
        f"{case}/close": {"case_result": {}},
        f"{case}/cancel-scheduled": {},
        f"{request}/cancel": {},
        f"{request}/redeem": {"attempt": "a", "action": refund()},
        f"{request}/outcome": {"attempt": "a", "status": "failed"},
        f"{call}/result": {},
        f"{call}/retry": {},
        control_path(case, index, "execute"): {},
    }
    for path, body in writes.items():
        assert outsider.post(path, body).status == 404, path
    assert outsider.decide(request, "approved").status == (404 if "manager" in who else 403)
    for listing in ("jobs", "approvals", "calls"):
        assert outsider.get(f"/v1/{listing}")["results"] == []
