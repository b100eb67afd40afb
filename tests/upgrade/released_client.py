"""A program written against 0.1.0. `test_released_sdk` runs it with that release's own SDK."""

import sys
from decimal import Decimal

from supervaize import sdk
from supervaize.sdk import (
    Account,
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    Job,
    JobResponse,
    current_call,
    requires_approval,
)


@requires_approval(
    id=lambda order, **_: f"refund-{order}",
    editable=["amount"],
    reviewers={"teams": ["finance"]},
    quorum=2,
    escalate={"after_hours": 1, "teams": ["finance"]},
)
def refund(order: str, amount: Decimal) -> Decimal:
    print(f"paid {amount!r}", flush=True)
    return amount


def script():
    job = Job.start_sync(name="Released")
    case = Case.start_sync(job.job_id, case_id="c", name="Order")
    case.update_many_sync([CaseNodeUpdate(name="Checked", cost="0.10")] * 2)
    case.patch_step_sync(1, CaseNodeUpdate(name="Checked again", cost="0.15"))
    answer = case.pause_sync(options=["card", "credit"], owner={"user_id": "u"})
    case.close_sync(answer.fields)
    job.respond_sync(status="completed")
    steps = [step.step_type for step in Case.get_sync(job.job_id, "c").updates]
    print(answer.fields["value"], job.status, job.record.total_cost, *steps)


def guarded():
    print(f"returned {refund('1042', Decimal('100.00'))!r}")


def listing():
    print(*(request.status for request in Account().list_approvals_sync()))


def start(fields):
    """Fails once after paying, so that the retry replays the payment."""
    Case.start_sync(name="Order").update_sync(CaseNodeUpdate(name="Checked", cost=1))
    paid = refund(fields["order"], Decimal("100.00"))
    if current_call().attempt == 1:
        raise ValueError("Lost the connection.")
    return JobResponse(status="completed", message=f"Paid {paid}")


def pull():
    Agent("Bot", methods=AgentMethods(job_start=AgentMethod(method=start, retries=1))).serve()


print(sdk.__file__, flush=True)
globals()[sys.argv[1]]()
