"""Matches the bank's statement against the ledger. The demo starts it by a cron rule.

The statement and the ledger are pretend, and differ by one fee.
"""

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    EntityStatus,
    JobResponse,
)

STATEMENT = {"TR-5501": "120.00", "TR-5502": "89.90", "FEE-0007": "4.50"}
LEDGER = {"TR-5501": "120.00", "TR-5502": "89.90"}


def start() -> JobResponse:
    case = Case.start_sync(name="Current account")
    case.update_sync(CaseNodeUpdate(name="Read the statement", payload=STATEMENT))
    unmatched = {line: amount for line, amount in STATEMENT.items() if LEDGER.get(line) != amount}
    case.close_sync({"unmatched": unmatched})
    message = f"Matched {len(STATEMENT) - len(unmatched)} of {len(STATEMENT)} lines."
    return JobResponse(status=EntityStatus.COMPLETED, message=message)


agent = Agent(name="Bank reconciliation", methods=AgentMethods(job_start=AgentMethod(method=start)))
