"""The policy form takes amounts in major units, and asks when it cannot tell the unit."""

import pytest

from tests.support.clients import payment, refund

SMALL = {"name": "Small", "effect": "approve", "argument_0": "amount", "operator_0": "lte"}
IN_CENTS = {"amount": {"x-money": {"currency": "EUR", "minor_units": True}}}
BY_CURRENCY = {"amount": {"x-money": {"currency_from": "currency", "minor_units": True}}}


def test_one_agents_cents_do_not_scale_anothers_threshold(tenant, bot, open_page):
    bot.ask(**payment(amount="89.90"))
    busy = tenant.agent_key("other")
    for _ in range(20):
        busy.ask(**payment(IN_CENTS, amount=8990))
    page = open_page("approvals_policy_add").fill({**SMALL, "action": "pay", "value_0": "100"})
    page = page.press("Save")
    assert "Choose the agent" in page
    page.fill({"agent": "bot"}).press("Save")
    asked = (bot.ask(**payment(amount=amount)) for amount in ("100.00", "100.01"))
    assert [*map(bot.status, asked)] == ["approved", "pending"]


def test_another_action_keeps_the_amounts_that_are_shown(tenant, bot, open_page):
    bot.ask(**payment(IN_CENTS, amount=8990))
    in_euros = {"properties": {"amount": {"x-money": {"currency": "EUR"}}}}
    bot.ask(action=refund("5"), arguments_schema=in_euros)
    most = [{"argument": "amount", "operator": "lte", "value": "10000"}]
    budget = {"limit": "50000", "hours": 1, "argument": "amount"}
    tenant.policy("Small", effect="approve", action="pay", conditions=most, budget=budget)
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    page.fill({"action": "refund"}).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.conditions[0].value, rule.budget.limit) == ("100.00", "500.00")


@pytest.fixture
def drawn_as_stored(tenant, bot, open_page):
    """The page of a policy in cents, opened before the first request said so."""
    most = [{"argument": "amount", "operator": "lte", "value": "10000"}]
    budget = {"limit": "50000", "hours": 1, "argument": "amount"}
    tenant.policy("Small", effect="approve", action="pay", conditions=most, budget=budget)
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    bot.ask(**payment(IN_CENTS, amount=8990))
    return page


def test_an_untouched_number_stays_as_it_is_stored(tenant, drawn_as_stored):
    drawn_as_stored.fill({"enabled": ""}).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.enabled, rule.conditions[0].value, rule.budget.limit) == (False, "10000", "50000")


@pytest.mark.parametrize("change", [{"agent": "bot"}, {"value_0": "9000", "budget_limit": "40000"}])
def test_a_number_drawn_as_stored_is_not_scaled_without_its_currency(
    tenant, drawn_as_stored, change
):
    page = drawn_as_stored.fill(change).press("Save")
    assert page.markup.count("Type the amount as in 100.00 EUR") >= 2
    page.fill({"value_0": "90 EUR", "budget_limit": "400 EUR"}).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.conditions[0].value, rule.budget.limit) == ("9000", "40000")


def test_an_agent_that_is_no_longer_in_use_is_not_asked_about(tenant, bot, open_page, travel):
    tenant.agent_key("old").ask(**payment(amount=8990))
    travel(days=91)
    for _ in range(20):
        bot.ask(**payment(IN_CENTS, amount=8990))
    open_page("approvals_policy_add").fill({**SMALL, "action": "pay", "value_0": "100"}).press(
        "Save"
    )
    assert tenant.workspace.policies.get().rule.conditions[0].value == "10000"


def test_a_threshold_that_agents_count_differently_is_shown_as_stored(tenant, bot, open_page):
    tenant.agent_key("other").ask(**payment(IN_CENTS, amount=8990))
    bot.ask(**payment(amount="89.90"))
    most = [{"argument": "amount", "operator": "lte", "value": "10000"}]
    tenant.policy("Small", effect="approve", action="pay", conditions=most)
    page = open_page("approvals_policy_changelist")
    assert ("10000" in page, "100.00" in page) == (True, False)


@pytest.mark.parametrize(
    ("operator", "codes"), [("not_in", "EUR; USD"), ("in", "EUR; JPY"), ("ne", "EUR")]
)
def test_only_one_required_currency_settles_the_unit(tenant, bot, open_page, operator, codes):
    for currency in ("EUR", "JPY"):
        bot.ask(**payment(BY_CURRENCY, amount=500, currency=currency))
    second = {"argument_1": "currency", "operator_1": operator, "value_1": codes}
    page = (
        open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": "500"}).press("Save")
    )
    assert "Add its currency" in page
    page.fill({"value_0": "500 JPY"}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == "500"


@pytest.mark.parametrize(
    ("ours", "theirs", "chosen", "retyped"),
    [
        ({"currency": "EUR", "minor_units": True}, {"currency": "EUR"}, "bot", "100 EUR"),
        ({"minor_units": 2}, None, "other", "10000"),
    ],
)
def test_choosing_the_agent_rescales_no_untouched_amount(
    tenant, bot, open_page, ours, theirs, chosen, retyped
):
    bot.ask(**payment({"amount": {"x-money": ours}}, amount=8990))
    tenant.agent_key("other").ask(
        **(payment({"amount": {"x-money": theirs}}, amount=5) if theirs else {})
    )
    most = [{"argument": "amount", "operator": "lte", "value": "10000"}]
    tenant.policy("Small", effect="approve", action="pay", conditions=most)
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    page.fill({"agent": chosen}).press("Save").fill({"value_0": retyped}).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.agent, rule.conditions[0].value) == (chosen, "10000")


@pytest.mark.parametrize(
    ("seen", "argument", "operator", "value", "typed"),
    [
        ("EUR", "currency", "ne", "EUR", "500 JPY"),
        ("EUR", "currency", "starts_with", "JP", "500 JPY"),
        ("EUR", "currency", "eq", "JPY", "500"),
        ("JPY", "to", "eq", "USD", "500"),
    ],
)
def test_yen_are_never_read_as_cents(
    tenant, bot, open_page, seen, argument, operator, value, typed
):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency=seen, to=value))
    second = {"argument_1": argument, "operator_1": operator, "value_1": value}
    page = open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": "500"})
    page = page.press("Save")
    if typed != "500":
        page.fill({"value_0": typed}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == "500"


@pytest.mark.parametrize(
    ("operator", "value"),
    [("eq", "JPY"), ("eq", "BTC"), ("ne", "eur"), ("not_in", "USD; EUR"), ("starts_with", "JP")],
)
def test_an_amount_in_a_currency_that_the_policy_excludes_is_refused(
    tenant, bot, open_page, operator, value
):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency="EUR"))
    second = {"argument_1": "currency", "operator_1": operator, "value_1": value}
    page = open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": "100.00 EUR"})
    assert "not counted in EUR" in page.press("Save")


@pytest.mark.parametrize("operator", ["lte", "ne"])
@pytest.mark.parametrize(
    ("theirs", "before", "change", "after"),
    [
        (None, "bot", {"agent": "other"}, "90"),
        (None, "bot", {"agent": "other", "value_0": "90.00", "budget_limit": "90.00"}, "90"),
        ({"currency": "EUR"}, None, {"agent": "other"}, "90"),
        ({"currency": "EUR"}, None, {"agent": "bot"}, "9000"),
    ],
)
def test_an_amount_whose_unit_changes_must_be_typed_again(
    tenant, bot, open_page, operator, theirs, before, change, after
):
    bot.ask(**payment({"amount": {"x-money": {"minor_units": 2}}}, amount=8990))
    marked = {"amount": {"x-money": theirs}} if theirs else {}
    tenant.agent_key("other").ask(**payment(marked, amount="89.90"))
    most = [{"argument": "amount", "operator": operator, "value": "10000.0"}]
    budget = {"limit": "10000.0", "hours": 1, "argument": "amount"}
    tenant.policy("Small", effect="approve", agent=before, conditions=most, budget=budget)
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    page = page.fill(change).press("Save")
    assert page.words.count("is now counted differently") >= 2
    page = page.fill({"budget_limit": "90"}).press("Save")
    assert tenant.workspace.policies.get().rule.agent == before
    page.fill({"value_0": "90"}).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.agent, rule.conditions[0].value, rule.budget.limit) == (
        change["agent"],
        after,
        after,
    )


@pytest.fixture
def in_cents_and_unmarked(tenant, bot):
    bot.ask(**payment({"amount": {"x-money": {"minor_units": 2}}}, amount=8990))
    tenant.agent_key("other").ask(**payment(amount="89.90"))


@pytest.fixture
def edit(tenant, open_page):
    """Opens the page of a new policy with one condition, which is by default on the amount."""

    def opened(condition=None, **rule):
        condition = condition or {"argument": "amount", "operator": "lte", "value": "10000"}
        tenant.policy("Small", effect="approve", conditions=[condition], **rule)
        return open_page("approvals_policy_change", tenant.workspace.policies.get().pk)

    return opened


@pytest.mark.usefixtures("in_cents_and_unmarked")
def test_a_retyped_amount_is_never_taken_for_an_untouched_one(tenant, edit):
    page = edit(agent="other", budget={"limit": "10000", "hours": 1, "argument": "amount"})
    retyped = {"value_0": "100.00", "budget_limit": "100.00"}
    page = page.fill({"agent": "bot"}).press("Save")
    page = page.fill({**retyped, "agent": "other"}).press("Save")
    assert page.words.count("is now counted differently") >= 2
    page.fill(retyped).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.conditions[0].value, rule.budget.limit) == ("100.00", "100.00")


@pytest.mark.usefixtures("in_cents_and_unmarked")
def test_an_unreadable_amount_whose_unit_changes_is_asked_for_again(edit):
    page = edit(agent="bot").fill({"agent": "other", "value_0": "9\x000"}).press("Save")
    assert "This was 100.00" in page


@pytest.mark.usefixtures("in_cents_and_unmarked")
@pytest.mark.parametrize(
    ("condition", "change", "wanted"),
    [
        ({"operator": "eq", "value": "Acme "}, {"value_0": "Other"}, ["Other"]),
        ({"operator": "in", "values": ["a", "b "]}, {"agent": "other"}, ["a", "b "]),
        (None, {"argument_0": "payee", "operator_0": "eq", "value_0": "Acme"}, ["Acme"]),
        (None, {"argument_0": "payee", "operator_0": "eq", "value_0": "cus_42"}, ["cus_42"]),
        (None, {"argument_0": "payee", "operator_0": "eq", "value_0": "IBM"}, ["IBM"]),
    ],
)
def test_text_has_no_unit_to_ask_about(tenant, edit, condition, change, wanted):
    edit(condition and {"argument": "payee", **condition}, agent="bot").fill(change).press("Save")
    rule = tenant.workspace.policies.get().rule
    assert (rule.agent, [*rule.conditions[0].wanted]) == (change.get("agent", "bot"), wanted)


@pytest.mark.parametrize(
    ("own", "other", "stored"), [("JPY", "EUR", "500"), ("EUR", "JPY", "50000")]
)
def test_another_objects_currency_settles_nothing(tenant, bot, open_page, own, other, stored):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency=own, payout={"currency": other}))
    second = {"argument_1": "payout.currency", "operator_1": "eq", "value_1": other}
    open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": "500"}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == stored


@pytest.mark.parametrize("typed", ["500", "500 BTC"])
def test_an_amount_in_an_unknown_currency_is_typed_as_stored(tenant, bot, open_page, typed):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency="EUR"))
    second = {"argument_1": "currency", "operator_1": "eq", "value_1": "BTC"}
    open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": typed}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == "500"


def test_an_amount_moved_to_an_unmarked_argument_is_asked_for_again(bot, edit):
    bot.ask(**payment(IN_CENTS, amount=8990, total=8990))
    page = edit({"argument": "amount", "operator": "eq", "value": "10000"})
    assert "This was 100.00 EUR" in page.fill({"argument_0": "total"}).press("Save")


@pytest.mark.parametrize(("row", "stored"), [(0, "500"), (1, "50000")])
def test_only_its_own_rows_currency_settles_a_unit(tenant, bot, open_page, row, stored):
    legs = [{"amount": 500, "currency": "JPY"}, {"amount": 500, "currency": "EUR"}]
    bot.ask(**payment({"legs": {"items": {"properties": BY_CURRENCY}}}, legs=legs))
    typed = {
        **{**SMALL, "argument_0": f"legs.{row}.amount", "value_0": "500"},
        **{"argument_1": "legs.0.currency", "operator_1": "eq", "value_1": "JPY"},
        **{"argument_2": "legs.1.currency", "operator_2": "eq", "value_2": "EUR"},
    }
    open_page("approvals_policy_add").fill(typed).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == stored


def test_a_required_currency_needs_no_recent_request_in_it(tenant, bot, open_page):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency="BTC"))
    second = {"argument_1": "currency", "operator_1": "eq", "value_1": "EUR"}
    open_page("approvals_policy_add").fill({**SMALL, **second, "value_0": "100"}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == "10000"


def test_requiring_a_longer_code_changes_the_unit_too(bot, edit):
    bot.ask(**payment(BY_CURRENCY, amount=500, currency="EUR"))
    page = edit().fill({"argument_1": "currency", "operator_1": "eq", "value_1": "USDC"})
    assert "not counted in EUR" in page.press("Save")


def test_no_page_suggests_a_currency_that_the_form_would_refuse(bot, open_page):
    in_cents = {"amount": {"x-money": {"currency_from": "currency", "minor_units": 2}}}
    bot.ask(**payment(in_cents, amount=500, currency="EUR"))
    typed = {**SMALL, "value_0": "100", "argument_1": "currency"}
    page = open_page("approvals_policy_add").fill({**typed, "operator_1": "in"})
    page = page.fill({"value_1": "USDC; EUR"}).press("Save")
    assert "Add its currency after the amount" in page
    page = page.fill({"operator_1": "ne", "value_1": "EUR"}).press("Save")
    assert "at most 100.00 (10000)" in page


@pytest.mark.parametrize(("seen", "wanted"), [("EUR", "JPY"), ("BTC", "JPY"), ("EUR", "BTC")])
@pytest.mark.parametrize(
    ("amounts", "currencies", "over", "asks"),
    [
        ("*", "0", "", True),
        ("0", "*", "any", True),
        ("0", "*", "", False),
        ("0", "*", "all", False),
    ],
)
def test_only_a_condition_on_all_of_an_amounts_rows_settles_its_unit(
    tenant, bot, open_page, seen, wanted, amounts, currencies, over, asks
):
    legs = [{"amount": 500, "currency": seen}]
    bot.ask(**payment({"legs": {"items": {"properties": BY_CURRENCY}}}, legs=legs))
    typed = {
        **{**SMALL, "argument_0": f"legs.{amounts}.amount", "value_0": "500"},
        **{"argument_1": f"legs.{currencies}.currency", "operator_1": "eq", "value_1": wanted},
    }
    page = open_page("approvals_policy_add").fill({**typed, "over_1": over}).press("Save")
    assert ("Add its currency" in page) == asks
    if asks:
        page.fill({"value_0": f"500 {wanted}"}).press("Save")
    assert tenant.workspace.policies.get().rule.conditions[0].value == "500"


@pytest.mark.usefixtures("in_cents_and_unmarked")
def test_an_amount_that_is_shown_in_cents_says_so(edit):
    page = edit(budget={"limit": "10000", "hours": 1, "argument": "amount"})
    assert page.words.count("Shown as the agent sends it") == 2
    page = page.fill({"agent": "bot"}).press("Save")
    assert ("Shown as" in page, "Past it, a person decides." in page) == (False, True)
    assert "Shown as" not in page.press("Save")


@pytest.mark.parametrize(
    ("seen", "said"), [("USDC", "is saved"), ("EUR", "Type USDC as the agent")]
)
def test_nobody_is_told_to_scale_an_unknown_currency(bot, open_page, seen, said):
    legs = [{"amount": 500, "currency": seen}]
    bot.ask(**payment({"legs": {"items": {"properties": BY_CURRENCY}}}, legs=legs))
    typed = {
        **{**SMALL, "argument_0": "legs.*.amount", "value_0": "500"},
        **{"argument_1": "legs.0.currency", "operator_1": "eq", "value_1": "USDC"},
    }
    assert said in open_page("approvals_policy_add").fill(typed).press("Save")


def test_an_unknown_currency_beside_a_known_one_is_not_scaled(tenant, bot, open_page):
    in_cents = {"amount": {"x-money": {"currency_from": "currency", "minor_units": 2}}}
    legs = [{"amount": 500, "currency": "BTC"}]
    bot.ask(**payment({"legs": {"items": {"properties": in_cents}}}, legs=legs))
    typed = {
        **{**SMALL, "argument_0": "legs.*.amount", "value_0": "500"},
        **{"argument_1": "legs.0.currency", "operator_1": "in", "value_1": "BTC; EUR"},
    }
    page = open_page("approvals_policy_add").fill(typed).press("Save")
    page.fill({"value_0": "500 BTC"}).press("Save")
    policy = tenant.workspace.policies.get()
    assert policy.rule.conditions[0].value == "500"
    assert "Type BTC as the agent sends it" in open_page("approvals_policy_change", policy.pk)
