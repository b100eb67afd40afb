"""A threshold is a number and a currency, whatever unit a request counts in."""

import csv
import io

import pytest

from supervaize.workspaces import members
from tests.support.policies import CENTS, FINANCE, WHOLE, call_of, refund_of, rule, verdict
from tests.support.tenant import command

FIXED = {"currency": "EUR", "minor_units": True}
DAILY = {"hours": 24, "argument": "amount"}


@pytest.mark.parametrize(
    ("asked", "approves"),
    [
        (refund_of(10_000, "EUR", CENTS), True),
        (refund_of(10_001, "EUR", CENTS), False),
        (refund_of("100.00", "eur"), True),
        (refund_of(9_999), False),
        (refund_of(99, "GBP"), False),
        (refund_of(9_999, "JPY", CENTS), False),
        (refund_of(110, "USD"), True),
        (refund_of("89.90", "EUR", CENTS), False),
        (refund_of("1.005"), False),
        (refund_of("1.500"), True),
        (refund_of(-1), False),
        (refund_of(1, "BTC"), False),
        (refund_of(1, None), False),
        (refund_of(1, money=None), False),
        (refund_of(1, money={"minor_units": 2}), False),
    ],
)
def test_at_most_100_euros_or_110_dollars(tenant, bot, asked, approves):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"eur": "100", "USD": 110})))
    assert verdict(bot, asked) == (("approved", "Small") if approves else ("pending",))


@pytest.mark.parametrize(
    ("asked", "applies"),
    [
        (refund_of(60_000, "JPY", CENTS), True),
        (refund_of(49_999, "JPY", CENTS), False),
        (refund_of(6_000_000, "KWD", CENTS), False),
        (refund_of(50_000_000, "KWD", CENTS), True),
        (refund_of(-60_000, "JPY"), True),
        (refund_of(-49_999, "JPY"), False),
        (refund_of(1, "GBP"), True),
    ],
)
def test_at_least_50000(tenant, bot, asked, applies):
    tenant.policy("Large", **rule("review", ("amount", "gte", {"JPY": 50_000, "KWD": 50_000})))
    assert verdict(bot, asked) == (("pending", "Large") if applies else ("pending",))


@pytest.mark.parametrize(
    ("currency", "asked", "approves"),
    [
        ([], refund_of(99, money=None), True),
        ([], refund_of(99, money=FIXED), True),
        ([], refund_of(101, money=FIXED), False),
        ([], refund_of(99), False),
        ([("currency", "eq", "EUR")], refund_of(99, "eur", CENTS), True),
        ([("currency", "in", ["EUR", "eur"])], refund_of(99), True),
        ([("currency", "in", ["EUR", "JPY"])], refund_of(99), False),
        ([("currency", "ne", "JPY")], refund_of(99), False),
        ([("other", "eq", "EUR")], refund_of(99, other="EUR"), False),
    ],
)
def test_a_bare_number_holds_only_where_the_currency_cannot_vary(
    tenant, bot, currency, asked, approves
):
    tenant.policy("Small", **rule("approve", ("amount", "lte", "100"), *currency))
    assert (verdict(bot, asked)[0] == "approved") == approves


def test_a_constant_in_the_schema_fixes_the_currency(tenant, bot):
    tenant.policy("Small", **rule("approve", ("amount", "lte", "100")))
    asked = refund_of(99)
    asked["arguments_schema"]["properties"]["currency"] = {"const": "EUR"}
    assert verdict(bot, asked)[0] == "approved"


def legs_of(*legs):
    row = {"properties": {"amount": {"x-money": {"currency_from": "in", "minor_units": True}}}}
    keys = call_of(legs=[{"amount": amount, "in": currency} for amount, currency in legs])
    return {**keys, "arguments_schema": {"properties": {"legs": {"items": row}}}}


@pytest.mark.parametrize(
    ("conditions", "legs", "approves"),
    [
        ([("legs.*.amount", "lte", {"EUR": 5, "JPY": 900})], [(500, "EUR"), (900, "JPY")], True),
        ([("legs.*.amount", "lte", {"EUR": 5, "JPY": 900})], [(900, "EUR"), (500, "JPY")], False),
        ([("legs.*.amount", "lte", {"EUR": 9}, "sum")], [(500, "EUR"), (400, "eur")], True),
        ([("legs.*.amount", "lte", {"EUR": 9, "JPY": 9}, "sum")], [(1, "EUR"), (1, "JPY")], False),
        ([("legs.*.amount", "lte", 9), ("legs.*.in", "eq", "EUR")], [(1, "EUR"), (1, "eur")], True),
        (
            [("legs.*.amount", "lte", 9), ("legs.0.in", "eq", "EUR")],
            [(1, "EUR"), (1, "KWD")],
            False,
        ),
        (
            [("legs.*.amount", "lte", 9), ("legs.*.in", "eq", "EUR", "any")],
            [(1, "EUR"), (1, "KWD")],
            False,
        ),
    ],
)
def test_each_row_has_its_own_currency(tenant, bot, conditions, legs, approves):
    tenant.policy("Small", **rule("approve", *conditions))
    assert (verdict(bot, legs_of(*legs))[0] == "approved") == approves


def test_the_manuals_large_refund_holds_below_zero(tenant, bot, reviewer):
    tenant.member("ana", teams=["finance"])
    tenant.policy("Large", **rule("review", ("amount", "gte", 50_000), four_eyes=True, **FINANCE))
    request = bot.ask(**call_of(amount=-60_000), requested_by="reviewer")
    assert reviewer.decide(request, "approved").status == 403


def test_a_reject_policy_gives_the_managers_what_is_in_doubt_only_by_its_unit(
    tenant, bot, reviewer, manager
):
    tenant.policy("All", **rule("approve"))
    tenant.policy("Huge", **rule("reject", ("amount", "gt", {"EUR": 1000})))
    assert verdict(bot, refund_of(1001)) == verdict(bot, call_of()) == ("rejected", "Huge")
    assert verdict(bot, refund_of(-1001)) == verdict(bot, refund_of("1,5")) == ("rejected", "Huge")
    asked = refund_of(5000, "GBP")
    request = bot.ask(**asked)
    assert reviewer.decide(request, "approved").status == 403
    assert manager.decide(request, "approved")["policies"][0]["effect"] == "review"
    assert bot.redeem(request, asked["action"])["first"]


def test_with_no_manager_such_a_request_is_open_to_nobody(tenant, bot, reviewer, manager):
    tenant.policy("Huge", **rule("reject", ("amount", "gt", {"EUR": 1000})))
    members.remove_member(tenant.operator, manager.membership)
    assert "Policy 'Huge' needs 1" in bot.try_to_ask(**refund_of(5000, "GBP")).message


def test_each_currency_has_its_own_budget_in_any_unit(tenant, bot):
    tenant.policy("Small", **rule("approve", budget={**DAILY, "amounts": {"EUR": 500, "JPY": 900}}))
    asked = [
        (refund_of(30_000, "EUR", CENTS), "approved"),
        (refund_of(900, "JPY", CENTS), "approved"),
        (refund_of(-1_000_000), "pending"),
        (refund_of("200.01"), "pending"),
        (refund_of(200), "approved"),
        (refund_of(1, "JPY"), "pending"),
        (refund_of(1, "GBP"), "pending"),
    ]
    assert [verdict(bot, keys)[0] for keys, _ in asked] == [status for _, status in asked]
    rows = list(csv.DictReader(io.StringIO(command("audit", "export", "acme", "--csv"))))
    assert [row["reason"].partition("makes ")[2] for row in rows] == [
        "300.00 EUR of the day's budget of 500.00 EUR",
        "900 JPY of the day's budget of 900 JPY",
        "500.00 EUR of the day's budget of 500.00 EUR",
    ]


def test_a_bare_budget_counts_each_currency_and_unit_apart(tenant, bot):
    tenant.policy("Small", **rule("approve", budget={**DAILY, "limit": "500"}))
    units = (FIXED, {"currency": "EUR"}, {"currency": "JPY"}, None)
    asked = [bot.try_to_ask(**refund_of(400, money=money)) for money in units * 2]
    assert [one["status"] for one in asked] == ["approved"] * 4 + ["pending"] * 4
    assert asked[0]["policy_notes"][0]["reason"] == "it makes 400 of the day's budget of 500"
    assert verdict(bot, refund_of(1, "USD", WHOLE)) == ("pending",)


@pytest.mark.parametrize("currency", ["CLP", "CVE", "IDR", "ISK", "MGA", "UGX"])
def test_a_disputed_minor_unit_is_never_guessed(tenant, bot, review, currency):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {currency: 500_000})))
    page = review(bot.ask(**refund_of(500_000, currency, CENTS), editable=["amount"]))
    assert f"providers count {currency} differently" in page
    assert page.approve({"amount": "400000"})
    assert tenant.workspace.requests.get().arguments["amount"] == 400_000


@pytest.mark.parametrize(
    ("currency", "exponent", "shown", "status"),
    [("IDR", 0, "500000.00 IDR", "pending"), ("isk", 2, "5000.00 ISK (500000)", "approved")],
)
def test_an_exponent_settles_it(tenant, bot, review, currency, exponent, shown, status):
    tenant.policy("Small", **rule("approve", ("amount", "lte", {currency: 5000})))
    request = bot.ask(**refund_of(500_000, currency, {**CENTS, "exponents": {currency: exponent}}))
    assert bot.status(request) == status
    assert shown.replace(" ", "") in review(request).words.replace(" ", "")


def test_what_a_policy_could_not_check_needs_attention(tenant, bot, open_page, travel):
    small = rule("approve", ("amount", "lte", "10000"))
    tenant.policy("Small", **small)
    bot.ask(**refund_of(50, "EUR", CENTS))
    for page in (open_page("overview"), open_page("approvals_policy_changelist")):
        assert "amount is money in any currency, and the policy has a plain number" in page
        assert "Give the policy an amount for each currency" in page
    tenant.policy("Small", **rule("approve", ("amount", "lte", {"EUR": 100})))
    assert "Could not check" not in open_page("overview")
    bot.ask(**refund_of(50, "GBP"))
    assert "Add an amount in GBP" in open_page("overview")
    travel(days=8)
    assert "Could not check" not in open_page("overview")


@pytest.mark.parametrize(
    ("keys", "status"),
    [
        (refund_of("50.001", tier="gold"), "pending"),
        (refund_of("50,00", tier="gold"), "pending"),
        (refund_of(50, money=None, tier="gold"), "pending"),
        (refund_of(50, "EURO", tier="gold"), "pending"),
        (refund_of(50, "USD", tier="gold"), "approved"),
        (refund_of(50, "ISK", CENTS, tier="gold"), "approved"),
        (call_of(tier="gold"), "pending"),
    ],
)
def test_an_amount_that_cannot_be_read_does_not_get_round_a_budget(tenant, bot, keys, status):
    euros = {"EUR": 100}
    tenant.policy(
        "Small", **rule("approve", ("amount", "lte", euros), budget=DAILY | {"amounts": euros})
    )
    tenant.policy("Gold", **rule("approve", ("tier", "eq", "gold")))
    assert verdict(bot, keys)[0] == status


def test_giving_a_bare_budget_its_currency_keeps_the_count(tenant, bot, open_page):
    tenant.policy("Small", **rule("approve", budget=DAILY | {"limit": 50_000}))
    assert verdict(bot, refund_of(45_000, money=FIXED))[0] == "approved"
    tenant.policy("Small", **rule("approve", budget=DAILY | {"amounts": {"EUR": 500}}))
    assert [verdict(bot, refund_of(amount))[0] for amount in (51, 30)] == ["pending", "approved"]
    assert "Used: 480.00 EUR of 500.00 EUR" in open_page("approvals_policy_changelist")


def test_a_negative_amount_beside_an_unknown_unit_is_not_rejected_for_good(tenant, bot):
    tenant.policy("P", **rule("reject", ("amount", "gte", {"EUR": 9}), ("fee", "gte", {"EUR": 1})))
    assert verdict(bot, refund_of(-500, fee=5)) == ("pending", "P")
