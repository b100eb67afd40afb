"""What a guarded function receives is what its reviewer saw."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, computed_field, field_validator

from supervaize.sdk import Invalid, requires_approval
from supervaize.sdk.testing import Sandbox, approve

pytestmark = [pytest.mark.once, pytest.mark.xdist_group("sandbox")]


class Money(BaseModel):
    amount: Decimal


class Yen(Money):
    currency: str = "JPY"


class Cents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def in_cents(cls, amount):
        return amount * 100


class Aliased(BaseModel):
    amount: Decimal = Field(Decimal(0), serialization_alias="amountDue")


class Strict(BaseModel, strict=True):
    amount: Decimal
    due: date = Field(date(2027, 1, 1), validation_alias="dueOn")


class Order(BaseModel):
    lines: list[Aliased] = Field(alias="Lines")


@dataclass
class LessFee:
    amount: Decimal

    def __post_init__(self):
        self.amount -= 2


class Signed(Money):
    token: SecretStr = SecretStr("real")


class Rehearsed(Money):
    dry_run: bool = Field(False, exclude=True)


class Doubled(Money):
    @computed_field
    def twice(self) -> Decimal:
        return 2 * self.amount


class Point(Enum):
    ORIGIN = (0, 0)


class Route(Enum):
    CARD = "card"
    CREDIT = "credit"


def guarded(annotation, **keys):
    def echo(value):
        return [value]

    echo.__annotations__["value"] = annotation
    return requires_approval(id="r", editable=["value"], **keys)(echo)


@pytest.mark.parametrize(
    ("annotation", "given"),
    [
        (dict[str, Any], {"amount": Decimal("1.10")}),
        (list, [date(2027, 1, 1)]),
        (Any, Decimal(10)),
        (float | Decimal, Decimal("0.10")),
        (Money, Yen(amount=1)),
        (Cents, Cents(amount=5)),
        (Aliased, Aliased(amount=89)),
        (LessFee, LessFee(Decimal(100))),
        (SecretStr, SecretStr("real")),
        (datetime, datetime(2027, 1, 1)),  # noqa: DTZ001 - a naive one must pass too
        (date | None, None),
        (date | datetime, datetime(2027, 1, 1, 9, tzinfo=UTC)),
        (time, time(9, tzinfo=UTC)),
        (Point, Point.ORIGIN),
    ],
)
def test_an_unedited_argument_is_the_very_object(annotation, given):
    with Sandbox(answers=[approve()]):
        assert guarded(annotation)(given)[0] is given


@pytest.mark.parametrize(
    ("annotation", "given", "edit", "received"),
    [
        (Decimal | None, 100, "60.50", Decimal("60.50")),
        (Any, Decimal(10), "6", Decimal(6)),
        (
            dict,
            {"a": Decimal(1), 2: Decimal(2)},
            {"a": "5", "2": "2"},
            {"a": Decimal(5), 2: Decimal(2)},
        ),
        (Money, Yen(amount=1), {"amount": "2", "currency": "JPY"}, Yen(amount=2)),
        (date, date(2027, 1, 1), "25 January 2027", date(2027, 1, 25)),
        (date | None, None, "25/01/2027", date(2027, 1, 25)),
        (
            datetime,
            datetime(2027, 1, 1, tzinfo=UTC),
            "2027-01-02 03:00+01:00",
            datetime(2027, 1, 2, 2, tzinfo=UTC),
        ),
        (Route, Route.CARD, "credit", Route.CREDIT),
        (Literal["a"] | str, "a", "other", "other"),
        (Annotated[int, Field(le=9)], 1, 9, 9),
        (set[int], {1}, [3, 2], {2, 3}),
        (Annotated[Decimal | None, Field(strict=True)], None, "6.5", Decimal("6.5")),
        (Aliased, Aliased(amount=89), {"amountDue": "60"}, Aliased(amount=60)),
        (list[Aliased], [], [{"amountDue": "6"}], [Aliased(amount=6)]),
        (Aliased | None, None, {"amountDue": "6"}, Aliased(amount=6)),
        (dict[str, Aliased], {}, {"a": {"amountDue": "6"}}, {"a": Aliased(amount=6)}),
        (
            Strict,
            Strict(amount=Decimal(5)),
            {"amount": "4.50", "due": "2027-02-02"},
            Strict(amount=Decimal("4.50"), dueOn=date(2027, 2, 2)),
        ),
        (
            Order,
            Order(Lines=[Aliased(amount=1)]),
            {"Lines": [{"amountDue": "2"}, {"amountDue": "3"}]},
            Order(Lines=[Aliased(amount=2), Aliased(amount=3)]),
        ),
    ],
)
def test_an_edit_arrives_in_the_arguments_type(annotation, given, edit, received):
    with Sandbox(answers=[approve(arguments={"value": edit})]):
        (value,) = guarded(annotation)(given)
    assert (value, type(value)) == (received, type(received))


@pytest.mark.parametrize(
    ("annotation", "given", "edit"),
    [
        (date, date(2027, 1, 1), "soon"),
        (Route, Route.CARD, "Store credit"),
        (Route | None, None, "nonsense"),
        (Literal["a", "b"] | None, "a", "c"),
        (Annotated[Decimal, Field(ge=0)], Decimal(1), "-5"),
        (Annotated[Decimal, Field(le=100)] | None, Decimal(1), "500"),
        (Cents, Cents(amount=5), {"amount": 400}),
        (Doubled, Doubled(amount=5), {"amount": "4", "twice": "10"}),
        (Signed, Signed(amount=5), {"amount": "4", "token": "**********"}),
        (Rehearsed, Rehearsed(amount=5, dry_run=True), {"amount": "4"}),
        (list[Rehearsed], [Rehearsed(amount=5, dry_run=True)], [{"amount": "4"}]),
    ],
)
def test_an_edit_that_cannot_run_is_refused_before_it_is_approved(annotation, given, edit):
    with Sandbox() as box:
        with pytest.raises(TimeoutError):
            guarded(annotation, timeout=0)(given)
        with pytest.raises(Invalid):
            box.member().decide_sync("r", "approved", arguments={"value": edit})
        assert box.account.get_approval_status_sync("r").status == "pending"


def test_an_edit_that_its_type_would_change_spends_nothing():
    given, edit = Yen(amount=500, currency="USD"), {"amount": "400"}
    with Sandbox(answers=[approve(arguments={"value": edit})]) as box:
        with pytest.raises(Invalid, match="another value"):
            guarded(type(given))(given)
        assert box.account.get_approval_status_sync("r").redemption == "available"


def test_an_edited_moment_keeps_its_zone():
    given = datetime(2027, 1, 1, tzinfo=timezone(timedelta(hours=9)))
    with Sandbox(answers=[approve(arguments={"value": "2027-01-02T00:30+09:00"})]):
        assert guarded(datetime)(given)[0].isoformat() == "2027-01-02T00:30:00+09:00"


@pytest.mark.parametrize(
    ("annotation", "given", "cause"),
    [(Annotated[Decimal, Field(ge=0)], Decimal(-5), "greater than"), (Any, iter([1]), "only once")],
)
def test_a_call_that_cannot_run_as_shown_asks_nobody(annotation, given, cause):
    with Sandbox() as box:
        with pytest.raises(Invalid, match=cause):
            guarded(annotation)(given)
        assert box.account.list_approvals_sync() == []
