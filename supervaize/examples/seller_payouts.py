"""Pays sellers in their own currencies. A policy passes small sums, and a fallback gets the rest.

The bank is pretend.
"""

from decimal import Decimal
from typing import Annotated

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    EntityStatus,
    JobResponse,
    Money,
    NotApproved,
    idempotency_key,
    requires_approval,
)

# The demo's limits are 200 EUR and 250 USD.
BALANCES = [
    ("Atelier Brume", "180.00", "EUR"),
    ("Redwood Prints", "240.00", "USD"),
    ("Nordlicht Keramik", "240.00", "EUR"),
]


@requires_approval(
    id=lambda payout, **_: payout,
    title=lambda seller, **_: f"Pay {seller} their balance?",
    editable=["amount"],
    exclude=["payout"],
)
def pay_out(
    payout: str,
    seller: str,
    amount: Annotated[Decimal, Money(currency_from="currency")],
    currency: str,
) -> dict[str, str]:
    return {"paid": f"{amount} {currency}", "to": seller, "bank_reference": idempotency_key()}


def start(job_id: str) -> JobResponse:
    paid = 0
    for number, (seller, amount, currency) in enumerate(BALANCES, 1):
        try:
            pay_out(f"payout-{job_id[-8:]}-{number}", seller, Decimal(amount), currency)
        except NotApproved:
            continue
        paid += 1
    return JobResponse(status=EntityStatus.COMPLETED, message=f"Paid {paid} of {len(BALANCES)}.")


agent = Agent(name="Seller payouts", methods=AgentMethods(job_start=AgentMethod(method=start)))
