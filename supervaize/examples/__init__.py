"""Sample agents, and what `supervaize demo` gives them to do. They need no outside service."""

from typing import Any

DEMO_WORKSPACE = "demo"

HOSTED_SAMPLES = [
    f"{DEMO_WORKSPACE}=supervaize.examples.{name}:agent"
    for name in (
        "supplier_invoices",
        "transaction_review",
        "bank_reconciliation",
        "outbound_calls",
        "order_cancellation",
        "seller_payouts",
        "support_tickets",
    )
]

# Any two of the bakery's refunds fit its budget, and the third does not.
_TRANSACTIONS = """\
Corner Bakery, 42.50
Corner Bakery, 39.00
Corner Bakery, 35.00
Harbour Cycles, 1840.00
Summit Freight, 62000.00"""

SAMPLE_JOBS: dict[str, tuple[str, dict[str, Any]]] = {
    "supplier-invoices": ("Invoices due this week", {}),
    "transaction-review": ("Flagged refunds", {"transactions": _TRANSACTIONS}),
    "outbound-calls": (
        "Appointment reminders",
        {"numbers": "+12025550100\n+12025550101\n+12025550109", "follow_up_seconds": 10},
    ),
    "order-cancellation": ("Cancel order 1042", {"order_id": "1042", "customer_id": "customer-7"}),
    "seller-payouts": ("Weekly payouts", {}),
    "support-tickets": ("Stale tickets", {}),
}

# Each names its agent, so that none of them catches the requests of an agent of the user's own.
SAMPLE_POLICIES: dict[str, dict[str, Any]] = {
    "Invoices": {
        "agent": "supplier-invoices",
        "action": "pay_invoice",
        "effect": "review",
        "stages": [
            {"name": "Team lead", "reviewers": {"teams": ["leads"]}},
            {"name": "Finance", "reviewers": {"teams": ["finance"]}},
        ],
        "expires_in_hours": 24,
    },
    "Small refunds": {
        "agent": "transaction-review",
        "action": "refund",
        "conditions": [{"argument": "risk", "operator": "lt", "value": "30"}],
        "effect": "approve",
        "budget": {"amounts": {"EUR": "100"}, "hours": 24, "argument": "amount", "per": "payee"},
    },
    "Large refunds": {
        "agent": "transaction-review",
        "action": "refund",
        "conditions": [{"argument": "amount", "operator": "gte", "amounts": {"EUR": "50000"}}],
        "effect": "review",
        "reviewers": {"teams": ["finance"]},
        "quorum": 2,
    },
    "Small payouts": {
        "agent": "seller-payouts",
        "action": "pay_out",
        "conditions": [
            {"argument": "amount", "operator": "lte", "amounts": {"EUR": "200", "USD": "250"}}
        ],
        "effect": "approve",
    },
    "Other payouts": {
        "agent": "seller-payouts",
        "fallback": True,
        "effect": "review",
        "reviewers": {"teams": ["finance"]},
    },
    "Closing tickets": {
        "agent": "support-tickets",
        "action": "close_ticket",
        "effect": "review",
        "allow_grants": True,
    },
}

SAMPLE_FREEZE = ("support-tickets", "It closed a ticket that had just been answered.")

SAMPLE_RECURRENCE = (
    "bank-reconciliation",
    "every-minute",
    {"cron": "* * * * *", "time_zone": "UTC"},
)
