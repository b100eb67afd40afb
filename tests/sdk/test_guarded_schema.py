"""The schema that the guard makes from a signature, and what runs after an edit."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Literal, Unpack

import annotated_types
import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PositiveInt,
    StringConstraints,
    condecimal,
    field_validator,
    model_validator,
    validate_call,
)
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypeAliasType, TypedDict

from supervaize.sdk import (
    Account,
    Case,
    EditRefused,
    Invalid,
    Job,
    Money,
    requires_approval,
)
from supervaize.sdk.client.wire import plain
from tests.support.guarding import asked, in_cents, taking

if TYPE_CHECKING:
    from sqlite3 import Connection as OnlyForCheckers

pytestmark = [pytest.mark.once, pytest.mark.usefixtures("connected")]
REQUEST = "/v1/approvals/r"


def is_even(number):
    if number % 2:
        raise ValueError("Give an even number.")
    return number


class Line(BaseModel):
    quantity: int = Field(1, gt=0, title="How many", description="Whole boxes")


class Branch(BaseModel):
    size: PositiveInt
    branches: "list[Branch]" = []


@dataclass
class Plain:
    size: Annotated[int, Field(le=9)]


class Typed(TypedDict):
    size: PositiveInt


class Card(BaseModel):
    kind: Literal["card"] = "card"
    size: int = Field(le=9)


class Bank(BaseModel):
    kind: Literal["bank"] = "bank"
    size: int


class Route(Enum):
    CARD = "card"


@pytest.mark.parametrize(
    ("annotation", "given", "good", "bad"),
    [
        (Annotated[Decimal, Field(gt=0)], Decimal(5), "0.01", "0"),
        (Annotated[Decimal | None, Field(gt=Decimal("0.1"))], None, "0.2", "0.1"),
        (condecimal(max_digits=4, decimal_places=2), Decimal(5), "99.99", "100"),
        (condecimal(decimal_places=2), Decimal(5), "1.25", "1.255"),
        (PositiveInt, 5, 1, 0),
        (Annotated[int, annotated_types.Interval(ge=2, lt=9)], 5, 8, 9),
        (Annotated[int, AfterValidator(is_even), Field(gt=0)], 2, 4, -2),
        (Annotated[int | float, Field(gt=0)], 1, 2, 0),
        (Annotated[float, Field(multiple_of=0.5)], 1.0, 1.5, 1.25),
        (Annotated[str, StringConstraints(pattern="^DE", max_length=4)], "DE1", "DE22", "FR1"),
        (Annotated[date, Field(ge=date(2027, 1, 1))], date(2027, 2, 1), "2027-01-01", "2026-12-31"),
        (TypeAliasType("Count", PositiveInt), 5, 1, 0),
        ("PositiveInt", 5, 1, 0),
        ("Annotated[OnlyForCheckers, Field(gt=0)]", 5, 1, 0),
        (list[Line], [Line()], [{"quantity": 2}], [{"quantity": 0}]),
        (Annotated[list[int], Field(max_length=1)], [1], [2], [1, 2]),
        (dict[str, PositiveInt], {"a": 1}, {"a": 2}, {"a": 0}),
        (Plain, Plain(1), {"size": 9}, {"size": 10}),
        (Typed, {"size": 1}, {"size": 9}, {"size": 0}),
        (
            Branch,
            Branch(size=1),
            {"size": 2, "branches": []},
            {"size": 1, "branches": [{"size": 0}]},
        ),
        (
            Annotated[Card | Bank, Field(discriminator="kind")],
            Card(size=1),
            {"kind": "card", "size": 9},
            {"kind": "card", "size": 10},
        ),
    ],
)
def test_a_bound_is_enforced_while_the_reviewer_is_there(reviewer, annotation, given, good, bad):
    call = asked(taking(annotation, globals()), given)
    assert reviewer.decide(REQUEST, "approved", arguments={"value": bad}).status == 400
    assert reviewer.decide(REQUEST, "approved", arguments={"value": good}).ok
    assert call() != [given]


def test_titles_help_defaults_and_money_reach_the_page(bot, reviewer, review):
    def pay(
        amount: Annotated[
            int, Money(currency_from="currency", minor_units=True), Field(title="Sum")
        ],
        line: Line,
        to: Route,
        fee: Decimal = Field(Decimal(2), gt=0, title="Fee", description="Ours"),  # noqa: B008
        currency: Annotated[str, Field(default="eur")] = "eur",
        *sizes: PositiveInt,
        **more: Unpack[Typed],
    ):
        return amount, fee

    call = asked(pay, 8990, Line(), Route.CARD, size=1, editable=["amount", "fee", "line", "size"])
    page = review(REQUEST)
    for shown in (
        "Sum (amount) 89.90 EUR (8990)",
        "line How many (quantity) Whole boxes",
        "to card",
        "Fee Ours 2",
    ):
        assert shown in page
    assert bot.get(REQUEST)["arguments_schema"]["properties"]["fee"]["default"] == "2"
    assert (
        page.fill({"Fee": "0", "size": "0"}).press("Approve").words.count("Enter more than 0.") == 2
    )
    page.approve({"Sum": "45.00", "Fee": "2", "size": "1"})
    assert call() == (4500, Decimal(2))


class Doubled(BaseModel):
    amount: int

    @model_validator(mode="after")
    def double(self):
        self.amount *= 2
        return self


class Converted(BaseModel):
    amount: Annotated[int, AfterValidator(in_cents)]


CONVERTING = [
    (Annotated[int, AfterValidator(in_cents)], 5, 4500),
    (Annotated[int, AfterValidator(in_cents)] | None, 5, 4500),
    (list[Annotated[int, AfterValidator(in_cents)]], [5], [4500]),
    (Annotated[Decimal, BeforeValidator(lambda text: text.replace(",", "."))], "1,5", "2.5"),
    (Converted, {"amount": 5}, {"amount": 4500}),
    (list[Doubled], [{"amount": 5}], [{"amount": 4500}]),
]


@pytest.mark.parametrize("order", ["framework first", "called directly"])
@pytest.mark.parametrize(("annotation", "given", "edit"), CONVERTING)
@pytest.mark.parametrize("edits", [False, True])
def test_a_converting_validator_changes_nothing_that_was_shown(
    bot, reviewer, order, annotation, given, edit, edits
):
    if order == "called directly" and "amount" in str(given):
        given = validate_call(taking(annotation))(given)[0]
    body, guard = taking(annotation), requires_approval(id="r", editable=["value"], timeout=0)
    unguarded, guarded = {
        "framework first": lambda: (validate_call(body), validate_call(guard(body))),
        "called directly": lambda: (body, guard(body)),
    }[order]()
    with pytest.raises(TimeoutError):
        guarded(given)
    expected = plain(unguarded(given)[0])
    assert bot.get(REQUEST)["action"]["arguments"]["value"] == expected
    if edits and "amount" in str(edit):
        # Such a model would convert an edit again, so none is offered.
        assert reviewer.decide(REQUEST, "approved", arguments={"value": edit}).status == 400
        return
    assert reviewer.decide(REQUEST, "approved", arguments={"value": edit} if edits else None).ok
    try:
        assert plain(guarded(given)[0]) == (edit if edits else expected)
    except EditRefused:
        assert (edits, bot.get(REQUEST)["redemption"]) == (True, "available")


class Even(BaseModel):
    size: int

    @field_validator("size")
    @classmethod
    def must_be_even(cls, size):
        return is_even(size)


@pytest.mark.parametrize(
    ("annotation", "given", "edit", "named"),
    [
        (Annotated[int, AfterValidator(is_even)], 2, 3, "is_even: Give an even number"),
        (Even, Even(size=2), {"size": 3}, "size: must_be_even: Give an even number"),
        (Annotated[int, AfterValidator(in_cents)], 2, 3, "The validator in_cents would turn it"),
        (
            Annotated[str, AfterValidator(str.lower)],
            "a",
            "Ada",
            "The validator lower would turn it",
        ),
    ],
)
def test_a_rule_that_no_schema_states_is_named_to_the_agent_and_on_the_page(
    tenant, bot, reviewer, review, annotation, given, edit, named
):
    call = asked(taking(annotation), given)
    assert reviewer.decide(REQUEST, "approved", arguments={"value": edit}).ok
    for _ in range(2):
        with pytest.raises(EditRefused, match=named):
            call()
    page = review(REQUEST)
    assert ("The edit could not be used" in page, named in page) == (True, True)
    assert (bot.get(REQUEST)["redemption"], len(tenant.events("request.edit_refused"))) == (
        "available",
        1,
    )
    assert reviewer.post(f"{REQUEST}/refuse-edit", {"revision": 2, "reason": "No"}).status == 403


def test_a_call_that_only_its_annotations_would_refuse_still_runs(reviewer):
    def pay(note: str, lines: list[Line], session: "OnlyForCheckers", amount: PositiveInt):
        return note, lines, session, amount

    call = asked(pay, None, [{"quantity": "many"}], "s", 5, editable=["amount"])
    assert reviewer.decide(REQUEST, "approved", arguments={"amount": 0}).status == 400
    assert reviewer.decide(REQUEST, "approved").ok
    assert call() == (None, [{"quantity": "many"}], "s", 5)


def test_paths_are_uploaded_once_wherever_a_request_is_made(tenant, tmp_path, reviewer):
    path = tmp_path / "invoice.pdf"
    path.write_bytes(b"%PDF-1.4")
    file = Account().upload_sync(path)
    for attachment in (path, str(path), file, file.file_id):
        assert Account().request_approval_sync("same", attachments=[attachment]).attachments == [
            file
        ]
    case = Case.start_sync(Job.start_sync("INV/1").job_id, case_id="INV/1")
    step = case.update_sync({"payload": {"supervaizer_form": {"attachments": [path]}}})
    assert Account().get_approval_status_sync(step.approval_request_id).attachments == [file]
    with pytest.raises(Invalid, match="list of paths"):
        Account().request_approval_sync(attachments=str(path))

    guarded = requires_approval(id="r", attachments=[path], timeout=0)(taking(int))
    with pytest.raises(TimeoutError):
        guarded(1)
    path.unlink()
    assert reviewer.decide(REQUEST, "approved")["attachments"] == [dict(file)]
    assert (guarded(1), tenant.workspace.files.count()) == ([1], 1)


def test_a_type_that_is_kept_from_the_model_is_still_described(bot):
    asked(taking(SkipJsonSchema[Annotated[int, Money("EUR", minor_units=True)]]), 8990)
    described = bot.get(REQUEST)["arguments_schema"]["properties"]["value"]
    assert (described["type"], described["x-money"]["currency"]) == ("integer", "EUR")
