"""For any schema, proposal and typed text, the page refuses it or everyone sees one value."""

import re
from decimal import Decimal
from typing import Annotated

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from pydantic import Field, create_model

from supervaize.sdk import Money, requires_approval

pytestmark = [pytest.mark.once, pytest.mark.slow]
EXPONENTS = {"EUR": 2, "JPY": 0, "KWD": 3}
PLACES = {
    "value": lambda kind, value: (kind, value),
    "value.amount": lambda kind, value: (
        create_model("Part", amount=(kind, ...)),
        {"amount": value},
    ),
    "value.*": lambda kind, value: (list[kind], [value]),
}
NOISE = st.text("0123456789.,- e", min_size=1, max_size=8)


@st.composite
def amounts(draw):
    """Text in some country's style, with the number that its writer meant."""
    whole, fraction = (
        draw(st.sampled_from([0, 7, 45, 50, 999, 1234, 50_000, 1_234_567])),
        draw(st.sampled_from(["", "", "5", "00", "25", "000", "125"])),
    )
    group, point = draw(st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ",")]))
    text = f"{whole:,}".replace(",", group) + (point + fraction if fraction else "")
    return text, Decimal(f"{whole}.{fraction}")


def test_the_confirmation_the_record_the_trail_and_the_function_agree(
    connected, tenant, bot, review
):
    seen = set()

    @seed(11)
    @settings(
        max_examples=60, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
    @given(
        kind=st.sampled_from([int, Decimal, float]),
        currency=st.sampled_from([None, *EXPONENTS]),
        bounds=st.sampled_from([{}, {"gt": 0}, {"le": 100_000}]),
        place=st.sampled_from(list(PLACES)),
        proposed=st.sampled_from([1, 8990]),
        typed=st.one_of(amounts(), amounts(), st.tuples(NOISE, st.none())),
    )
    def check(kind, currency, bounds, place, proposed, typed):
        (text, meant), scale = typed, EXPONENTS[currency] if currency and kind is int else 0
        money = [Money(currency, minor_units=kind is int)] if currency else []
        annotation, value = PLACES[place](
            Annotated[(kind, Field(**bounds), *money)], kind(proposed)
        )
        received = []

        def pay(value: annotation):
            received.append(value)

        guarded = requires_approval(id="r", editable=[place], timeout=0)(pay)
        with transaction.atomic():
            with pytest.raises(TimeoutError):
                guarded(value)
            page = review("/v1/approvals/r")
            page = page.fill({page.labels[0]: text}).press("Approve")
            if "until you confirm" in page:
                shown = Decimal(
                    re.match(r"-?[\d.]+", re.sub("<[^>]*>", "", page.markup.split("<ins>")[1]))[0]
                )
                page.press("Confirm and approve")
                guarded(value)
                recorded = bot.get("/v1/approvals/r")["action"]["arguments"]["value"]
                audited = tenant.events("request.approved")[0].details["action"]["arguments"][
                    "value"
                ]
                assert {number_in(item) for item in (recorded, audited, *received)} == {
                    shown.scaleb(scale)
                }
                # 50.000 is fifty dinars, and 50,000 is no fraction in a whole number.
                is_settled = text[-4:-3] == (
                    "." if currency == "KWD" else "," if kind is int and not scale else None
                )
                assert meant in (None, shown) or is_settled
                seen.add("confirmed")
            elif "Nothing was decided" in page:
                assert (page[page.labels[0]], bot.status("/v1/approvals/r")) == (text, "pending")
                seen.add("refused")
            else:
                guarded(value)
                assert (
                    number_in(received[0]),
                    meant in (None, Decimal(proposed).scaleb(-scale)),
                ) == (proposed, True)
            transaction.set_rollback(True)

    check()
    assert seen == {"confirmed", "refused"}


def number_in(value):
    if isinstance(value, list | dict):
        return number_in(value[0] if isinstance(value, list) else value["amount"])
    return Decimal(str(getattr(value, "amount", value)))
