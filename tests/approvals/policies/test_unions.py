"""An amount's unit is that of the branch which it is in. If that is in doubt, a person decides."""

import pytest

CENTS = {"type": "integer", "x-money": {"currency": "EUR", "minor_units": True}}
EUROS = {"type": "integer", "x-money": {"currency": "EUR"}}
AT_MOST = {"argument": "amount", "operator": "lte"}


def shape(amount, **tags):
    fixed = {name: {"const": value} for name, value in tags.items()}
    return {"type": "object", "properties": {"amount": amount, **fixed}, "required": [*tags]}


def status(bot, schema, **arguments):
    action = {"name": "refund", "arguments": {"amount": 9000, **arguments}}
    return bot.status(bot.ask(action=action, arguments_schema=schema))


@pytest.fixture
def small(tenant):
    conditions = [{**AT_MOST, "amounts": {"EUR": "100"}}]
    tenant.policy("Small", action="refund", effect="approve", conditions=conditions)


@pytest.mark.parametrize(("minor", "major"), [("cents", "euros"), (2, 0), (True, False)])
def test_a_tag_of_any_type_picks_the_branch(small, bot, minor, major):
    schema = {"oneOf": [shape(CENTS, unit=minor), shape(EUROS, unit=major)]}
    assert [status(bot, schema, unit=tag) for tag in (minor, major)] == ["approved", "pending"]


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [shape(CENTS), shape(EUROS)]},
        shape({"anyOf": [EUROS | {"minimum": 1}, CENTS | {"type": "number"}]}),
        shape(CENTS) | {"if": {"required": ["amount"]}, "then": shape(EUROS)},
        shape(CENTS) | {"patternProperties": {"^amount$": EUROS}},
    ],
)
def test_a_unit_that_the_schema_disputes_is_not_known(small, tenant, bot, schema):
    assert status(bot, schema) == "pending"
    assert [one["is_unit_known"] for one in tenant.workspace.requests.get().totals] == [False]


def money(**marking):
    return {"type": "integer", "x-money": marking}


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [shape(money(currency_from="code"), code=code) for code in ("JPY", "KWD")]},
        {"oneOf": [shape(money(currency=code), code=code) for code in ("JPY", "KWD")]},
        {"if": {"required": ["amount"]}, "then": shape(money(currency_from="code"))},
    ],
)
def test_a_currency_that_only_one_branch_fixes_can_vary(tenant, bot, schema):
    tenant.policy(
        "Bare", action="refund", effect="approve", conditions=[{**AT_MOST, "value": 10000}]
    )
    assert status(bot, schema, code="KWD") == "pending"
    assert status(bot, shape(money(currency="KWD"))) == "approved"
