"""Reviewers who are away or gone: stranded requests, reassigning and cover."""

from datetime import timedelta
from itertools import permutations

import pytest
from django.test import Client
from django.utils import timezone

from approvals import inboxes
from approvals.people import people_of
from supervaize.workspaces import members
from tests.support.clients import later, refund, stages
from tests.support.tenant import delivered

FINANCE = {"reviewers": {"teams": ["finance"]}}


@pytest.fixture
def ana(tenant):
    return tenant.member("ana", teams=["finance"])


@pytest.fixture
def ben(tenant):
    return tenant.member("ben")


def cover(member, by, through=None, **keys):
    body = {"by": by.username, "until": later(hours=5), **keys}
    return (through or member).put(f"/v1/members/{member.username}/cover", body)


def reassign(manager, request, *users, **keys):
    return manager.post(
        f"{request}/reassign", {"reviewers": {"users": users}, "reason": "On leave", **keys}
    )


def test_a_removal_warns_then_strands_and_managers_are_told_once(
    tenant, bot, manager, ana, ben, mailbox, open_page, review
):
    request = bot.ask(title="New roof", **FINANCE)
    delivered(tenant, mailbox)
    page = open_page("workspaces_membership_change", ana.membership.pk)
    assert "This strands 1 request, which too few people could then decide: New roof" in page
    warned = page.fill({"teams": []}).press("Save")
    assert "Nothing has been saved" in warned
    assert not bot.get(request)["stranded"]
    warned.press("Save")
    assert delivered(tenant, mailbox) == [("manager", "Stranded, please reassign")]
    tenant.member("cy")
    assert delivered(tenant, mailbox) == []
    assert len(bot.get("/v1/approvals?stranded=true")["results"]) == 1
    assert "Stranded" in open_page("overview")
    scraped = Client().get("/metrics", headers={"Authorization": f"Bearer {manager.key}"})
    (gauge,) = (
        line for line in scraped.text.splitlines() if line.startswith("supervaize_stranded")
    )
    assert float(gauge.split()[-1]) == 1

    form = open_page("approvals_approvalrequest_reassign", tenant.request_row(request).pk)
    form.fill({"users": ["ben"], "Reason": "Ana has moved"}).press("Reassign")
    assert not bot.get(request)["stranded"]
    assert delivered(tenant, mailbox) == [("ben", "Approval needed")]
    assert "Reassigned by manager: Ana has moved" in review(request, ben)
    assert ben.decide(request, "approved")["status"] == "approved"
    assert len(tenant.events("request.stranded")) == len(tenant.events("request.reassigned")) == 1


def test_a_namesake_inherits_no_request_vote_or_policy(tenant, bot, ana, open_page):
    cy = tenant.member("cy", teams=["finance"])
    tenant.member("di", teams=["finance"])
    named, voted = (
        bot.ask(title="Named", reviewers={"users": ["ana"]}),
        bot.ask(**FINANCE, quorum=2),
    )
    assert ana.decide(voted, "approved").ok
    tenant.policy("Ana", effect="review", reviewers={"users": ["ana", "cy"]})
    members.remove_member(tenant.operator, ana.membership)
    namesake = tenant.member("ana")
    assert "Named" not in open_page("index", member=namesake)
    for request in (named, bot.ask()):
        assert namesake.decide(request, "approved").status == 403
    assert bot.get(named)["stranded"]
    assert cy.decide(voted, "approved")["requirements"][0]["approved_by"] == ["cy"]


def test_reassigning_keeps_the_quorum_and_gives_the_manager_nothing(
    tenant, bot, manager, ana, ben, open_page
):
    cy = tenant.member("cy", teams=["finance"])
    request = bot.ask(**FINANCE, quorum=2)
    tenant.member("late")
    assert reassign(ana, request, "ben", "cy").status == 403
    assert reassign(bot, request, "ben", "cy").status == 403
    assert reassign(manager, request, "manager", "ben").status == 403
    assert "late joined after it was asked" in reassign(manager, request, "ben", "late").message
    form = open_page("approvals_approvalrequest_reassign", tenant.request_row(request).pk)
    assert "late (joined after it was asked, so cannot vote)" in form
    assert reassign(manager, request, "ben", "cy", requirement=1).status == 400
    assert cover(ben, manager).ok
    assert reassign(manager, request, "ben", "cy").ok
    for refused in (ana, manager):
        assert refused.decide(request, "approved").status == 403
    assert ben.decide(request, "approved")["status"] == "pending"
    assert cy.decide(request, "approved")["status"] == "approved"
    assert reassign(manager, request, "ana", "ben").status == 409


def test_cover_is_told_decides_and_ends(tenant, bot, ana, ben, mailbox, travel, open_page, review):
    page = open_page("workspaces_membership_cover", ana.membership.pk, member=ana)
    account = page.fill({"Who covers": "ben", "Until": later(hours=5)[:16]}).press("Save")
    assert "The cover is saved" in account
    cy = tenant.member("cy")
    assert cover(ben, cy).ok
    first, second = bot.ask(title="New roof", **FINANCE), bot.ask(**FINANCE)
    assert {name for name, _ in delivered(tenant, mailbox)} == {"ana", "ben"}
    assert "New roof" in open_page("index", member=ben)
    assert cy.decide(first, "approved").status == 403
    assert "ben (covers for ana)" in review(first, ben)
    assert ben.decide(first, "approved")["decided_by"] == ["ben"]
    assert "ben for ana" in review(first, ben)
    assert tenant.events("request.voted")[0].details["on_behalf_of"] == "ana"
    travel(hours=6)
    assert ben.decide(second, "approved").status == 403


def test_a_member_and_their_cover_are_one_person(tenant, bot, ana, ben):
    cy, di = (tenant.member(name, teams=["finance"]) for name in ("cy", "di"))
    assert cover(ana, ben).ok
    for order in ((ana, ben), (ben, ana)):
        request = bot.ask(**FINANCE, quorum=2)
        for voter in order:
            voter.decide(request, "approved")
        assert bot.status(request) == "pending"
        assert cy.decide(request, "approved")["status"] == "approved"
    for requester in ("ana", "ben"):
        request = bot.ask(**FINANCE, four_eyes=True, requested_by=requester)
        assert [one.decide(request, "approved").status for one in (ana, ben, di)] == [403, 403, 200]


def test_who_may_arrange_cover_and_for_when(tenant, bot, manager, ana, ben, open_page):
    for by, through in ((ben, ben), (ben, bot), (manager, manager)):
        assert cover(ana, by, through).status == 403
    for by in (ana, tenant.member("viewer", "viewer")):
        assert cover(ana, by).faulty_fields == ["by"]
    assert cover(ana, ben, until=later(hours=-1)).faulty_fields == ["until"]
    assert cover(ana, ben, manager, **{"from": later(hours=1)}).ok
    request = bot.ask(**FINANCE, four_eyes=True, requested_by="manager")
    assert ben.decide(request, "approved").status == 403
    late = tenant.member("late")
    page = open_page("workspaces_membership_cover", ana.membership.pk)
    saved = page.fill({"Who covers": "late", "Until": later(hours=5)[:16]}).press("Save")
    assert "It replaces the cover by ben" in saved
    assert "late joined after 1 waiting request(s) were asked" in saved
    assert late.decide(request, "approved").status == 403
    assert ana.request("DELETE", "/v1/members/ana/cover").ok
    assert [event.event for event in tenant.events("cover.")] == ["cover.set", "cover.ended"] * 2


def test_one_who_covers_two_meets_both_and_is_one_with_each(tenant, bot, ana, ben):
    cy = tenant.member("cy", teams=["finance"])
    assert cover(ana, ben).ok
    tenant.policy("Cy", effect="review", action="refund", reviewers={"users": ["cy"]})
    late = bot.ask(action=refund(), reviewers={"users": ["ana"]})
    assert ben.decide(late, "approved")["status"] == "pending"
    assert cover(cy, ben).ok
    assert ben.decide(late, "approved")["status"] == "approved"
    for order in permutations((ana, ben, cy)):
        request = bot.ask(**FINANCE, quorum=2)
        for count, voter in enumerate(order, 1):
            voter.decide(request, "approved")
            assert (bot.status(request) == "approved") == ({ana, cy} <= set(order[:count]))


def test_ending_cover_lifts_no_bar(tenant, bot, manager, ana, ben):
    assert cover(ana, manager).ok
    request = bot.ask(four_eyes=True, requested_by="ana")
    assert manager.request("DELETE", "/v1/members/ana/cover").ok
    assert manager.decide(request, "approved").status == 403


def test_a_removed_covers_vote_is_wanted_again_from_the_member(tenant, bot, ana, ben, open_page):
    tenant.member("cy", teams=["finance"])
    assert cover(ana, ben).ok
    assert ben.decide(bot.ask(title="New roof", **FINANCE, quorum=2), "approved").ok
    assert "New roof" not in open_page("index", member=ana)
    members.remove_member(tenant.operator, ben.membership)
    tenant.run_due_work("recount")
    assert "New roof" in open_page("index", member=ana)


@pytest.mark.parametrize("by", ["escalate", "recount"])
def test_votes_that_become_enough_end_the_request(tenant, bot, ana, travel, by):
    tenant.member("lawyer", teams=["legal"])
    later_on = {"escalate": {"after_hours": 1, "teams": ["finance"]}}
    tenant.policy("Legal", effect="review", reviewers={"teams": ["legal"]}, **later_on)
    request = bot.ask(**FINANCE)
    assert ana.decide(request, "approved")["status"] == "pending"
    if by == "recount":
        members.set_member(tenant.operator, ana.membership.user, "reviewer", ["finance", "legal"])
    travel(hours=2)
    assert tenant.run_due_work(by)
    assert tenant.request_row(request).decided_by == ["ana"]


def test_a_spare_vote_counts_for_no_stage_that_is_later_reassigned(tenant, bot, manager, ana, ben):
    turns = [{"reviewers": {"users": names}} for names in (["ana", "manager"], ["ben"])]
    request = bot.ask(stages=turns)
    for voter in (manager, ana):
        assert voter.decide(request, "approved").ok
    assert reassign(manager, request, "ana")["status"] == "pending"


@pytest.mark.parametrize("change", ["reassign", "escalate", "team"])
def test_cover_that_has_ended_gains_nothing_later(tenant, bot, manager, ana, travel, change):
    cfo = tenant.member("cfo", teams=["board"])
    tenant.member("lawyer", teams=["legal"])
    late = {"after_hours": 24, "teams": ["board"]}
    tenant.policy("Legal", effect="review", reviewers={"teams": ["legal"]}, escalate=late)
    assert cover(cfo, ana).ok
    request = bot.ask(action=refund(), **FINANCE)
    assert ana.decide(request, "approved").ok
    travel(hours=25)
    if change == "reassign":
        assert reassign(manager, request, "cfo").ok
    elif change == "team":
        members.set_member(tenant.operator, cfo.membership.user, "reviewer", ["legal"])
    else:
        assert tenant.run_due_work("escalate") == 1
    assert bot.status(request) == "pending"
    assert cfo.decide(request, "approved")["status"] == "approved"


@pytest.mark.parametrize("has_ana_voted", [False, True])
def test_sharing_a_cover_silences_nobody(tenant, bot, ana, ben, open_page, has_ana_voted):
    cy = tenant.member("cy", teams=["finance"])
    assert cover(ana, ben).ok
    assert cover(cy, ben).ok
    request = bot.ask(title="New roof", quorum=2, **FINANCE)
    for voter in (ana, ben) if has_ana_voted else (ben,):
        assert voter.decide(request, "approved")["status"] == "pending"
    assert not bot.get(request)["stranded"]
    for voter in (cy,) if has_ana_voted else (ana, cy):
        assert "New roof" in open_page("index", member=voter)
        assert voter.decide(request, "approved").ok
    assert bot.status(request) == "approved"


def test_a_voter_who_becomes_cover_has_it_in_the_inbox_again(tenant, bot, ana, ben, open_page):
    tenant.policy("Ben", effect="review", reviewers={"users": ["ben"]})
    request = bot.ask(title="New roof", **FINANCE)
    assert ana.decide(request, "approved")["status"] == "pending"
    assert cover(ben, ana).ok
    tenant.run_due_work("recount")
    assert "New roof" in open_page("index", member=ana)
    assert ana.decide(request, "approved")["status"] == "approved"


def test_a_change_of_teams_approves_nothing_past_the_jobs_deadline(tenant, bot, ana, travel):
    tenant.member("lawyer", teams=["legal"])
    tenant.policy("Legal", effect="review", reviewers={"teams": ["legal"]})
    bot.new_job(job_id="j", job_instructions={"max_duration": 60})
    request = bot.ask(job_id="j", **FINANCE)
    assert ana.decide(request, "approved")["status"] == "pending"
    travel(hours=1)
    members.set_member(tenant.operator, ana.membership.user, "reviewer", ["finance", "legal"])
    tenant.run_due_work("recount")
    assert bot.status(request) == "cancelled"


def test_the_page_warns_of_cover_that_strands_a_request(tenant, bot, ana, ben, open_page):
    bot.ask(reviewers={"users": ["ana", "ben"]}, quorum=2)
    tenant.member("cy")
    span = {"From": later(days=1)[:16], "Until": later(days=2)[:16]}
    for by, is_warned in (("cy", False), ("ben", True)):
        page = open_page("workspaces_membership_cover", ana.membership.pk, member=ana)
        saved = page.fill({"Who covers": by, **span}).press("Save")
        assert ("too few people can decide 1 waiting" in saved) == is_warned


def test_cover_for_two_counts_for_each_only_where_they_were_named(
    tenant, bot, manager, ana, travel
):
    cfo, law, ceo, _ = map(tenant.member, ("cfo", "law", "ceo", "other"))
    assert cover(cfo, ana).ok
    assert cover(law, ana).ok
    request = bot.ask(reviewers={"users": ["law", "other"]}, quorum=2)
    assert ana.decide(request, "approved").ok
    travel(hours=6)
    assert reassign(manager, request, "cfo", "ceo").ok
    assert ceo.decide(request, "approved")["status"] == "pending"


def test_a_shared_covers_vote_leaves_both_inboxes(tenant, bot, ana, ben):
    cy, _ = tenant.member("cy", teams=["finance"]), tenant.member("law")
    tenant.policy("Legal", effect="review", reviewers={"users": ["law"]})
    request = bot.ask(**FINANCE)
    assert cover(ana, ben).ok
    assert cover(cy, ben).ok
    assert ben.decide(request, "approved")["status"] == "pending"
    people, requests = people_of(tenant.workspace), tenant.workspace.requests.all()
    assert [one.username for one in people if inboxes.waiting_for(one, people, requests)] == ["law"]


def test_a_namesake_in_another_letter_case_inherits_no_policy(tenant, manager, ana, ben):
    rule = {"effect": "review", "reviewers": {"users": ["Ana", "ben"]}}
    assert manager.put("/v1/policies/P", rule).ok
    members.remove_member(tenant.operator, ana.membership)
    assert manager.put("/v1/policies/P", {**rule, "enabled": False}).ok
    tenant.member("ana")
    assert "has left" in str(manager.put("/v1/policies/P", rule).body)


def test_new_reviewers_of_a_reopened_stage_are_told_once(tenant, bot, manager, ana, ben, mailbox):
    tenant.member("cfo", teams=["board"])
    request = bot.ask(stages=stages("finance", "board"))
    assert ana.decide(request, "approved").ok
    delivered(tenant, mailbox)
    members.remove_member(tenant.operator, ana.membership)
    assert reassign(manager, request, "ben", requirement=0).ok
    assert delivered(tenant, mailbox) == [("ben", "Approval needed")]


def test_a_new_cover_does_not_hide_that_a_later_stage_is_stranded(tenant, bot, ana):
    cfo = tenant.member("cfo", teams=["finance", "board"])
    cy, _ = (tenant.member(name, teams=["finance"]) for name in ("cy", "dee"))
    request = bot.ask(stages=stages("finance", "board"))
    assert cover(cfo, ana).ok
    assert ana.decide(request, "approved").ok
    assert cover(cfo, cy).ok
    tenant.run_due_work("recount")
    assert tenant.request_row(request).stranded


@pytest.mark.parametrize("typed", ["2031-02-10", "2031-02-31 09:00", "10/02/2031 09:00"])
def test_a_start_that_is_not_a_moment_starts_no_cover(tenant, ana, ben, open_page, typed):
    page = open_page("workspaces_membership_cover", ana.membership.pk, member=ana)
    page = page.fill({"Who covers": "ben", "From": typed, "Until": "2031-03-20 18:00"}).press(
        "Save"
    )
    assert (page["From"], "✕" in page, tenant.events("cover.")) == (typed, True, [])


def test_a_later_holiday_leaves_the_running_cover(tenant, bot, ana, ben, open_page, travel):
    cy = tenant.member("cy")
    assert cover(ana, ben).ok
    overlapping = cover(ana, cy, until=later(days=9), **{"from": later(hours=1)})
    assert (overlapping.status, "ben covers for ana until" in overlapping.message) == (409, True)
    for first in (7, 20):
        assert cover(ana, cy, until=later(days=first + 2), **{"from": later(days=first)}).ok

    def deciders():
        asked = bot.ask(**FINANCE)
        return [one.username for one in (ben, cy) if one.decide(asked, "approved").status != 403]

    assert deciders() == ["ben"]
    assert open_page("account", member=ana).words.count("covers for you") == 3
    # The last of the buttons with these words is the one that is pressed.
    open_page("workspaces_membership_cover", ana.membership.pk).press("Yes, I am sure")
    travel(days=8)
    assert deciders() == ["cy"]
    travel(days=13)
    assert deciders() == []


def test_a_vote_names_the_covered_member_only_if_it_needed_them(bot, ana, ben, review):
    assert cover(ana, ben).ok
    for keys, covered in (
        ({}, None),
        ({"reviewers": {"users": ["ana", "ben"]}}, None),
        (FINANCE, "ana"),
    ):
        request = bot.ask(**keys)
        assert ("You cover for ana" in review(request, ben)) == bool(covered)
        assert ben.decide(request, "approved")["votes"][0]["on_behalf_of"] == covered


def test_a_leavers_key_ends_no_cover_and_sets_no_agent_to_work(tenant, puller, manager, reviewer):
    tenant.member("ben")
    assert manager.put("/v1/members/reviewer/cover", {"by": "ben", "until": later(days=3)}).ok
    lapsed = {"is_mapped": True, "confirmed_at": timezone.now() - timedelta(days=20)}
    tenant.workspace.memberships.filter(pk=manager.membership.pk).update(**lapsed)
    for method, path, body in [
        ("DELETE", "/v1/members/reviewer/cover", None),
        ("POST", "/v1/agents/bot/jobs", {}),
        ("PUT", "/v1/agents/bot/recurrences/daily", {"cron": "0 6 * * *", "time_zone": "UTC"}),
    ]:
        assert manager.request(method, path, body).refusal == (403, "sign_on_needed")
    assert manager.post("/v1/freeze", {"reason": "It can still stop things."}).ok
