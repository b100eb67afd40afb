from decimal import Decimal

import pytest
from django.http import QueryDict
from django.utils import timezone

from approvals.forms.answer import AnswerForm, read_answers
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldSpec
from tests.support.clients import APPROVED, form_of

pytestmark = pytest.mark.usefixtures("no_secrets")
REJECTED = {"name": "Rejected", "type": "bool"}
REFUSED = object()


def typed_on_page(spec, *texts):
    data = QueryDict(mutable=True)
    data.setlist("field_0", texts)
    form = AnswerForm([FieldSpec(name="x", **spec)], data)
    return form.answers()["x"] if form.is_valid() else REFUSED


def sent_to_api(spec, value):
    try:
        return read_answers([FieldSpec(name="x", **spec)], {"x": value})["x"]
    except Invalid:
        return REFUSED


@pytest.mark.parametrize(
    ("field_type", "typed", "meant"),
    [
        ("IntegerField", " 42 ", 42),
        ("IntegerField", "1,234", 1234),
        ("IntegerField", "４２", 42),
        ("IntegerField", "1.000", REFUSED),
        ("IntegerField", "4.5", REFUSED),
        ("IntegerField", "1_000", REFUSED),
        ("DecimalField", "1,234.50", "1234.50"),
        ("DecimalField", "1.234,50", "1234.50"),
        ("DecimalField", "1\u202f234,50", "1234.50"),
        ("DecimalField", "12,5", "12.5"),
        ("DecimalField", "0,125", "0.125"),
        ("DecimalField", "\u22125", "-5"),
        ("DecimalField", "1,234", REFUSED),
        ("DecimalField", "1,23,4", REFUSED),
        ("DecimalField", "$5", REFUSED),
        ("DecimalField", "NaN", REFUSED),
        ("DecimalField", "1e999", REFUSED),
        ("FloatField", "0.1000000000000000055", Decimal("0.1000000000000000055")),
        ("DateField", "2027-03-04", "2027-03-04"),
        ("DateField", "25/12/2027", "2027-12-25"),
        ("DateField", "March 4, 2027", "2027-03-04"),
        ("DateField", "03/04/2027", REFUSED),
        ("DateField", "2027-02-30", REFUSED),
        ("TimeField", "9:30 pm", "21:30:00"),
        ("TimeField", "12 am", "00:00:00"),
        ("TimeField", "25:00", REFUSED),
        ("DateTimeField", "2027-03-04T10:30:00+01:00", "2027-03-04T09:30:00Z"),
        ("DateTimeField", "2027-03-04", REFUSED),
        ("EmailField", " ANA@EXAMPLE.COM ", "ANA@example.com"),
        ("EmailField", "ana", REFUSED),
        ("URLField", "HTTPS://EXAMPLE.COM/A", "HTTPS://EXAMPLE.COM/A"),
        ("URLField", "javascript:alert(1)", REFUSED),
        ("CharField", " as typed ", " as typed "),
        ("TextField", "a\x00", REFUSED),
        ("BooleanField", "no", False),
        ("BooleanField", "maybe", REFUSED),
    ],
)
def test_the_page_and_the_api_read_text_alike(field_type, typed, meant):
    spec = {"field_type": field_type}
    assert typed_on_page(spec, typed) == sent_to_api(spec, typed) == meant


@pytest.mark.parametrize(
    ("spec", "good", "bad"),
    [
        ({"type": "int", "min_value": 3}, "3", "2"),
        ({"type": "Decimal", "max_value": "9.99"}, "9.99", "9.991"),
        ({"type": "Decimal", "decimal_places": 2}, "1.5000", "1.5005"),
        ({"type": "date", "min_value": "2027-01-01"}, "2027-01-01", "2026-12-31"),
        ({"min_length": 2, "max_length": 3}, "ab", "abcd"),
        ({"required": True}, "a", " "),
        ({"type": "bool", "required": True}, "false", ""),
        ({"type": "bool", "must_be_true": True}, "true", "false"),
        ({"choices": [["a", "Apple"]]}, "a", "Apple"),
    ],
)
def test_constraints_hold_on_the_page_and_the_api(spec, good, bad):
    assert typed_on_page(spec, good) == sent_to_api(spec, good) != REFUSED
    assert typed_on_page(spec, bad) is sent_to_api(spec, bad) is REFUSED


def test_an_ambiguous_spelling_is_told_what_to_write():
    with pytest.raises(Invalid, match="Write 2027-03-04 or 2027-04-03"):
        read_answers([FieldSpec(name="x", type="date")], {"x": "03/04/2027"})
    with pytest.raises(Invalid, match=r"Write 1234 or 1\.234"):
        read_answers([FieldSpec(name="x", type="Decimal")], {"x": "1,234"})


def test_a_typed_time_is_in_the_viewers_zone_unless_that_is_ambiguous():
    spec = {"type": "datetime"}
    with timezone.override("Europe/Paris"):
        assert typed_on_page(spec, "2027-07-01T12:00") == "2027-07-01T10:00:00Z"
        assert typed_on_page(spec, "2027-10-31T02:30") is REFUSED
    assert sent_to_api(spec, "2027-07-01T12:00") is REFUSED


def test_choices_keep_their_json_type():
    spec = {"choices": [1, "1", True]}
    assert [repr(typed_on_page(spec, token)) for token in "012"] == ["1", "'1'", "True"]
    assert sent_to_api({"choices": [1, 2]}, True) is REFUSED
    assert typed_on_page({"type": "list", "choices": [1, 2, 3]}, "3", "1") == [3, 1]
    assert typed_on_page({"type": "dict"}, '{"a": 1.10}') == {"a": Decimal("1.10")}
    assert typed_on_page({"type": "dict"}, "[1]") is REFUSED


def test_false_zero_and_empty_are_answers(bot, reviewer):
    form = form_of(
        {"name": "ok", "type": "bool", "required": True, "default": True},
        {"name": "n", "type": "int", "required": True, "default": 5},
        {"name": "note", "default": "unsaid"},
        {"name": "tags", "type": "list", "choices": ["a"], "default": ["a"]},
    )
    answer = {"ok": False, "n": 0, "note": "", "tags": []}
    request = bot.ask(form=form)
    assert reviewer.decide(request, fields={**answer, "nn": 1}).faulty_fields == ["nn"]
    assert reviewer.decide(request, "approved", fields=answer).faulty_fields == ["decision"]
    assert reviewer.decide(request, fields=answer)["status"] == "answered"
    assert repr(bot.get(request)["fields"]) == repr(answer)


@pytest.mark.parametrize(
    "fields",
    [
        [{"name": "Amount", "field_type": "Slider"}],
        [{"name": "Amount"}, {"name": "Amount"}],
        [{"name": "Amount", "type": "int", "default": "abc"}],
        [{"name": "Amount", "type": "int", "min_value": 3, "default": 2}],
        [{"name": "Amount", "type": "int", "min_value": 3, "max_value": 2}],
        [{"name": "Amount", "type": "int", "min_value": "low"}],
        [{"name": "Amount", "min_value": 3}],
        [{"name": "Amount", "regex": "a+"}],
        [{"name": "Amount", "field_type": "ChoiceField"}],
    ],
)
def test_a_bad_definition_is_refused_when_asked(tenant, bot, fields):
    refused = bot.try_to_ask(form=form_of(*fields))
    assert (refused.status, "Amount" in refused.message) == (400, True)
    assert not tenant.workspace.jobs.exists()


@pytest.mark.parametrize(
    ("buttons", "decision", "fields", "outcome"),
    [
        ([APPROVED, REJECTED], "approved", None, "approved"),
        ([APPROVED, REJECTED], None, {"Rejected": True}, "rejected"),
        ([APPROVED, REJECTED], None, {"Approved": True, "Rejected": False}, "approved"),
        ([APPROVED, REJECTED], None, {"Approved": True, "Rejected": True}, None),
        ([APPROVED, REJECTED], None, {"Approved": False, "Rejected": False}, None),
        ([APPROVED, REJECTED], None, {"Approved": False}, None),
        ([APPROVED], None, {"Approved": False}, "rejected"),
        ([REJECTED], None, {"Rejected": False}, "approved"),
        ([APPROVED], "approved", {"Approved": False}, None),
        ([APPROVED], "request_changes", None, None),
        ([APPROVED], None, None, None),
    ],
)
def test_approved_and_rejected_fields(bot, reviewer, buttons, decision, fields, outcome):
    reply = reviewer.decide(bot.ask(form=form_of(*buttons)), decision, fields=fields, feedback="x")
    if outcome is None:
        assert reply.faulty_fields == ["decision"]
    else:
        assert reply["status"] == outcome
        assert reply["fields"] == {
            item["name"]: item["name"].lower() == outcome for item in buttons
        }


def test_rejecting_needs_no_fields(bot, reviewer):
    request = bot.ask(
        form=form_of(APPROVED, {"name": "Sure", "type": "bool", "must_be_true": True})
    )
    assert reviewer.decide(request, "approved").faulty_fields == ["Sure"]
    assert reviewer.decide(request, "rejected")["fields"] == {"Approved": False}
