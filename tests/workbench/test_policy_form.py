"""The policy form stores what was typed, in the currency beside it, and guesses nothing."""

import re

import pytest

from tests.support.policies import CENTS, FINANCE, refund_of, rule, verdict

SMALL = {"name": "Small", "action": "refund", "effect": "approve"}
AT_MOST = {"conditions-0-argument": "amount", "conditions-0-operator": "lte"}


def value(text, currency="", row=0, condition=0):
    prefix = f"conditions-{condition}-values-{row}"
    return {f"{prefix}-value": text, f"{prefix}-currency": currency}


def limit(text, currency, row=0):
    return {f"budget-{row}-value": text, f"budget-{row}-currency": currency}


@pytest.fixture
def new(open_page):
    return lambda *typed: open_page("approvals_policy_add").fill(SMALL | dict(*typed))


@pytest.fixture
def edit(tenant, open_page):
    return lambda: open_page("approvals_policy_change", tenant.workspace.policies.get().pk)


@pytest.fixture
def stored(tenant):
    return lambda: tenant.workspace.policies.get().definition


def test_two_currencies_with_a_budget_before_any_request(tenant, bot, new, open_page, review):
    page = new(AT_MOST | value("100", "EUR")).press("Or in another currency")
    assert "Nothing was saved" not in page
    page = page.fill(value("110 usd", row=1) | limit("500", "EUR")).press("And in another currency")
    page.fill(limit("110", "USD", 1) | {"budget_argument": "amount", "budget_hours": "24"})
    sentence = (
        "Approve refund where amount is at most 100.00 EUR or 110.00 USD, "
        "within the day's budget of 500.00 EUR and 110.00 USD. It approves nothing negative."
    )
    trial = page.press("Try it on recent requests")
    assert (sentence in trial, tenant.workspace.policies.exists()) == (True, False)
    assert sentence in trial.press("Save")
    asked = [refund_of(10_000, "EUR", CENTS), refund_of(101), refund_of(110, "USD")]
    assert [verdict(bot, keys)[0] for keys in asked] == ["approved", "pending", "approved"]
    assert "it is over the day's budget of 110.00 USD" in review(bot.ask(**refund_of(1, "USD")))
    used = "Used: 100.00 EUR of 500.00 EUR; 110.00 USD of 110.00 USD"
    assert used in open_page("approvals_policy_changelist")


@pytest.mark.parametrize(
    ("operator", "typed", "currency", "expected"),
    [
        ("lte", "100 EUR", "", {"amounts": {"EUR": "100"}}),
        ("lte", "100.00", "EUR", {"amounts": {"EUR": "100.00"}}),
        ("lte", "eur 1.234,50", "EUR", {"amounts": {"EUR": "1234.50"}}),
        ("lte", "1.250", "KWD", {"amounts": {"KWD": "1.250"}}),
        ("lte", "50 000", "plain", {"value": "50000"}),
        ("eq", "100.00 EUR", "EUR", {"amounts": {"EUR": "100.00"}}),
        ("eq", "CAD-1042", "plain", {"value": "CAD-1042"}),
        ("eq", "CAD-1042", "", "Choose its currency"),
        ("eq", "100,50", "", "Choose its currency"),
        ("eq", "007", "plain", {"value": "007"}),
        ("eq", "1.2.3", "", {"value": "1.2.3"}),
        ("in", "100; 200", "plain", {"values": ["100", "200"]}),
        ("in", "100; 200", "", "have no currency"),
        ("eq", "42", "plain", {"value": "42"}),
        ("eq", "007", "", {"value": "007"}),
        ("eq", " IBM ", "", {"value": "IBM"}),
        ("starts_with", "git ", "", {"value": "git "}),
        ("not_in", 'DE; "a;b"; Evil, Inc.', "", {"values": ["DE", "a;b", "Evil, Inc."]}),
        ("lte", "100", "", "Choose its currency"),
        ("eq", "100", "", "Choose its currency"),
        ("lte", "100 USD", "EUR", "This says USD"),
        ("lte", "100 EUR", "plain", "This says EUR"),
        ("lte", "100 BTC", "", "no ISO 4217 code"),
        ("lte", "50.000", "EUR", "could mean two things"),
        ("lte", "0.5", "JPY", "has 0 decimal places"),
        ("lte", "", "EUR", "Type the value"),
        ("lt", "0", "plain", "can never match"),
        ("in", "Evil, Inc.", "", "If this is one value"),
        ("in", "1; 2", "EUR", "with no currency"),
    ],
)
def test_a_value_is_read_or_refused(tenant, new, stored, operator, typed, currency, expected):
    page = new(AT_MOST | {"conditions-0-operator": operator} | value(typed, currency)).press("Save")
    if isinstance(expected, str):
        assert (expected in page, tenant.workspace.policies.exists()) == (True, False)
    else:
        assert stored()["conditions"] == [{"argument": "amount", "operator": operator, **expected}]


def test_a_lone_comma_is_not_every_action(tenant, new):
    assert "cannot be blank" in new({"action": ","}).press("Save")
    assert not tenant.workspace.policies.exists()


def test_switching_off_leaves_a_budget_as_it_was_written(tenant, edit, stored):
    budget = {"amounts": {"EUR": "99"}, "hours": 24, "argument": "amount"}
    tenant.policy("Old", **rule("approve", budget=budget))
    edit().fill({"enabled": []}).press("Save")
    assert (stored()["enabled"], stored()["budget"]) == (False, budget)


def test_recent_requests_never_change_what_is_stored(bot, new, edit, stored):
    bot.ask(**refund_of(8990, "EUR", CENTS))
    page = new(AT_MOST | value("100", "EUR"))
    assert re.search(r'<option value="refund".*<option value="amount"', page.markup, re.S)
    page.press("Save")
    bot.ask(**refund_of(8990, "JPY"))
    edit().fill({"action": "payout", "agent": "bot"}).press("Save")
    assert stored()["conditions"][0]["amounts"] == {"EUR": "100"}


def test_a_plain_number_is_never_stored_for_money(tenant, bot, new, edit, stored):
    bot.ask(**refund_of(8990, "EUR", CENTS))
    budget = limit("500", "plain") | {"budget_argument": "amount", "budget_hours": "1"}
    for typed in (AT_MOST | value("100", "plain"), budget):
        assert "This argument is money" in new(typed).press("Save")
    tenant.policy("Old", **rule("approve", ("amount", "lte", "10000")))
    assert "amount is at most 10000." in edit()
    assert "This argument is money" in edit().fill(value("9000", "plain")).press("Save")
    edit().fill({"enabled": []}).press("Save")
    assert (stored()["enabled"], stored()["conditions"][0]["value"]) == (False, "10000")


@pytest.mark.parametrize(
    "saved",
    [
        rule(
            "approve",
            ("a", "lte", {"EUR": "100", "KWD": "1.125"}),
            ("b", "gt", "1.125"),
            ("c", "in", ["a;b", 'say "x"', " c,d"]),
            ("d", "eq", "100 EUR"),
            ("e", "eq", ""),
            ("f", "contains", "two\nlines "),
            ("g.*", "lt", "1e3", "count"),
            budget={"amounts": {"EUR": "500"}, "hours": 1.125, "argument": "a", "per": "c"},
            redeem_within_hours=0.5,
        ),
        rule("approve", action=None, actions=["a, b"], budget={"limit": "3", "hours": 1}),
        rule("review", fallback=True, require_comment=["request_changes"], quorum=1, **FINANCE),
        rule("review", stages=[FINANCE], escalate={"after_hours": 2, "teams": ["finance"]}),
        rule("reject", ("path", "within", "/repo"), fallback=True, agent="bot"),
    ],
)
def test_a_policy_that_is_saved_untouched_stays_as_it_is(tenant, bot, edit, stored, saved):
    tenant.member("ana", teams=["finance"])
    before = tenant.policy("P", **saved)["rule"]
    assert "The policy is saved" in edit().press("Save")
    assert (stored(), tenant.workspace.policies.get().revision) == (before, 1)


def test_rows_are_added_and_deleted(tenant, new, edit, stored):
    tenant.member("ana", teams=["leads"])
    page = new({"effect": "review", "stages-0-teams": ["leads"]} | AT_MOST | value("5", "EUR"))
    page = page.press("Add a condition").press("Add a later stage")
    second = {"conditions-1-argument": "lines.*.country", "conditions-1-operator": "not_in"}
    page.fill(second | value("DE; FR", condition=1) | {"stages-1-users": ["manager"]})
    said = "any lines.*.country is none of DE, FR to 1 of leads, then 1 of manager."
    assert said in page.press("Save")
    edit().fill({"conditions-0-DELETE": "on"}).press("Save")
    assert [one["argument"] for one in stored()["conditions"]] == ["lines.*.country"]


def test_a_form_that_has_lost_its_rows_saves_nothing(tenant, new):
    for prefix in ("conditions", "conditions-0-values", "budget"):
        assert "Nothing was saved" in new({f"{prefix}-TOTAL_FORMS": "x"}).press("Save")
    assert not tenant.workspace.policies.exists()
