"""Refunds flagged transactions. Policies pass the low risks, and people decide the rest.

The risk model and the bank are pretend.
"""

import asyncio
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    ChangesRequested,
    EntityStatus,
    JobResponse,
    Money,
    NotApproved,
    idempotency_key,
    requires_approval,
)


@requires_approval(
    id=lambda case, **_: f"refund-{case.job_id[-8:]}-{case.case_id}",
    job_id=lambda case, **_: case.job_id,
    case_id=lambda case, **_: case.case_id,
    title=lambda payee, **_: f"Refund {payee}?",
    description=lambda risk, **_: f"The risk model scored this **{risk}** out of 100.",
    editable=["amount"],
    exclude=["case"],
)
async def refund(
    case: Case,
    payee: Annotated[str, Field(title="Payee")],
    amount: Annotated[Decimal, Money(currency="EUR"), Field(title="Amount", ge=0)],
    risk: Annotated[int, Field(title="Risk")],
) -> dict[str, str]:
    return {"paid": str(amount), "to": payee, "bank_reference": idempotency_key()}


def read_line(line: str) -> tuple[str, Decimal]:
    found = re.fullmatch(r"([^,]+),\s*(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?)", line.strip())
    if not found:
        raise ValueError(f"Write {line!r} as a payee, a comma and an amount such as 42.50.")
    return found[1], Decimal(found[2].replace(",", ""))


async def review(number: int, payee: str, amount: Decimal) -> str:
    case = await Case.start(case_id=f"tx-{number}", name=payee)
    risk = await case.once("Score the risk", lambda: min(99, int(amount.sqrt() * 3 / 2)))
    await case.update(CaseNodeUpdate(name="Checked the account's history", cost="0.03"))
    while True:
        try:
            result = {"status": "refunded", **await refund(case, payee, amount, risk)}
        except ChangesRequested as changes:
            # A real agent would act on the feedback. This one offers half.
            await case.note(f"Offering half, after the feedback: {changes.feedback}")
            amount = (amount / 2).quantize(Decimal("0.01"))
            continue
        except NotApproved as refusal:
            result = {"status": refusal.result.decision, "feedback": refusal.feedback}
        await case.close(result)
        return result["status"]


async def start(fields: dict[str, Any]) -> JobResponse:
    lines = [read_line(line) for line in fields["transactions"].splitlines() if line.strip()]
    outcomes = await asyncio.gather(*(review(n, *line) for n, line in enumerate(lines, 1)))
    message = f"Refunded {outcomes.count('refunded')} of {len(lines)}."
    return JobResponse(status=EntityStatus.COMPLETED, message=message)


agent = Agent(
    name="Transaction review",
    methods=AgentMethods(
        job_start=AgentMethod(
            method=start,
            fields=[
                {
                    "name": "transactions",
                    "label": "Transactions",
                    "description": "One on each line, such as: Corner Bakery, 42.50",
                    "field_type": "TextField",
                    "required": True,
                }
            ],
        )
    ),
)
