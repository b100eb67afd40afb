"""Closes stale tickets one by one. A reviewer can allow the rest of the run with the first.

The help desk is pretend.
"""

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    EntityStatus,
    JobResponse,
    NotApproved,
    requires_approval,
)

SILENT_DAYS = {"T-311": 41, "T-318": 38, "T-324": 35, "T-330": 31}


@requires_approval(
    id=lambda run, ticket, **_: f"close-{run}-{ticket}",
    title=lambda ticket, **_: f"Close ticket {ticket}?",
    exclude=["run"],
)
def close_ticket(run: str, ticket: str, reason: str) -> str:
    return f"Closed {ticket}"


def start(job_id: str) -> JobResponse:
    closed = 0
    for ticket, days in SILENT_DAYS.items():
        try:
            close_ticket(job_id[-8:], ticket, f"No reply for {days} days.")
        except NotApproved:
            continue
        closed += 1
    message = f"Closed {closed} of {len(SILENT_DAYS)}."
    return JobResponse(status=EntityStatus.COMPLETED, message=message)


agent = Agent(name="Support tickets", methods=AgentMethods(job_start=AgentMethod(method=start)))
