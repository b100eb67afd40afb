"""An edit changes exactly what was typed, and nothing that was left alone."""

import re
from decimal import Decimal

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from supervaize.protocol import exact_json
from tests.support.clients import form_of, payment

MOMENT, EMAIL = {"type": "string", "format": "date-time"}, {"type": "string", "format": "email"}


def as_a_browser_sends(text):
    return re.sub(r"\r\n?|\n", "\r\n", text)


def approved(bot, request):
    assert bot.status(request) == "approved"
    return exact_json.dumps(bot.get(request)["action"]["arguments"])


@pytest.mark.parametrize(
    ("schema", "proposed", "typed", "expected"),
    [
        (None, "1.10", "1.1", "1.1"),
        (None, "1.10", "01.5", "01.5"),
        (None, "12", "+1.5", "+1.5"),
        (None, "3.1", "3.10", "3.10"),
        (None, "ada", "ada ", "ada "),
        (None, "caf\u00e9", "cafe\u0301", "cafe\u0301"),
        (None, "a\r\nb\nc\r\n", "a\r\nb\r\nC\r\nd\r\n", "a\r\nb\nC\r\nd\r\n"),
        (None, "a\rb\nc", "a\r\n\r\nc", "a\r\rc"),
        (EMAIL, "Ada@Example.COM", "Ida@Example.COM", "Ida@Example.COM"),
        (EMAIL, "ada@example.com", "ada@Example.com", "ada@Example.com"),
        (MOMENT, "2027-03-04T10:30:00+05:30", "2027-03-04 06:00", "2027-03-04T11:30:00+05:30"),
        (
            MOMENT,
            "2027-03-04T10:30:00+05:30",
            "2027-03-04 06:00+01:00",
            "2027-03-04T06:00:00+01:00",
        ),
        (MOMENT, "2027-03-04T10:30:00+00:00", "2027-03-04 11:00", "2027-03-04T11:00:00+00:00"),
        (MOMENT, "2027-03-04T10:30:00Z", "2027-03-04 11:00", "2027-03-04T11:00:00Z"),
        ({"type": "number"}, 45, "50", 50),
        ({"type": "number", "x-money": {"currency": "EUR"}}, 45, "50.00", 50),
        ({"type": "number"}, 45, "50.5", Decimal("50.5")),
    ],
)
def test_what_was_typed_is_what_is_approved(bot, review, schema, proposed, typed, expected):
    request = bot.ask(**payment(schema and {"it": schema}, it=proposed))
    page = review(request).fill({"it": typed}).press("Approve")
    page.press("Confirm and approve")
    assert approved(bot, request) == exact_json.dumps({"it": expected})


def test_a_forms_field_of_the_same_name_keeps_the_offset_too(bot, reviewer):
    form, moved = form_of({"name": "at", "type": "datetime"}), "2027-03-04T12:00:00+02:00"
    request = bot.ask(**payment(at="2027-03-04T10:30:00+02:00"), form=form, kind="approval")
    assert reviewer.decide(request, "approved", arguments={"at": moved}).ok
    assert approved(bot, request) == exact_json.dumps({"at": moved})


def test_a_field_of_a_form_schema_may_share_an_arguments_name(bot, review):
    request = bot.ask(**payment(note="a"), form_schema={"properties": {"note": {"type": "string"}}})
    review(request).approve({"note": "b"})
    assert approved(bot, request) == '{"note":"b"}'


def test_a_row_that_moves_up_keeps_its_own_numbers(bot, review):
    request = bot.ask(**payment(rows=[Decimal("5.0"), 5]))
    review(request).approve({"Remove rows, row 1": "0"})
    assert approved(bot, request) == '{"rows":[5]}'


def test_editing_json_respells_no_other_number(bot, review):
    rows = [Decimal("1E+3"), *[0] * 10_000]
    request = bot.ask(**payment(rows=rows))
    page = review(request)
    page.approve({"rows": page["rows"].replace("0\n]", "7\n]")})
    assert approved(bot, request) == exact_json.dumps({"rows": [*rows[:-1], 7]})


LINE = st.text(" \ta<&é\u200b\u2028", max_size=6)
TEXTS = st.lists(st.tuples(LINE, st.sampled_from(["\n", "\r\n"])), min_size=2, max_size=40)
OTHERS = st.sampled_from(
    ["007", "1.10", " a ", "\nb\r", "", None, True, 5, Decimal("1.50"), Decimal("1E+3"), [], {}]
)


@pytest.mark.once
def test_one_line_of_a_long_text_changes_and_no_other_byte(bot, review):
    @seed(28)
    @settings(
        max_examples=20, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(
        lines=TEXTS,
        copies=st.sampled_from([1, 60]),
        place=st.integers(0, 10**6),
        others=st.lists(OTHERS, max_size=4),
        is_nested=st.booleans(),
    )
    def check(lines, copies, place, others, is_nested):
        lines = lines * copies
        place %= len(lines)

        def arguments(lines):
            text = "".join(line + ending for line, ending in lines)
            own = {"text": text, **{f"other{n}": value for n, value in enumerate(others)}}
            return {"file": own} if is_nested else own

        edited = [*lines[:place], ("new", lines[place][1]), *lines[place + 1 :]]
        with transaction.atomic():
            request = bot.ask(**payment(**arguments(lines)))
            page = review(request)
            page.fill(
                {
                    label: as_a_browser_sends(page[label])
                    for label in page.labels
                    if label not in ("Yes", "No")
                }
            )
            typed = "".join(f"{line}\r\n" for line, _ending in edited)
            page.approve({"file, text" if is_nested else "text": typed})
            assert approved(bot, request) == exact_json.dumps(arguments(edited))
            transaction.set_rollback(True)

    check()
