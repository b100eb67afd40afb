"""A grant approves what its giver could have, up to its count, and nothing after it ends."""

from functools import partial

import pytest

from supervaize.workspaces.models import Identity
from tests.support.clients import CENTS, form_of, job_of
from tests.support.live import all_at_once
from tests.support.pages import url
from tests.support.tenant import command

RULE = {"effect": "review", "action": "write", "allow_grants": True}
RUN = {"job_id": "run", "job_name": "Desk with Files"}
GRANT = {"count": 3, "hours": 2}


def write(bot, name="write", **keys):
    action = {"name": name, "arguments": {"path": "a.txt", "size": 5}}
    return bot.ask(**{**RUN, "action": action, **keys})


@pytest.fixture
def granted(tenant, bot, reviewer):
    tenant.member("ben")
    tenant.policy("Writes", **RULE, reviewers={"users": ["reviewer", "ben"]})
    assert reviewer.decide(write(bot), "approved", grant=GRANT).ok
    (grant,) = reviewer.get("/v1/grants")["results"]
    return grant["grant_id"]


def test_it_approves_exactly_its_count_and_says_so(tenant, bot, granted):
    later = [bot.get(write(bot)) for _ in range(4)]
    assert [one["grant_id"] for one in later] == [granted] * 3 + [None]
    assert [one["status"] for one in later] == ["approved"] * 3 + ["pending"]
    assert (later[0]["decided_by"], later[0]["votes"]) == (["reviewer"], [])
    assert bot.redeem(f"/v1/approvals/{later[0]['approval_request_id']}", later[0]["action"]).ok
    assert bot.get("/v1/grants")["results"] == []
    assert tenant.events("grant.given")[0].details["count"] == 3
    assert tenant.events("request.approved")[1].actor == f"grant:{granted}"


@pytest.mark.parametrize(
    "other",
    [
        {"name": "delete"},
        {"name": "Write"},
        {"job_id": "another"},
        {"needs_person": "It failed a moment ago."},
        {"arguments_schema": {"properties": {"size": CENTS}}},
        {"reviewers": {"users": ["reviewer"]}},
        {"require_comment": ["approved"]},
        {"owner": {"user_id": "ada"}},
        {"form": form_of({"name": "Why", "required": True})},
    ],
)
def test_what_it_never_covers(bot, granted, other):
    assert [bot.status(write(bot, **keys)) for keys in (other, {})] == ["pending", "approved"]


@pytest.mark.parametrize(
    "rule",
    [
        {"effect": "review", "action": "write"},
        {**RULE, "reviewers": {"users": ["manager"]}},
        {"effect": "approve", "action": "write", "budget": {"limit": "1", "hours": 1}},
    ],
)
def test_it_gives_way_to_another_policy(tenant, bot, manager, granted, rule):
    tenant.policy("Other", **rule)
    assert bot.status(write(bot)) == "pending"


def test_a_reject_policy_and_four_eyes_still_hold(tenant, bot, manager, granted):
    tenant.policy("Writes", **RULE, four_eyes=True)
    asked = [write(bot, requested_by=name) for name in ("reviewer", "manager")]
    tenant.policy("No", effect="reject", action="write")
    asked.append(write(bot, requested_by="manager"))
    assert [*map(bot.status, asked)] == ["pending", "approved", "rejected"]


@pytest.mark.parametrize("ending", ["delete", "time", "freeze", "job", "revocation", "demotion"])
def test_once_it_has_ended_it_stays_ended(tenant, bot, reviewer, manager, granted, travel, ending):
    if ending == "delete":
        viewer = tenant.member("vic", "viewer")
        assert viewer.request("DELETE", f"/v1/grants/{granted}").status == 403
        assert tenant.agent_key("other").request("DELETE", f"/v1/grants/{granted}").status == 404
        assert manager.request("DELETE", f"/v1/grants/{granted}")["ended"] == "Ended by manager."
    elif ending == "time":
        travel(hours=2)
    elif ending == "freeze":
        assert manager.post("/v1/freeze", {"reason": "Incident"}).ok
        assert bot.get("/v1/grants")["results"] == []
        assert manager.post("/v1/unfreeze").ok
    elif ending == "revocation":
        (grant,) = bot.get("/v1/grants")["results"]
        assert manager.post(f"/v1/approvals/{grant['approval_request_id']}/cancel").ok
    elif ending == "job":
        assert bot.post("/v1/jobs/run/respond", {"status": "completed"}).ok
    else:
        tenant.member("reviewer", "viewer")
        assert bot.status(write(bot)) == "pending"
        tenant.run_due_work("recount")
        tenant.member("reviewer")
    assert (bot.status(write(bot)), bot.get("/v1/grants")["results"]) == ("pending", [])


@pytest.mark.parametrize(
    ("rule", "keys", "decision", "cause"),
    [
        ({"allow_grants": False}, {}, {}, "not every policy"),
        ({}, {"job_id": None, "job_name": None}, {}, "not part of a job"),
        ({}, {"arguments_schema": {"properties": {"size": CENTS}}}, {}, "holds money"),
        ({}, {"needs_person": "Look."}, {}, "asks for a person"),
        ({}, {}, {"decision": "rejected"}, "only with a member's approval"),
        ({}, {}, {"grant": {"count": 1001, "hours": 1}}, "1000"),
        ({}, {}, {"grant": {"count": 1, "hours": 25}}, "24"),
        (
            {"four_eyes": True},
            {"requested_by": "ana", "editable": ["size"]},
            {"arguments": {"size": 6}},
            "alone is not enough",
        ),
    ],
)
def test_where_none_is_allowed_nothing_is_decided(
    tenant, bot, reviewer, manager, rule, keys, decision, cause
):
    tenant.member("ana")
    tenant.policy("Writes", **RULE | rule)
    request = write(bot, **keys)
    refused = reviewer.decide(request, **{"decision": "approved", "grant": GRANT, **decision})
    assert (refused.status, cause in refused.message) == (400, True)
    assert (bot.status(request), bot.get(request)["votes"]) == ("pending", [])


@pytest.mark.parametrize(
    "rule", [{"action": None}, {"action": "w*"}, {"effect": "approve"}, {"quorum": 2}]
)
def test_a_policy_that_could_give_no_grant_is_refused(manager, rule):
    refused = manager.put("/v1/policies/P", RULE | rule)
    assert (refused.status, "grant" in refused.message) == (400, True)


def test_no_policy_approves_what_needs_a_person(tenant, bot, review):
    tenant.policy("All", effect="approve")
    request = write(bot, needs_person="It may have <paid>.")
    assert (bot.status(request), bot.get(request)["needs_person"]) == (
        "pending",
        "It may have <paid>.",
    )
    assert "The agent asks for a person: It may have <paid>." in review(request)


def test_it_is_given_on_the_review_page_and_ended_on_the_jobs(
    tenant, bot, reviewer, review, open_page
):
    assert "in this run" not in review(write(bot, job_id="earlier"))
    form = open_page("approvals_policy_add")
    form.fill({"name": "Writes", "action": "write", "allow_grants": "on"}).press("Save")
    request = write(bot)
    page = review(request).fill({"grant-wanted": "on", "How many": "2000"}).press("Approve")
    assert ("1000 or below" in page, bot.status(request)) == (True, "pending")
    assert "with the next 40 of these" in page.fill({"How many": "40"}).press("Approve")
    assert "a grant approved it" in review(write(bot))
    job = tenant.request_row(request).job_id
    page = open_page("cases_job_change", job, member=reviewer)
    assert "reviewer allowed the next 40 of write End this grant It has approved 1." in page
    assert "write path: a.txt · size: 5" in page
    assert "✓ Approved just now path: a.txt" in page
    assert "What led here write just now path: a.txt" in review(write(bot, name="delete"))
    end = url("cases_job_end_grant", job, tenant.workspace.grants.get().public_id)
    assert "Ended by reviewer" in page.browser.post(end, follow=True).content.decode()
    later = write(bot)
    review(later).fill({"How many": "junk"}).press("Approve")
    assert (bot.get(later)["grant_id"], bot.status(write(bot))) == (None, "pending")


def test_the_count_is_exact_under_concurrent_asks(live):
    assert live.manager.put("/v1/policies/Writes", RULE).ok
    assert live.manager.decide(write(live.bot), "approved", grant={"count": 7, "hours": 1}).ok
    asked = all_at_once(*[partial(write, live.bot)] * 16)
    assert [*map(live.bot.status, asked)].count("approved") == 7
    assert live.manager.account.list_grants_sync("run") == []


def test_it_ends_for_good_once_the_policy_drops_its_giver(tenant, bot, granted):
    tenant.policy("Writes", **RULE, reviewers={"users": ["ben"]})
    tenant.run_due_work("recount")
    tenant.policy("Writes", **RULE, reviewers={"users": ["reviewer", "ben"]})
    assert (bot.get("/v1/grants")["results"], bot.status(write(bot))) == ([], "pending")


def test_it_ends_when_its_giver_is_shut_out(bot, reviewer, granted):
    Identity.objects.create(user=reviewer.membership.user, issuer="provider", subject="impostor")
    command("sso", "unlink", "reviewer")
    assert bot.status(write(bot)) == "pending"


def test_it_ends_when_its_agent_reports_the_jobs_end(tenant, bot, reviewer):
    tenant.policy("Writes", **RULE)
    case, action = bot.new_case(), {"name": "write", "arguments": {}}
    assert reviewer.decide(bot.ask(case, action=action), "approved", grant=GRANT).ok
    bot.ask(case, action={"name": "other", "arguments": {}})
    assert bot.post(f"{job_of(case)}/respond", {"status": "failed"}).ok
    assert bot.status(bot.ask(case, action=action)) == "pending"
