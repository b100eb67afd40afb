"""Policies kept in a file: exported, tried, compared and applied, with every revision kept."""

import csv
import io
import json
import re

import pytest
from django.apps import apps
from django.core.management import CommandError

from supervaize.workspaces import members
from tests.support.pages import Page
from tests.support.policies import FINANCE, call_of, refund_of, rule, verdict
from tests.support.tenant import Tenant, command

BUDGET = {"amounts": {"EUR": "150"}, "hours": 24, "argument": "amount"}
SET = {
    "Small": rule("approve", ("amount", "lte", {"EUR": "100"}), budget=BUDGET),
    "Else": rule("review", fallback=True, **FINANCE),
}


@pytest.fixture(autouse=True)
def ana(tenant):
    return tenant.member("ana", teams=["finance"])


def apply(tenant, policies, **options):
    return tenant.manager.put("/v1/policies", {"policies": policies, **options})


def rows_stored():
    ours = (model for model in apps.get_models() if model.__name__ != "ApiKey")
    return {model: model._base_manager.count() for model in ours}


def test_a_set_is_compared_and_then_applied(tenant, bot):
    bot.ask(**refund_of(1))
    assert apply(tenant, {"Old": rule("reject", ("amount", "gt", {"EUR": 9})), **SET}).ok
    wanted = {**SET, "Small": rule("approve"), "New": rule("reject", action="refnud")}
    before = rows_stored()
    foreseen = apply(tenant, wanted, remove_others=True, dry_run=True).ok
    assert rows_stored() == before
    assert foreseen == apply(tenant, wanted, remove_others=True).ok
    assert foreseen == {
        "added": ["New"],
        "changed": ["Small"],
        "removed": ["Old"],
        "unchanged": ["Else"],
        "actions_saved": [],
        "warnings": ["New: No recent request has the action refnud. Did you mean refund?"],
    }
    assert verdict(bot, refund_of(900)) == ("approved", "Small")


def test_all_are_saved_or_none(tenant):
    faulty = {"A": rule("review", agent="nobody"), "B/": rule("review"), **SET}
    assert apply(tenant, faulty).faulty_fields == ["policies.A.agent", "policies.B/.name"]
    assert (tenant.workspace.policies.exists(), tenant.events("policy.")) == (False, [])


def test_only_a_manager_may(bot, reviewer):
    for api in (bot, reviewer):
        replies = [
            api.put("/v1/policies", {"policies": {}, "dry_run": True}),
            api.get("/v1/policy-export"),
            api.get("/v1/policies/P?revision=1"),
            api.post("/v1/policy-trials", {"agent": "bot", **call_of()}),
        ]
        assert [reply.status for reply in replies] == [403] * 4


def test_an_export_is_applied_as_it_is_here_and_elsewhere(tenant, manager, ana, tmp_path):
    assert apply(
        tenant, {**SET, "Ana": rule("review", action="a", reviewers={"users": ["ana"]})}
    ).ok
    exported, file = command("policy", "export", "acme"), tmp_path / "policies.json"
    assert json.loads(exported) == json.loads(
        json.dumps(manager.get("/v1/policy-export").ok, default=float)
    )
    file.write_text(f"\ufeff{exported}", newline="\r\n")
    production = Tenant("production")
    production.member("ana", teams=["finance"])
    assert "Saved: 3 added" in command("policy", "apply", "production", file)
    assert command("policy", "export", "production") == exported
    members.remove_member(tenant.operator, ana.membership)
    assert len(manager.put("/v1/policies", exported.encode())["unchanged"]) == 3


def test_the_command_shows_the_difference(tenant, tmp_path):
    assert apply(tenant, SET).ok
    file = tmp_path / "policies.json"
    file.write_text(command("policy", "export", "acme").replace('"100"', '"250"'))
    printed = command("policy", "apply", "acme", file, "--dry-run")
    assert re.findall(r"^([-+]) +(.+)", printed, re.M) == [
        ("-", '"EUR": "100"'),
        ("+", '"EUR": "250"'),
    ]
    assert "Nothing was saved. It would be: 0 added, 1 changed, 0 removed, 1 unchanged." in printed
    assert tenant.workspace.policy_versions.count() == 2
    for content, cause in (
        ('{"policy": {}}', "Unknown key"),
        ("{", "Not valid JSON"),
        ("", "is empty"),
    ):
        file.write_text(content)
        with pytest.raises(CommandError, match=cause):
            command("policy", "apply", "acme", file, "--remove-others")


def test_a_trial_says_what_asking_would_and_stores_nothing(tenant, bot, manager):
    def tried(keys, **more):
        return manager.post("/v1/policy-trials", {"agent": "bot", **keys, **more})

    assert tried(refund_of(100), policies=SET)["effect"] == "approve"
    assert tried(refund_of(100))["policies"] == []
    assert apply(tenant, SET).ok
    before = rows_stored()
    assert tried(refund_of(100)).ok == {
        "effect": "approve",
        "policies": ["Small"],
        "reasons": [
            "Approved by the policy Small: it makes 100.00 EUR of the day's budget of 150.00 EUR."
        ],
    }
    assert rows_stored() == before
    bot.ask(**refund_of(100))
    assert tried(refund_of(100))["reasons"] == [
        "Not approved by the policy Small: it is over the day's budget of 150.00 EUR.",
        "Sent to 1 of finance by the policy Else: no other policy settles it.",
    ]
    assert tried(refund_of(1), policies={})["effect"] == "review"
    assert tried(refund_of(1), agent="bott").faulty_fields == ["agent"]


def test_a_revision_never_repeats_and_a_request_links_to_its_own(tenant, bot, manager, review):
    assert apply(tenant, SET).ok
    request = bot.ask(**refund_of(5))
    assert manager.request("DELETE", "/v1/policies/Small").ok
    assert manager.get("/v1/policies/Small?revision=1")["rule"]["effect"] == "approve"
    assert tenant.policy("Small", **rule("reject"))["revision"] == 2
    assert manager.get("/v1/policies/Small?revision=3").status == 404
    page = review(request)
    (address,) = set(re.findall(r'href="([^"]+)">Small, revision 1<', page.markup))
    as_it_was = Page(page.browser, address)
    assert "Approve refund where amount is at most 100.00 EUR" in as_it_was
    assert "is now at revision 2" in as_it_was
    outsider = Tenant("other").member("outsider", "manager")
    assert review(request, outsider).browser.get(address).status_code == 404
    (row,) = csv.DictReader(io.StringIO(command("audit", "export", "acme", "--csv")))
    assert (row["policies"], row["policy_revisions"]) == ("Small", "Small, revision 1")
