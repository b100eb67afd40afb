"""A policy's pages say what would really happen, and what it keeps from being asked."""

import re

from supervaize.workspaces import members
from tests.support.clients import form_of, form_step, refund

LARGE = {"Argument": "amount", "Comparison": "gte", "Value": "50000", "Currency": "plain"}


def test_a_policy_that_refuses_requests_says_so_everywhere(tenant, bot, reviewer, open_page):
    bot.ask(title="From the README")
    page = open_page("approvals_policy_add").fill({"name": "Large", "four_eyes": "on", **LARGE})
    trial = page.press("Try it on recent requests")
    assert re.search(
        "From the README .*Cannot be asked Policy 'Large' demands four-eyes", trial.words
    )
    for shown in (trial, trial.press("Save")):
        assert "refused unless a member requested it" in shown
        assert "also matches approvals that lack these arguments" in shown
    assert "Cannot be met" not in open_page("overview")
    assert bot.try_to_ask().status == 400
    assert bot.post(f"{bot.new_case()}/steps", [{}, form_step(kind="approval")]).faulty_fields == [
        "1.requested_by"
    ]
    assert [event.subject for event in tenant.events("policy.refused")] == ["Large"] * 2
    for name in ("overview", "approvals_policy_changelist"):
        assert re.search("Cannot be met .*It has refused a request", open_page(name).words)
    open_page("approvals_policy_change", tenant.workspace.policies.get().pk).fill(
        {"action": "refund"}
    ).press("Save")
    assert "Cannot be met" not in open_page("overview")


def test_a_removal_that_leaves_a_policy_short_needs_attention(tenant, reviewer, open_page):
    tenant.policy("Two", effect="review", quorum=2)
    assert "Cannot be met" not in open_page("overview")
    members.remove_member(tenant.operator, reviewer.membership)
    for name in ("overview", "approvals_policy_changelist"):
        assert re.search("Cannot be met .*It needs 2 people and has 1", open_page(name).words)


def test_the_trial_says_what_asking_again_really_does(tenant, bot, reviewer, open_page):
    def above(value):
        return [{"argument": "amount", "operator": "gt", "value": value}]

    asked = {
        "Plain": {"action": refund("5")},
        "Own quorum": {"action": refund("5"), "quorum": 1},
        "Required field": {
            "action": refund("5"),
            "form": form_of({"name": "Ref", "required": True}),
        },
        "Routed": {"action": refund("60")},
        "Barred": {"action": refund("90")},
    }
    for title, keys in asked.items():
        bot.ask(title=title, **keys)
    tenant.policy("Look", effect="review", action="refund", conditions=above("50"))
    tenant.policy("Never", effect="reject", action="refund", conditions=above("80"))
    typed = {"name": "Small", "action": "refund", "effect": "approve"}
    trial = open_page("approvals_policy_add").fill(typed).press("Try it on recent requests")
    trial.press("Save")
    said = {
        "Approved at once": "approved",
        "Rejected at once": "rejected",
        "Goes to a person": "pending",
    }
    foreseen = [
        said[re.search(f"{title} .*?({'|'.join(said)})", trial.words)[1]] for title in asked
    ]
    assert foreseen == [bot.status(bot.ask(**keys)) for keys in asked.values()]
    assert foreseen == ["approved", "pending", "pending", "pending", "rejected"]
