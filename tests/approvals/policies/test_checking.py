"""No policy is silently dead: it is refused, or it gets a warning."""

import pytest

from tests.support.clients import refund
from tests.support.policies import call_of, refund_of, rule, verdict

EUROS = {"amounts": {"EUR": 500}, "hours": 24, "argument": "amount"}


@pytest.mark.parametrize(
    ("dead", "cause"),
    [
        (rule("approve", ("a", "lt", 10), ("a", "gt", 20)), "never match"),
        (rule("review", ("a", "lt", 10), ("a", "gte", 10)), "never match"),
        (rule("approve", ("a", "lt", 0)), "lower bound"),
        (rule("reject", ("a", "eq", "DE"), ("a", "eq", "FR")), "never match"),
        (rule("reject", ("a", "in", ["DE"]), ("a", "not_in", ["DE", "FR"])), "never match"),
        (rule("approve", ("a", "eq", "DE"), ("a", "gt", 1)), "never match"),
        (rule("approve", ("a", "within", "/a"), ("a", "within", "/b")), "never match"),
        (rule("approve", ("a", "within", "/repo/../src")), "never match"),
        (rule("review", ("a", "lt", 0, "count")), "never match"),
        (rule("approve", ("a", "lt", {"EUR": 1}), ("a", "lt", {"USD": 1})), "in one condition"),
        (rule("approve", ("amount", "lt", {"USD": 1}), budget=EUROS), "none of the currencies"),
        (rule("approve", ("a", "lt", {"EURO": 1})), "ISO 4217"),
        (rule("approve", ("a", "lt", {"EUR": "50.000"})), "two things"),
        (rule("approve", ("a", "lt", {"JPY": "1.5"})), "0 decimal places"),
        (rule("approve", ("a", "lt", {"EUR": 1, "eur": 2})), "each currency once"),
        (rule("approve", ("a", "lt", "100 EUR")), "give amounts"),
        (rule("approve", ("a", "contains", {"EUR": 1})), "Amounts go with"),
        (rule("reject", ("lines[0].price", "gt", 1)), "with dots"),
        (rule("reject", ("$.amount", "gt", 1)), "with dots"),
        (rule("reject", action=" "), "blank"),
        (rule("review", ("a", "gte", {"EUR": 1}), ("currency", "eq", "EURO")), "ISO 4217"),
        (rule("approve", ("amount", "gt", {"EUR": 500}), budget=EUROS), "less than any amount"),
        (rule("approve", budget={"limit": 0, "hours": 1}), "approves nothing"),
        (rule("approve", budget={**EUROS, "amounts": {"EUR": 0}}), "approves nothing"),
        (rule("approve", ("a", "gt", 20, "all"), ("a", "lt", 10)), "never match"),
        (rule("review", ("a", "eq", "1.5", "count")), "never match"),
        (rule("approve", fallback=True), "never approves"),
        (rule("approve", budget={**EUROS, "limit": 1}), "either limit or amounts"),
    ],
)
def test_one_that_can_never_match_is_refused(manager, dead, cause):
    assert cause in manager.put("/v1/policies/P", dead).message


@pytest.mark.parametrize(
    ("conditions", "arguments"),
    [
        ([("a", "gt", 1), ("a", "lt", "1.5"), ("a", "ne", "1.25")], {"a": "1.1"}),
        ([("a", "gte", -5), ("a", "lt", 0)], {"a": -1}),
        ([("a.*", "eq", "x", "any"), ("a.*", "eq", "y", "any")], {"a": ["x", "y"]}),
        ([("a", "gt", 5, "count"), ("a", "lt", 3, "sum")], {"a": [0] * 6}),
        ([("a", "within", "/a"), ("a", "starts_with", "/a/b"), ("a", "ends_with", ".py")], None),
        ([("a", "starts_with", "1"), ("a", "gt", 100)], {"a": "150"}),
        ([("items[0][price]", "lt", 5)], {"items[0][price]": 4}),
        ([("a", "gte", -50, "all"), ("a", "lte", -1, "sum")], {"a": [-5, 2]}),
        ([("currency", "eq", "eur"), ("currency", "in", ["EUR", "USD"])], {"currency": "Eur"}),
    ],
)
def test_one_that_can_match_is_taken(tenant, bot, conditions, arguments):
    tenant.policy("P", **rule("approve", *conditions))
    assert verdict(bot, call_of(**arguments or {"a": "/a/b.py"})) == ("approved", "P")


@pytest.mark.parametrize("action", ["ref*", "payout, refund", " refund "])
def test_the_api_reads_an_action_as_the_form_does(tenant, bot, action):
    tenant.policy("P", **rule("reject", (" amount ", "gt", 1), action=action))
    assert bot.try_to_ask(action=refund())["policies"][0]["unevaluated"] == []


def test_a_stored_one_that_is_dead_needs_attention_and_can_be_switched_off(tenant, open_page):
    tenant.policy("Old", **rule("reject"))
    dead = rule("reject", ("a", "lt", "1"), ("a", "gt", "2"))
    tenant.workspace.policies.update(definition=dead)
    assert "can never match" in open_page("overview")
    tenant.policy("Old", **dead, enabled=False)
    assert "can never match" not in open_page("overview")


@pytest.mark.parametrize(
    ("doubtful", "warning"),
    [
        (rule("reject", action="refnud"), "has the action refnud. Did you mean refund?"),
        (rule("reject", action="pay*"), "has the action pay*. Check its spelling."),
        (rule("review", ("amuont", "gt", 1)), "has the argument amuont. Did you mean amount?"),
        (rule("approve", budget={**EUROS, "per": "custmer"}), "has the argument custmer"),
        (rule("approve", ("amount", "lt", 100)), "Give the policy an amount for each currency"),
        (rule("approve", ("amount", "lt", {"EUR": 1, "USD": 1}), budget=EUROS), "no amount in USD"),
        (rule("approve", ("currency", "starts_with", "E ")), "space at an end"),
        (rule("approve", ("currency", "eq", "usd"), budget=EUROS), "requires USD"),
        (rule("review"), "all of the requests of Small, which then never applies"),
    ],
)
def test_a_doubtful_one_gets_a_warning(tenant, bot, doubtful, warning):
    bot.ask(**refund_of(5))
    assert tenant.policy("Small", **rule("approve", ("amount", "lt", {"EUR": 9})))["warnings"] == []
    (said,) = tenant.policy("P", **doubtful)["warnings"]
    assert warning in said
