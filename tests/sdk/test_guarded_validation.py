"""A guarded body gets what was approved and runs to its end, or nothing is redeemed."""

import asyncio
import functools
import re
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, PositiveInt, validate_call

from supervaize.protocol import exact_json
from supervaize.sdk import EditRefused, Money, OutcomeUnknown, requires_approval
from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.wire import plain
from tests.support.guarding import asked, in_cents, taking

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("connected")]
REQUEST = "/v1/approvals/r"


def in_order(first: int = 1, value: int = 2, /, *rest: int):
    return first, value, *rest


@pytest.mark.parametrize("edits", [False, True])
@pytest.mark.parametrize(
    ("function", "given", "edit", "takes_it"),
    [
        (in_order, {}, 9, True),
        (
            taking(Annotated[Path, AfterValidator(lambda p: Path(str(p).lower()))]),
            {"value": Path("/a")},
            "/B",
            False,
        ),
        (taking(Annotated[str, Field(pattern=r"^\w+$")]), {"value": "a"}, "zoé", True),
        (taking(Annotated[str, Field(pattern=r"^[\p{L} ]{1,70}$")]), {"value": "a"}, "é", True),
        (taking(Annotated[str, Field(pattern=re.compile(r"^[ab]\Z"))]), {"value": "a"}, "b", True),
        (
            taking(Annotated[int, Field(json_schema_extra={"required": True})]),
            {"value": 1},
            2,
            True,
        ),
        (taking(float), {"value": 1e-120}, 2, True),
        (taking(Literal["all"] | int), {"value": "5x"}, "all", True),
        (taking(Annotated[int, Field(le=100), AfterValidator(in_cents)]), {"value": 500}, 7, False),
    ],
)
def test_the_body_gets_what_was_approved_or_nothing_runs(
    bot, reviewer, function, given, edit, takes_it, edits
):
    def call():
        return requires_approval(id="r", name="pay", editable=["value"], timeout=0)(function)(
            **given
        )

    with pytest.raises(TimeoutError):
        call()
    approved = reviewer.decide(REQUEST, "approved", arguments={"value": edit} if edits else None)
    values = [value for value in approved["action"]["arguments"].values() if value != []]
    if edits and not takes_it:
        with pytest.raises(EditRefused):
            call()
        assert bot.get(REQUEST)["redemption"] == "available"
        return
    received = call()
    assert exact_json.same(
        plain(received if isinstance(received, list | tuple) else [received]), values
    )
    assert edits or received == function(**given)


def test_a_null_in_one_row_leaves_the_bound_on_all(reviewer):
    asked(taking(list[PositiveInt]), [None, 2, None])
    assert reviewer.decide(REQUEST, "approved", arguments={"value": [None, 0, None]}).status == 400


class Line(BaseModel, extra="forbid"):
    quantity: PositiveInt


def test_a_null_for_one_argument_leaves_another_of_its_type_required(reviewer):
    def pay(first: Line, second: Line = None):
        return first, second

    asked(pay, Line(quantity=1), editable=["first", "second"])
    assert reviewer.decide(REQUEST, "approved", arguments={"first": None}).status == 400


def test_a_call_that_breaks_many_annotations_is_posted_once(bot, reviewer, monkeypatch):
    def pay(
        note: str,
        when: datetime,
        lines: list[Line | None],
        name: Annotated[str, Field(pattern=r"^[\p{L} ]{1,900}$")],
        amount: PositiveInt,
    ):
        return note, when, lines, name, amount

    posted, call = [], Connection.call

    def recording(connection, method, path, *body, **options):
        posted.extend([path] if method == "POST" else [])
        return call(connection, method, path, *body, **options)

    monkeypatch.setattr(Connection, "call", recording)
    lines = [{"quantity": "many"}, {"other": 1}, None] * 30
    given = (None, datetime(2027, 1, 1), lines, "Zoé", 5)  # noqa: DTZ001 - a naive one is a misfit
    again = asked(pay, *given, editable=["amount"])
    assert posted == ["/v1/approvals"]
    assert reviewer.decide(REQUEST, "approved", arguments={"amount": 0}).status == 400
    assert reviewer.decide(REQUEST, "approved").ok
    assert again() == given


def test_a_schema_that_an_agent_wrote_is_not_fitted(bot):
    body = {
        "action": {"name": "pay", "arguments": {"amount": 0}},
        "arguments_schema": {"properties": {"amount": {"minimum": 1, "title": "Sum"}}},
    }
    assert bot.post("/v1/approvals", body).status == 400
    fitted = bot.post("/v1/approvals", {**body, "fit_schema": True})
    assert fitted["arguments_schema"] == {"properties": {"amount": {"title": "Sum"}}}


def test_a_misfit_stays_marked_as_money(bot):
    cents = Annotated[int, Money("EUR", minor_units=True), Field(title="Sum")]
    asked(taking(cents | None), 19.99 * 100)
    described = bot.get(REQUEST)["arguments_schema"]["properties"]["value"]
    assert (described["title"], described["x-money"]["minor_units"]) == ("Sum", True)


def test_a_rule_on_the_arguments_together_is_dropped(bot):
    action = {"name": "pay", "arguments": {"a": 1}}
    schema = {"dependentRequired": {"a": ["b"]}, "required": ["a"]}
    fitted = bot.try_to_ask(action=action, arguments_schema=schema, fit_schema=True)
    assert fitted["arguments_schema"] == {"required": ["a"]}


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


async def transfer():
    await asyncio.sleep(0)


def rows():
    yield 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (validate_call(in_order), "above the guard"),
        (logged(validate_call(in_order)), "above the guard"),
        (functools.partial(validate_call(in_order)), "above the guard"),
        (logged(transfer), "hides an async function"),
        (functools.partial(logged(transfer)), "hides an async function"),
        (rows, "generator"),
        (type("Rows", (), {"__call__": rows})(), "generator"),
        (logged(rows), "generator"),
        (contextmanager(rows), "generator"),
    ],
)
def test_what_cannot_run_as_approved_is_refused_when_it_is_decorated(function, cause):
    with pytest.raises(TypeError, match=cause):
        requires_approval(id="r")(function)


def test_a_coroutine_that_a_sync_function_returns_is_never_half_run(tenant):
    steps = []

    async def move():
        steps.append("debit")
        await asyncio.sleep(0)
        steps.append("credit")

    tenant.policy("All", effect="approve")
    guarded = requires_approval(id="r")(lambda: move())
    with pytest.raises(TypeError, match="not run"):
        guarded()
    with pytest.raises(OutcomeUnknown):
        guarded()
    assert steps == []
