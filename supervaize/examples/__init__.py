"""Sample agents, and what `supervaize demo` gives them to do. They need no outside service."""

from typing import Any

SAMPLE_JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "outbound-calls": (
        "Appointment reminders",
        {"numbers": "+12025550100\n+12025550101\n+12025550109", "follow_up_seconds": 10},
    ),
    "transaction-review": (
        "Flagged refunds",
        {"transactions": "Corner Bakery, 42.50\nHarbour Cycles, 1840.00\nSummit Freight, 62000.00"},
    ),
    "supplier-invoices": ("Invoices due this week", {}),
    "order-cancellation": ("Cancel order 1042", {"order_id": "1042", "customer_id": "customer-7"}),
}

SAMPLE_POLICIES: dict[str, dict[str, Any]] = {
    "Low risk": {
        "action": "refund",
        "conditions": [{"argument": "risk", "operator": "lt", "value": "30"}],
        "effect": "approve",
    },
    "Large refunds": {
        "action": "refund",
        "conditions": [{"argument": "amount", "operator": "gte", "value": "50000"}],
        "effect": "review",
        "reviewers": {"teams": ["finance"]},
        "quorum": 2,
    },
}
