"""Pays a supplier's invoice, which a reviewer checks against its PDF and may correct line by line.

The supplier and the bank are pretend. Amounts are whole cents, as most payment APIs count them.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    EditRefused,
    EntityStatus,
    JobResponse,
    Money,
    NotApproved,
    idempotency_key,
    requires_approval,
)

INVOICE = Path(__file__).with_name("INV-2027-0042.pdf")
Cents = Annotated[int, Money(currency_from="currency", minor_units=True), Field(gt=0)]


class Payee(BaseModel):
    name: str = Field(title="Name")
    iban: str = Field(title="IBAN", pattern=r"^[A-Z]{2}\d{2}[A-Z0-9 ]{11,34}$")


class Line(BaseModel):
    item: str = Field(title="Item", min_length=1)
    amount: Cents = Field(title="Amount")


@requires_approval(
    id=lambda case, number, **_: f"{number}/{case.job_id[-8:]}",
    case_id=lambda case, **_: case.case_id,
    title=lambda number, payee, **_: f"Pay invoice {number} from {payee.name}?",
    description="The invoice has 40 trays. The delivery note has **38**, which cost 475.00.",
    attachments=[INVOICE],
    editable=["lines"],
    exclude=["case"],
)
def pay_invoice(
    case: Case,
    number: Annotated[str, Field(title="Invoice")],
    currency: Annotated[str, Field(title="Currency")],
    payee: Annotated[Payee, Field(title="Payee")],
    lines: Annotated[
        list[Line], Field(title="Lines", description="The bank transfers their sum.", min_length=1)
    ],
) -> dict[str, Any]:
    # No total is an argument, or a reviewer could correct a line and leave the total as it was.
    amount = sum(line.amount for line in lines)
    return {"paid_cents": amount, "lines": len(lines), "bank_reference": idempotency_key()}


def start() -> JobResponse:
    number = "INV/2027/0042"
    case = Case.start_sync(case_id=number, name=f"Invoice {number}")
    case.update_sync(CaseNodeUpdate(name="Read the invoice", cost="0.02"))
    payee = Payee(name="Linden Packaging", iban="DE00 1234 5678 9012 3456 78")
    lines = [
        Line(item="Cardboard trays", amount=50000),
        Line(item="Packing tape", amount=4740),
        Line(item="Delivery", amount=8990),
    ]
    try:
        result = pay_invoice(case, number, "EUR", payee, lines)
    except (NotApproved, EditRefused) as refusal:
        case.close_sync({"status": "not paid"})
        return JobResponse(status=EntityStatus.COMPLETED, message=refusal.message)
    case.close_sync({"status": "paid", **result})
    euros, cents = divmod(result["paid_cents"], 100)
    return JobResponse(status=EntityStatus.COMPLETED, message=f"Paid {euros}.{cents:02} EUR.")


agent = Agent(name="Supplier invoices", methods=AgentMethods(job_start=AgentMethod(method=start)))
