"""An action's schema: what is refused when asking, and what an edit is held to."""

from decimal import Decimal

import pytest

from tests.support.clients import CENTS, form_step, invoice, payment

PYDANTICS_DECIMAL = {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"type": "string"}]}
DECIMAL = {"type": "string", "format": "decimal"}


@pytest.mark.parametrize(
    ("schema", "proposed", "good", "bad", "cause"),
    [
        ({"type": "integer", "exclusiveMinimum": 0}, 5, 1, 0, "Enter more than 0."),
        (
            {**DECIMAL, "maximum": Decimal("0.3")},
            "0.1",
            "0.30",
            "0.30000000000000001",
            "0.3 or below",
        ),
        ({**DECIMAL, "multipleOf": Decimal("0.01")}, "1", "19.99", "19.995", "multiple of 0.01"),
        (DECIMAL, "1.5", "2.5", "abc", "Enter a number"),
        (PYDANTICS_DECIMAL, "89.90", "0.01", "-9000", "more than 0"),
        (PYDANTICS_DECIMAL, 5, 6, "0", "more than 0"),
        (PYDANTICS_DECIMAL, "89.90", "1", "abc", "Enter a number"),
        (
            {"anyOf": [*PYDANTICS_DECIMAL["anyOf"], {"type": "null"}]},
            "1",
            None,
            "-1",
            "more than 0",
        ),
        ({"anyOf": [DECIMAL, {"type": "null"}], "minimum": 2}, None, "2", "1", "2 or above"),
        ({"allOf": [DECIMAL, {"minimum": 2}, {"minimum": 0}]}, "3", "2", "1", "2 or above"),
        ({**PYDANTICS_DECIMAL, "exclusiveMinimum": 10}, "30", "11", "5", "more than 10"),
        ({**DECIMAL, "if": {"minimum": 5}, "then": {"maximum": 9}}, "1", "9", "10", "9 or below"),
        ({"type": "integer", "maximum": 10**30}, 1, 10**30, 10**30 + 1, "or below"),
        (
            {"type": "string", "format": "date"},
            "2027-01-01",
            "2027-02-28",
            "2027-02-31",
            "real date",
        ),
        (
            {"type": "string", "format": "date", "formatMinimum": "2027-01-01"},
            "2027-03-01",
            "2027-01-01",
            "2026-12-31",
            "2027-01-01 or above",
        ),
        ({"type": "string", "format": "time"}, "09:00:00", "10:00:00", "25:00", "time of day"),
        (
            {"type": "string", "format": "date-time"},
            "2027-01-01T09:00:00Z",
            "2027-01-02T09:00:00Z",
            "2027-01-02T09:00",
            "offset",
        ),
        ({"type": "string", "format": "email"}, "a@example.com", "b@example.com", "b", "email"),
        (
            {"type": "string", "format": "uri"},
            "urn:a:b",
            "https://example.com",
            "no uri",
            "valid uri",
        ),
        ({"type": "string", "pattern": "^[A-Z]{2}$"}, "DE", "FR", "fr", "required form"),
        ({"type": "string", "maxLength": 2}, "a", "ab", "abc", "at most 2"),
        ({"enum": ["card", "credit"]}, "card", "credit", "cash", "Choose one of"),
        ({"type": "boolean"}, True, False, "perhaps", "true or false"),
        ({"type": "integer"}, 1, 2, None, "cannot be emptied"),
        (CENTS, 8990, 4500, Decimal("45.00"), "minor units"),
        (CENTS, 8990, 4500, "45.00", "minor units"),
    ],
)
def test_an_edit_is_held_to_the_schema(bot, reviewer, schema, proposed, good, bad, cause):
    request = bot.ask(**payment({"value": schema}, value=proposed, currency="EUR"))
    refused = reviewer.decide(request, "approved", arguments={"value": bad})
    assert (refused.faulty_fields, cause in refused.message) == (["arguments.value"], True)
    assert (bot.status(request), bot.get(request)["votes"]) == ("pending", [])
    decided = reviewer.decide(request, "approved", arguments={"value": good})
    assert repr(decided["action"]["arguments"]["value"]) == repr(good)


@pytest.mark.parametrize("text", ["-9000", " -9_000", "-9e3", "NaN", "-٩"])
def test_a_bound_holds_for_any_string_that_python_reads_as_a_number(bot, text):
    refused = bot.try_to_ask(**payment({"amount": PYDANTICS_DECIMAL}, amount=text))
    assert refused.faulty_fields == ["action.arguments.amount"]


def test_arguments_are_validated_whole(bot, reviewer):
    schema = {
        "if": {"properties": {"route": {"const": "card"}}},
        "then": {"properties": {"amount": {"maximum": 100}}},
    }
    request = bot.ask(**payment(None, ["route"], route="bank", amount=500), arguments_schema=schema)
    refused = reviewer.decide(request, "approved", arguments={"route": "card"})
    assert refused.faulty_fields == ["arguments.amount"]


def test_the_schema_comes_back_and_works_in_a_form_step(bot):
    keys = invoice(["lines"])
    assert bot.try_to_ask(**keys)["arguments_schema"] == keys["arguments_schema"]
    keys["action"]["arguments"]["lines"][1]["quantity"] = 0
    refused = bot.post(f"{bot.new_case()}/steps", form_step(**keys))
    assert refused.faulty_fields == ["action.arguments.lines.1.quantity"]


def test_draft_07_and_recursion_through_a_member_work(bot):
    pair = {"items": [{"type": "integer"}, {"$ref": "#/definitions/text"}]}
    old = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": pair}}
    old["definitions"] = {"text": {"type": "string"}}
    tree = {"properties": {"a": {"items": {"$ref": "#"}}, "n": {"type": "integer"}}}
    for schema, good, bad, path in (
        (old, [1, "x"], [1, 2], "a.1"),
        (tree, [{"n": 1}], [{"a": [{"n": "x"}]}], "a.0.a.0.n"),
    ):
        assert bot.try_to_ask(**payment(a=good), arguments_schema=schema).ok
        refused = bot.try_to_ask(**payment(a=bad), arguments_schema=schema)
        assert refused.faulty_fields == [f"action.arguments.{path}"]


def nested(depth, leaf, wrap):
    return leaf if depth == 0 else wrap(nested(depth - 1, leaf, wrap))


def doubling(count):
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(count)}
    return {"$ref": "#/$defs/d0", "$defs": {**levels, f"d{count}": {}}}


@pytest.mark.parametrize(
    ("schema", "value", "cause"),
    [
        ({"$ref": "#"}, 1, "refers to itself"),
        ({"properties": {"b": {"not": {"$ref": "#/properties/b"}}}}, 1, "refers to itself"),
        (nested(28, {}, lambda inner: {"properties": {"a": inner}}), 1, "nested more than"),
        (doubling(12), 1, "expand to more than"),
        (doubling(60), 1, "nested more than"),
        (
            {"properties": {"a": {"allOf": [{"$ref": "#"}] * 2}}},
            nested(40, 1, lambda a: {"a": a}),
            "too long",
        ),
        ({"properties": {"a": {"pattern": "^(a+)+$"}}}, "a" * 5000 + "!", "required form"),
        ({"properties": {"a": {"pattern": r"^(a*)*\1b(?=c)"}}}, "a" * 100_000, "too long"),
        ({"properties": {"a": {"multipleOf": 3}}}, Decimal("1e999999999"), "digits"),
        ({"properties": {"a": {"multipleOf": Decimal("1e-999999999")}}}, 1, "digits"),
        ({"properties": {"a": {"pattern": "[ab]*a[ab]{3000}c"}}}, "ab" * 100_000, "too long"),
        ({"properties": {"a": {"pattern": r"(\p{L}{30}x){30}"}}}, "a", "too large"),
        ({"properties": {"a": {"items": {"const": "x" * 20_000}}}}, [1] * 15_000, "too long"),
        ({"properties": {"a": {"additionalItems": {"enum": 5}}}}, [1], "another draft"),
        (
            {"$schema": "http://json-schema.org/draft-07/schema", "prefixItems": 5},
            1,
            "another draft",
        ),
        ({"$ref": "#/$defs/missing"}, 1, "names nothing"),
        ({"$ref": "#/default", "default": {"allOf": 5}}, 1, "no valid JSON Schema"),
        ({"$ref": "#/title", "title": "x"}, 1, "no valid JSON Schema"),
        ({"$dynamicRef": "#x"}, 1, "not supported"),
        ({"$schema": "http://json-schema.org/draft-04/schema#"}, 1, "2020-12 or draft-07"),
        ({"type": "money"}, 1, "no valid JSON Schema"),
        ({"properties": 5}, 1, "no valid JSON Schema"),
        ({"properties": {"a": {"pattern": "("}}}, 1, "no valid JSON Schema"),
        ({"properties": {"a": {"x-money": {"curency": "EUR"}}}}, 1, "curency"),
    ],
)
def test_a_hostile_or_malformed_schema_is_refused(bot, schema, value, cause):
    refused = bot.try_to_ask(**payment(a=value), arguments_schema=schema)
    assert (refused.status, cause in refused.message) == (400, True), refused.body


def test_a_remote_reference_is_never_fetched(bot, receiver):
    for keyword in ("$ref", "$schema"):
        assert (
            bot.try_to_ask(**payment(a=1), arguments_schema={keyword: receiver.url}).status == 400
        )
    assert receiver.received == []


@pytest.mark.parametrize(
    ("editable", "change", "fault"),
    [
        (["payee.iban"], lambda a: a["payee"].update(iban="FR76"), None),
        (["payee.iban"], lambda a: a["payee"].update(name="Eve"), "payee.name"),
        (["payee.iban"], lambda a: a["payee"].update(extra=1), "payee.extra"),
        (["payee.iban"], lambda a: a["payee"].pop("iban"), "payee.iban"),
        (["payee.iban"], lambda a: a["payee"].update(iban=5), "payee.iban"),
        (["lines.*.quantity"], lambda a: a["lines"][2].update(quantity=9), None),
        (["lines.*.quantity"], lambda a: a["lines"][2].update(quantity=0), "lines.2.quantity"),
        (["lines.*.quantity"], lambda a: a["lines"][2].update(price=1), "lines.2.price"),
        (["lines.*.quantity"], lambda a: a["lines"].pop(), "lines"),
        (["lines.0.quantity"], lambda a: a["lines"][1].update(quantity=9), "lines.1"),
        (["lines.*"], lambda a: a["lines"].pop(), "lines"),
        (["lines"], lambda a: a["lines"].pop(), None),
        (["lines"], lambda a: a["lines"].append({"item": "x", "quantity": 1}), "lines.3.price"),
        (["lines"], lambda a: a["lines"].clear(), "lines"),
        (["lines"], lambda a: a.update(currency="USD"), "currency"),
    ],
)
def test_only_editable_paths_may_differ(bot, reviewer, editable, change, fault):
    keys = invoice(editable)
    request, arguments = bot.ask(**keys), keys["action"]["arguments"]
    change(arguments)
    reply = reviewer.decide(request, "approved", arguments=arguments)
    if fault:
        assert reply.faulty_fields == [f"arguments.{fault}"]
    else:
        assert bot.redeem(request, {"name": "pay", "arguments": arguments})["first"]


def test_an_argument_named_like_a_path_wins(bot, reviewer):
    request = bot.ask(**payment(None, ["a.b"], **{"a.b": 1, "a": {"b": 1}}))
    assert reviewer.decide(request, "approved", arguments={"a": {"b": 2}}).status == 400
    assert reviewer.decide(request, "approved", arguments={"a.b": 2}).ok


@pytest.mark.parametrize(
    "path", ["payee.ibam", "lines.*.qty", "lines.7", "currency.code", "nothing"]
)
def test_a_path_that_names_nothing_is_refused(bot, path):
    assert bot.try_to_ask(**invoice([path])).faulty_fields == ["editable"]
