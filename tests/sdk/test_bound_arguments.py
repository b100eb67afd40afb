"""All that a guarded function gets is shown, and is still so when it begins."""

from dataclasses import dataclass

import httpx
import pytest
from pydantic import BaseModel

from supervaize.sdk import ApprovalPending, Conflict, requires_approval


class Payee(BaseModel):
    name: str


class BankPayee(Payee):
    iban: str


@dataclass
class PlainPayee:
    name: str


@dataclass
class PlainBankPayee(PlainPayee):
    iban: str


class Payment(BaseModel):
    payee: Payee | None = None
    others: list[PlainPayee] = []


def test_a_change_during_the_redemption_does_not_run(connected, reviewer, monkeypatch):
    order, send = {"amount": 5}, httpx.Client.send

    @requires_approval(id="pay", timeout=30)
    def pay(order: dict[str, int]):
        return order["amount"]

    def sending(client, request, **how):
        if request.method == "GET":
            assert reviewer.decide("/v1/approvals/pay", "approved").ok
        if request.url.path.endswith("/redeem"):
            order["amount"] = 5000
        return send(client, request, **how)

    monkeypatch.setattr(httpx.Client, "send", sending)
    assert (pay(order), order) == (5, {"amount": 5000})


@pytest.mark.parametrize(
    "paying",
    [
        lambda iban: Payment(payee=BankPayee(name="Ada", iban=iban)),
        lambda iban: Payment(others=[PlainBankPayee("Ada", iban)]),
    ],
)
def test_the_fields_of_a_subclass_are_shown_and_bound(connected, reviewer, paying):
    @requires_approval(id="pay", timeout=0)
    def pay(payment: Payment):
        return (payment.payee or payment.others[0]).iban

    to_ada, to_another = paying("DE1"), paying("XX9")
    with pytest.raises(ApprovalPending):
        pay(to_ada)
    approved = reviewer.decide("/v1/approvals/pay", "approved")["action"]["arguments"]
    shown = approved["payment"]["payee"] or approved["payment"]["others"][0]
    assert shown == {"name": "Ada", "iban": "DE1"}
    with pytest.raises(Conflict):
        pay(to_another)
    assert pay(to_ada) == "DE1"


def test_only_a_first_parameter_is_taken_for_the_class(connected, bot):
    with pytest.raises(ApprovalPending):
        requires_approval(id="book", name="book", timeout=0)(lambda flight, cls: cls)(
            "AF1", "first"
        )
    assert bot.get("/v1/approvals/book")["action"]["arguments"] == {"flight": "AF1", "cls": "first"}
