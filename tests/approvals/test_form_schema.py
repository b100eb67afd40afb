"""A form given as the flat JSON Schema of an MCP elicitation."""

import pytest

from tests.support.clients import form_of

ROUTES = [
    {"const": "card", "title": "Back to the card"},
    {"const": "credit", "title": "Store credit"},
]
SCHEMA = {
    "type": "object",
    "properties": {
        "route": {"type": "string", "title": "Route", "oneOf": ROUTES},
        "size": {
            "type": "string",
            "enum": ["s", "l"],
            "enumNames": ["Small", "Large"],
            "default": "l",
        },
        "also": {"type": "array", "items": {"anyOf": ROUTES}, "maxItems": 1},
        "count": {
            "type": "integer",
            "minimum": 1,
            "maximum": 9,
            "default": 2,
            "description": "Boxes",
        },
        "fee": {"type": "string", "format": "decimal", "exclusiveMinimum": 0},
        "tip": {"type": "integer", "x-money": {"currency": "EUR", "minor_units": True}},
        "mail": {"type": "string", "format": "email"},
        "site": {"type": "string", "format": "uri"},
        "on": {"type": "string", "format": "date"},
        "code": {"type": "string", "minLength": 2, "pattern": "^[A-Z]+$"},
        "urgent": {"type": "boolean", "default": True},
    },
    "required": ["route"],
}
DEFAULTS = {"size": "l", "count": 2, "urgent": True}


def test_the_page_shows_titles_and_defaults_and_leaves_blanks_out(bot, review):
    asked = bot.try_to_ask(form_schema=SCHEMA)
    assert (asked["kind"], asked["form_schema"]) == ("clarification", SCHEMA)
    request = f"/v1/approvals/{asked['approval_request_id']}"
    page = review(request)
    assert ("Back to the card" in page, "Large" in page, "Boxes" in page) == (True, True, True)
    page = page.fill({"field_0": "credit", "field_2": ["card", "credit"], "tip": "1,50"}).press(
        "Answer"
    )
    assert "at most 1" in page
    page.fill({"field_2": ["card"]}).press("Answer")
    assert bot.get(request)["fields"] == {
        "route": "credit",
        "also": ["card"],
        "tip": 150,
        **DEFAULTS,
    }
    assert "Route Store credit (credit)" in review(request)


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("route", "cash"),
        ("count", 10),
        ("fee", "0"),
        ("mail", "a"),
        ("site", "a b"),
        ("on", "2027-02-31"),
        ("code", "ab"),
        ("code", "A"),
        ("other", 1),
    ],
)
def test_an_answer_is_held_to_it(bot, reviewer, name, bad):
    request = bot.ask(form_schema=SCHEMA)
    assert reviewer.decide(request, fields={"route": "card", name: bad}).faulty_fields == [name]
    assert reviewer.decide(request, fields={"route": "card"})["fields"] == {
        "route": "card",
        **DEFAULTS,
    }


@pytest.mark.parametrize(
    "keys",
    [
        {"form_schema": SCHEMA, "options": ["a"]},
        {"form_schema": SCHEMA, "form": form_of()},
        {"form_schema": {"type": "string"}},
        {"form_schema": {"properties": {"a": {"type": "object"}}}},
        {"form_schema": {"properties": {"a": {"type": "integer", "minimum": 3, "default": 1}}}},
        {"form_schema": {"required": ["a"]}},
        {"form_schema": SCHEMA, "default_fields": {"route": "card", "count": 99}},
    ],
)
def test_what_no_form_could_ask_is_refused(bot, keys):
    assert bot.try_to_ask(**keys).status == 400


def test_it_goes_beside_a_steps_question(bot):
    form = {"question": "How?", "form_schema": SCHEMA}
    step = bot.post(f"{bot.new_case()}/steps", {"payload": {"supervaizer_form": form}})
    asked = bot.get(f"/v1/approvals/{step['approval_request_id']}")
    assert (asked["title"], asked["form_schema"]) == ("How?", SCHEMA)
