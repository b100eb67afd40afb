"""What happens to everything else."""

import pytest

from tests.support.policies import FINANCE, call_of, refund_of, rule, verdict

BUDGET = {"amounts": {"EUR": 150}, "hours": 24, "argument": "amount"}


@pytest.fixture
def ana(tenant):
    tenant.member("cfo")
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"EUR": 100}), budget=BUDGET))
    large = rule("review", ("amount", "gte", {"EUR": 1000}), reviewers={"users": ["cfo"]})
    tenant.policy("Large", **large)
    return tenant.member("ana", teams=["finance"])


def test_a_review_fallback_takes_what_no_policy_settles(tenant, bot, ana, reviewer):
    tenant.policy("Else", **rule("review", fallback=True, **FINANCE))
    tenant.policy("Any", effect="review", fallback=True, expires_in_hours=1)
    asked = [
        (refund_of(100), ("approved", "Small")),
        (refund_of(100), ("pending", "Any", "Else")),
        (refund_of(500), ("pending", "Any", "Else")),
        (refund_of(1000), ("pending", "Large")),
        (refund_of(-1000), ("pending", "Large", "Any", "Else")),
        (refund_of(90_000, "GBP"), ("pending", "Large", "Any", "Else")),
        ({**refund_of(1), "quorum": 1}, ("pending", "Any", "Else")),
        (call_of("charge"), ("pending", "Any")),
    ]
    assert [verdict(bot, keys) for keys, _ in asked] == [expected for _, expected in asked]
    request = bot.ask(**refund_of(500))
    assert [one.decide(request, "approved").status for one in (reviewer, ana)] == [403, 200]


def test_a_reject_fallback_spares_what_an_approve_policy_would_hold_for(tenant, bot, ana):
    tenant.policy("Else", **rule("reject", fallback=True))
    asked = [
        (refund_of(100), ("approved", "Small")),
        (refund_of(100), ("pending",)),
        (refund_of(500), ("rejected", "Else")),
        (refund_of(1000), ("pending", "Large")),
        (refund_of(50, "GBP"), ("rejected", "Else")),
    ]
    assert [verdict(bot, keys) for keys, _ in asked] == [expected for _, expected in asked]
    spared = refund_of(99)
    request = bot.ask(**spared, editable=["amount"])
    raised = ana.decide(request, "approved", arguments={"amount": 500})
    assert raised.refusal == (409, "policy_rejects")
    assert ana.decide(request, "approved")["status"] == "approved"
    assert bot.redeem(request, spared["action"])["first"]


def test_an_edit_that_leaves_a_policy_meets_the_fallback(tenant, bot, ana):
    tenant.policy("Else", **rule("review", fallback=True, **FINANCE))
    request = bot.ask(**refund_of(2000), editable=["amount"])
    lowered = tenant.member("cfo").decide(request, "approved", arguments={"amount": 999})
    assert [policy["name"] for policy in lowered["policies"]] == ["Large", "Else"]
    assert ana.decide(request, "approved", revision=2)["decided_by"] == ["cfo", "ana"]


def test_the_list_says_what_happens_to_everything_else(tenant, ana, open_page):
    tenant.policy("Tips", **rule("approve", action="tip"))
    page = open_page("approvals_policy_changelist")
    assert "refund: Any one reviewer can approve it. Choose who decides" in page
    assert "tip: Approved at once, by Tips." in page
    tenant.policy("Else", **rule("review", fallback=True, quorum=1, **FINANCE))
    tenant.policy("Never", effect="reject", fallback=True, action="other")
    page = open_page("approvals_policy_changelist")
    assert "refund: Sent to 1 of finance, by Else." in page
    assert "other: Rejected at once, by Never." in page
    assert "Any other action: Any one reviewer can approve it." in page
