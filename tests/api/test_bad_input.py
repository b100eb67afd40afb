import re

import pytest

from tests.support.clients import form_of


@pytest.fixture
def steps(bot):
    return f"{bot.new_case()}/steps"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"cost": NaN}', "NaN"),
        (b'{"payload": {"a": -Infinity}}', "Infinity"),
        (b'{"name": "a", "name": "b"}', "twice"),
        (b'{"name": "a\\u0000b"}', "NUL"),
        (b'{"payload": {"\\ud800": 1}}', "surrogate"),
        (b'{"payload": {"a": ' + b"[" * 63 + b"]" * 63 + b"}}", "64 levels"),
        (b"[" * 100_000, "64 levels"),
        (b'{"name": ', "Not valid JSON"),
        (b'{"name": "\xff"}', "UTF-8"),
        (b'"text"', "JSON object"),
        (b'{"cost": true}', "cost"),
        (b'{"cost": -1}', "cost"),
        (b'{"cost": 1e999999999}', "cost"),
        (b'{"cost": "1,5"}', "cost"),
        (b'{"payload": {"n": ' + b"9" * 5000 + b"}}", "too long"),
        (b'{"step_id": "a\\nb"}', "step_id"),
        (b'{"scheduled_at": "2027-01-01T00:00:00", "scheduled_method": "a.b"}', "offset"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_bad_json_is_400_and_stores_nothing(bot, steps, body, cause):
    refused = bot.post(steps, body)
    assert (refused.status, cause in refused.message) == (400, True), refused.message
    assert bot.get(steps)["results"] == []


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ('\ufeff{\r\n"name": "é"\r\n}\r\n'.encode(), "application/json"),
        ('{"name": "é"}'.encode(), "Application/JSON; charset=UTF-8"),
        ('{"name": "é"}'.encode("latin-1"), "application/json; charset=iso-8859-1"),
        ('{"name": "é"}'.encode("utf-16"), "application/json"),
    ],
)
def test_json_as_other_tools_write_it(bot, steps, body, kind):
    assert bot.post(steps, body, headers={"Content-Type": kind})["name"] == "é"


def test_an_empty_body_stores_nothing_blank(bot, manager, steps):
    assert bot.post(steps, {"name": "Kept"}).ok
    for reply in (
        bot.post("/v1/approvals"),
        bot.post(steps, b"\r\n"),
        bot.put(f"{steps}/1"),
        bot.put("/v1/agents/bot"),
        manager.put("/v1/policies/large"),
    ):
        assert (reply.status, reply.message) == (400, "The body is empty. Send a JSON object.")
    assert [step["name"] for step in bot.get(steps)["results"]] == ["Kept"]
    assert bot.post("/v1/jobs").status == 201


def test_a_wrong_content_type_says_what_to_send(bot, steps):
    refused = bot.post(steps, b"{}", headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert "Content-Type: application/json" in refused.message


def test_size_limits(bot, steps):
    assert bot.post(steps, {"message": "x" * 2**20}).refusal == (413, "too_large")
    assert bot.try_to_ask(description="x" * 2**20).refusal == (413, "too_large")
    assert bot.post(steps, [{}] * 1001).refusal == (413, "too_large")
    assert bot.post(steps, b" " * (8 * 2**20 + 1)).refusal == (413, "too_large")
    assert len(bot.post(steps, [{}] * 1000).ok) == 1000
    assert bot.post(steps, b'{"payload": {"a": ' + b"[" * 62 + b"]" * 62 + b"}}").ok
    assert bot.try_to_ask(form=form_of(*({"name": str(n)} for n in range(201)))).status == 400
    assert bot.try_to_ask(options=list(range(5001))).faulty_fields == ["options"]
    assert bot.try_to_ask(expires_at="2099-01-01T00:00:00Z").faulty_fields == ["expires_at"]
    assert bot.post("/v1/jobs", {"job_id": "x" * 201}).faulty_fields == ["job_id"]


@pytest.mark.parametrize(
    "path", ["/v1/nothing", "/v1/jobs/a%00b", "/v1", "/agents/x", "/v1/jobs/%ff"]
)
def test_an_unknown_address_is_a_json_404(bot, path):
    assert bot.get(path).refusal == (404, "not_found")


@pytest.mark.parametrize("query", ["limit=0", "cursor=x", "agent=%00", "status=a&status=b"])
def test_a_bad_query_is_400(bot, query):
    assert bot.get(f"/v1/jobs?{query}").status == 400


def test_a_wrong_method_is_json_too(bot):
    assert bot.request("DELETE", "/v1/jobs").refusal == (405, "method_not_allowed")


def test_every_route_refuses_a_parameter_that_it_does_not_take(manager):
    routes = manager.get("/v1/openapi.json")["paths"]
    calls = [(method, path) for path, methods in routes.items() for method in methods]
    assert len(calls) > 50
    for method, path in [*calls, ("get", "/metrics")]:
        address = re.sub(r"{\w+}", "1", path) + "?dry_rum=true"
        assert "dry_rum" in manager.request(method.upper(), address, {}).faulty_fields, path


def test_a_dry_run_that_a_route_does_not_offer_changes_nothing(tenant, manager):
    tenant.policy("Kept", effect="review")
    refused = [
        manager.put("/v1/policies/New?dry_run=true", {"effect": "approve"}),
        manager.request("DELETE", "/v1/policies/Kept?dry_run=true"),
        manager.request("DELETE", "/v1/policies/Kept", {"dry_run": True}),
    ]
    assert [reply.faulty_fields for reply in refused] == [["dry_run"]] * 3
    assert [policy.name for policy in tenant.workspace.policies.all()] == ["Kept"]
