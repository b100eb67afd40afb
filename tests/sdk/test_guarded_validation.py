"""A guarded body gets what was approved, whoever validates and whichever SDK asked."""

import re
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from pydantic import (
    AfterValidator,
    Field,
    PositiveInt,
    validate_call,
)

from supervaize.protocol import exact_json
from supervaize.sdk import (
    Conflict,
    EditRefused,
    requires_approval,
)
from supervaize.sdk.wire import plain
from tests.support.guarding import asked, in_cents, taking

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("connected")]
REQUEST = "/v1/approvals/r"


Cents = Annotated[int, AfterValidator(in_cents)]


def validated_default(value: Annotated[Cents, Field(validate_default=True)] = 5):
    return value


def plain_default(value: Cents = 5):
    return value


def in_order(first: int = 1, value: int = 2, /, *rest: int):
    return first, value, *rest


def aliased(
    first: int = 3, *, value: int = Field(alias="V", default_factory=lambda data: len(data))
):
    return first, value


def with_local_type():
    Local = Cents

    @validate_call
    def pay(value: "Local"):
        return value

    return pay


def in_capitals(value: str):
    return value


@pytest.mark.parametrize("edits", [False, True])
@pytest.mark.parametrize(
    ("function", "given", "edit", "takes_it"),
    [
        (validate_call(validated_default), {}, 7, False),
        (validate_call(plain_default), {}, 7, False),
        (validate_call(in_order), {}, 9, True),
        (validate_call(aliased), {"V": 7}, 9, True),
        (validate_call(aliased), {}, 9, True),
        (with_local_type(), {"value": 5}, 7, False),
        (partial(validate_call(taking(Cents))), {"value": 5}, 7, False),
        (validate_call(in_capitals, config={"str_to_upper": True}), {"value": "a"}, "b", False),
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


@pytest.mark.parametrize(
    ("annotation", "given", "shown"),
    [(Annotated[str, AfterValidator(str.upper)], "fr76", "FR76"), (Cents, 5, 500), (Decimal, 1, 1)],
)
def test_a_request_that_the_first_sdk_showed_otherwise_is_redeemed(
    bot, reviewer, annotation, given, shown
):
    bot.ask(approval_request_id="r", action={"name": "echo", "arguments": {"value": shown}})
    assert reviewer.decide(REQUEST, "approved").ok
    guarded = requires_approval(id="r")(taking(annotation))
    with pytest.raises(Conflict):
        guarded(given * 2)
    assert guarded(given) == [shown]


def test_a_null_in_one_row_leaves_the_bound_on_all(reviewer):
    asked(taking(list[PositiveInt]), [None, 2, None])
    assert reviewer.decide(REQUEST, "approved", arguments={"value": [None, 0, None]}).status == 400


def test_a_dry_run_leaves_excluded_arguments_alone(reviewer):
    class Bank:
        @requires_approval(id="r", exclude=["rows"], timeout=0)
        @validate_call
        def pay(self, rows: list[int], made: Annotated[str, Field(default_factory=lambda: "a")]):
            return rows, made

    with pytest.raises(TimeoutError):
        Bank().pay(iter([1, 2]))
    assert reviewer.decide(REQUEST, "approved").ok
    assert Bank().pay(iter([1, 2])) == ([1, 2], "a")
