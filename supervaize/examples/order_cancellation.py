"""Cancels an order, after asking the customer how they want their money back.

The first question belongs to the customer. The shop's own app would list it with
`list_approvals(user_id=…)` and answer it with `resolve`; in the admin, staff can answer for them.
"""

from typing import Any

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    EntityStatus,
    JobResponse,
)


def start(job_id: str, fields: dict[str, Any]) -> JobResponse:
    order = fields["order_id"]
    case = Case.start_sync(name=f"Order {order}")
    case.update_sync(CaseNodeUpdate(name="Looked up the order", payload={"total": "89.90"}))
    choice = case.pause_sync(
        title=f"Order {order}: store credit or card?",
        options=[["store_credit", "Store credit"], ["card", "Back to the card"]],
        default_fields={"value": "card"},
        owner={"user_id": fields["customer_id"]},
        conversation_id=job_id,
    )
    outcome = choice.decision
    if refund_to := choice.fields.get("value"):
        result = case.pause_sync(
            title=f"Cancel order {order}?",
            payload={"order": order, "total": "89.90", "refund to": refund_to},
        )
        outcome = result.decision
    case.close_sync({"decision": outcome, "refund_to": refund_to})
    done = "was cancelled" if outcome == "approved" else "stands"
    return JobResponse(status=EntityStatus.COMPLETED, message=f"Order {order} {done}.")


agent = Agent(
    name="Order cancellation",
    methods=AgentMethods(
        job_start=AgentMethod(
            method=start,
            fields=[
                {"name": "order_id", "label": "Order number", "required": True},
                {"name": "customer_id", "label": "Customer", "required": True},
            ],
        )
    ),
)
