"""A declared action's titles, units and editable paths are the manager's word."""

import json

import pytest

from tests.support.bank import KEY, SCHEMA, declaration, declare, refund_run
from tests.support.clients import form_of, form_step
from tests.support.policies import rule
from tests.support.tenant import Tenant, command

SHAPE = {"title": "Refund an order", "arguments_schema": SCHEMA, "editable": ["amount"]}
ACTION = refund_run()["action"]
URL = "https://bank.example"


@pytest.fixture
def declared(bot, manager):
    assert manager.put("/v1/actions/refund", SHAPE).status == 201


def own(money):
    return {"properties": {"amount": {"title": "Order number", "x-money": money}}}


def test_the_declaration_replaces_what_the_agent_says(declared, bot, reviewer, review):
    lying = {"properties": {"amount": {"title": "Parcels"}}}
    request = bot.ask(action=ACTION, arguments_schema=lying, editable=["order"])
    record, page = bot.get(request).ok, review(request)
    assert (record["arguments_schema"], record["editable"]) == (SCHEMA, ["amount"])
    assert (record["title"], record["declaration_revision"]) == ("Refund an order", 1)
    assert ("50.00 EUR" in page, "Parcels" in page) == (True, False)
    assert reviewer.decide(request, "approved", arguments={"order": "B"}).status == 400
    assert reviewer.decide(request, "approved", arguments={"amount": 10}).ok
    assert bot.redeem(request, refund_run(amount=10)["action"]).ok


def test_an_agent_cannot_loosen_or_relabel_it(declared, bot):
    loose = bot.try_to_ask(action=refund_run(amount="all")["action"], fit_schema=True)
    assert loose.faulty_fields == ["action.arguments.amount"]
    field = {"name": "amount", "choices": [[5000, "Nothing"]]}
    assert bot.try_to_ask(action=ACTION, form=form_of(field)).faulty_fields == ["form"]
    for spelling in ("Refund", "re-fund", "refund\N{ZERO WIDTH SPACE}"):
        assert bot.try_to_ask(action={**ACTION, "name": spelling}).faulty_fields == ["action.name"]
    step = bot.post(f"{bot.new_case()}/steps", form_step(action={**ACTION, "name": "REFUND"}))
    assert "declared as 'refund'" in step.message


@pytest.mark.parametrize(
    ("money", "agrees"),
    [
        ({"currency": "eur", "minor_units": True}, True),
        ({"currency": "EUR", "minor_units": 2}, True),
        ({"minor_units": True}, True),
        ({"currency": "EUR"}, False),
        ({"currency": "USD", "minor_units": True}, False),
        ({"currency": "EUR", "minor_units": 3}, False),
    ],
)
def test_an_agent_that_counts_otherwise_is_refused(declared, bot, money, agrees):
    asked = bot.try_to_ask(action=ACTION, arguments_schema=own(money))
    assert asked.status == 201 if agrees else "disagrees" in asked.message


def test_money_that_the_declaration_does_not_mark_is_refused(declared, bot):
    schema = {"properties": {"rate": {"x-money": {"currency": "EUR"}}}}
    assert "rate disagrees" in bot.try_to_ask(action=ACTION, arguments_schema=schema).message


def test_a_request_keeps_its_declaration_and_every_revision_is_kept(declared, tenant, bot, manager):
    keys = {"approval_request_id": "r", "action": ACTION}
    request = bot.ask(**keys)
    assert manager.put("/v1/actions/refund", SHAPE)["revision"] == 1
    assert manager.put("/v1/actions/refund", {**SHAPE, "editable": []})["revision"] == 2
    assert manager.request("DELETE", "/v1/actions/refund").ok
    assert (manager.get("/v1/actions")["results"], bot.try_to_ask(**keys).status) == ([], 200)
    assert manager.decide(request, "approved", arguments={"amount": 10}).ok
    assert manager.put("/v1/actions/refund", SHAPE)["revision"] == 4
    assert manager.get("/v1/actions/refund?revision=2")["editable"] == []
    events = [one.event for one in tenant.events("action.")]
    assert events == ["action.declared", "action.changed", "action.deleted", "action.declared"]


def test_only_a_manager_of_the_workspace_sees_or_changes_one(declared, bot, reviewer):
    calls = [("GET", "", None), ("GET", "/refund", None), ("PUT", "/refund", SHAPE)]
    for method, path, body in [*calls, ("DELETE", "/refund", None)]:
        assert {
            key.request(method, f"/v1/actions{path}", body).status for key in (bot, reviewer)
        } == {403}
    assert Tenant("other").member("ola", "manager").get("/v1/actions/refund").status == 404


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"url": "https://{order}.bank.example/"}, "run.url"),
        ({"url": "https://bank.example/?o={order}"}, "run.url"),
        ({"url": "https://bank.example/{nothing}"}, "run.url"),
        ({"url": "https://bank.example/{order"}, "run.url"),
        ({"url": "https://me:secret@bank.example/"}, "run.url"),
        ({"url": "ftp://bank.example/"}, "run.url"),
        ({"agents": ["nobody"]}, "run.agents"),
        ({"headers": {"Authorization": "Bearer x"}, "secret_headers": {}}, "run"),
        ({"headers": {"Host": "other.example"}}, "run.headers.Host.[key]"),
        ({"secret_headers": {"Key": f"{KEY}\r\nX: y"}}, "run.secret_headers.Key"),
        ({"secret_headers": {"Key": "Bearer 123456"}}, "run.secret_headers.Key"),
        ({"secret_headers": {"Key": None}}, "run.secret_headers.Key"),
        ({"idempotency_header": "authorization"}, "run"),
        ({"timeout_seconds": 301}, "run.timeout_seconds"),
    ],
)
def test_a_run_that_could_not_work_is_refused(bot, manager, change, field):
    said = declaration(URL)
    refused = manager.put("/v1/actions/refund", {**said, "run": said["run"] | change})
    assert (refused.faulty_fields, KEY in refused.message) == ([field], False)


def test_a_shape_that_could_not_work_is_refused(declared, manager):
    def faults(name="refund", **change):
        return manager.put(f"/v1/actions/{name}", SHAPE | change).faulty_fields

    assert faults("Re-Fund") == ["name"]
    assert faults(editable=["amuont"]) == faults(editable=["lines.*.price"]) == ["editable"]
    assert faults(arguments_schema={"type": "object"}) == ["arguments_schema"]
    assert faults(arguments_schema={"properties": {"a": {"type": "money"}}}) == ["arguments_schema"]


def test_a_policy_on_an_argument_that_it_lacks_is_refused(declared, tenant, manager):
    def saving(*condition, **keys):
        return manager.put("/v1/policies/P", rule("review", condition, **keys))

    assert saving("amuont", "gt", "5").faulty_fields == ["conditions.0.argument"]
    assert saving("lines.*.price", "gt", "5").status == saving("order.id", "eq", "5").status == 400
    assert saving("amuont", "gt", "5", enabled=False).ok
    for path in ("lines.*.sku", "lines.0.sku", "metadata.anything", "order"):
        assert saving(path, "eq", "x")["warnings"] == []
    narrower = {"arguments_schema": {"properties": {"amount": {}}}}
    assert (
        "P can no longer be checked" in manager.put("/v1/actions/refund", narrower)["warnings"][0]
    )


def test_policies_and_trials_go_by_the_declared_unit(declared, tenant, bot, manager):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"EUR": "50"})))
    assert bot.try_to_ask(action=ACTION)["status"] == "approved"
    assert bot.try_to_ask(action=refund_run(amount=5001)["action"])["status"] == "pending"
    assert declare(tenant, URL).ok
    assert (
        manager.post("/v1/policy-trials", {"agent": "bot", "action": ACTION})["effect"] == "approve"
    )


def test_an_export_carries_schemas_and_applying_leaves_run_alone(tenant, manager, tmp_path):
    before, file = declare(tenant, URL).ok, tmp_path / "policies.json"
    exported = json.loads(command("policy", "export", "acme"))
    assert exported["actions"] == {
        "refund": {"arguments_schema": SCHEMA, "editable": before["editable"]}
    }
    exported["actions"]["refund"]["arguments_schema"]["properties"]["reason"] = {}
    exported["policies"]["Why"] = rule("review", ("reason", "eq", "fraud"))
    file.write_text(json.dumps(exported))
    assert '+      "reason"' in command("policy", "apply", "acme", file, "--dry-run")
    assert manager.get("/v1/actions/refund")["revision"] == 1
    assert "1 action(s) declared" in command("policy", "apply", "acme", file)
    assert manager.put("/v1/policies", {"policies": {}, "remove_others": True}).ok
    after = manager.get("/v1/actions/refund").ok
    assert (after["revision"], after["run"]) == (2, before["run"])
    assert tenant.workspace.declarations.in_force().get().secret_headers() == {
        "Authorization": f"Bearer {KEY}"
    }
    without_order = {"refund": {"arguments_schema": {"properties": {"amount": {}}}}}
    refused = manager.put("/v1/policies", {"policies": {}, "actions": without_order})
    assert refused.faulty_fields == ["actions.refund.run.url"]


def test_a_secret_stays_with_its_origin_and_is_never_returned(tenant, bot, manager):
    def names_after(url, **run):
        said = declaration(url, **run)
        said["run"] = {key: value for key, value in said["run"].items() if value is not None}
        return manager.put("/v1/actions/refund", said)["secret_header_names"]

    assert (
        names_after(URL)
        == names_after("https://BANK.example:443/v2", secret_headers=None)
        == ["Authorization"]
    )
    assert names_after(URL, secret_headers={"Authorization": None, "Key": "another"}) == [
        "Authorization",
        "Key",
    ]
    for other in ("https://evil.example", "http://bank.example", "https://bank.example:8443"):
        assert (names_after(URL), names_after(other, secret_headers=None)) == (
            ["Authorization"],
            [],
        )
    assert names_after(URL)
    shown = [manager.get(path).ok for path in ("/v1/actions", "/v1/actions/refund", "/v1/audit")]
    stored = [*tenant.workspace.declarations.values(), *tenant.workspace.audit_events.values()]
    assert KEY not in str([shown, stored])
    assert tenant.workspace.declarations.exclude(encrypted_secret_headers="").count() == 1


def test_the_audit_trail_holds_no_part_of_an_address_that_could_be_a_credential(
    tenant, bot, manager
):
    run = {
        "agents": ["bot"],
        "url": "https://bank.example/TOKEN?key=TOKEN",
        "headers": {"X-Key": "TOKEN"},
    }
    for title in "ab":
        assert manager.put("/v1/actions/refund", {**SHAPE, "title": title, "run": run}).ok
    assert manager.request("DELETE", "/v1/actions/refund").ok
    said = [str(event.details) for event in tenant.events("action.")]
    assert [("https://bank.example" in one, "TOKEN" in one) for one in said] == [(True, False)] * 3


def test_an_address_that_nothing_would_be_sent_to_gets_a_warning(bot, manager):
    def warnings(url):
        run = {"agents": ["bot"], "url": url}
        return str(manager.put("/v1/actions/refund", {**SHAPE, "run": run})["warnings"])

    assert "SUPERVAIZE_OUTBOUND_ALLOW" in warnings("https://10.0.0.5/refunds")
    assert "SUPERVAIZE_OUTBOUND_ALLOW" not in warnings("https://bank.example/refunds")
