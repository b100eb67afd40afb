from decimal import Decimal

import pytest

from supervaize.examples import (
    SAMPLE_JOBS,
    SAMPLE_POLICIES,
    bank_reconciliation,
    order_cancellation,
    outbound_calls,
    supplier_invoices,
    transaction_review,
)
from supervaize.sdk.testing import Sandbox, approve, expire, reject, request_changes

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.xdist_group("sandbox")]


def test_outbound_calls():
    fields = {**SAMPLE_JOBS["outbound-calls"][1], "follow_up_seconds": 3600}
    with Sandbox(outbound_calls.agent, answers=[approve(), reject()]) as box:
        job = box.start(fields)
        assert job.status == "in_progress"
        assert box.call(job.job_id, "job_poll").message == "1 confirmed, 1 not reached."
        job = box.run_scheduled_steps(job.job_id)
        statuses = [case.record.status for case in box.cases(job.job_id)]
    assert (job.status, job.total_cost) == ("completed", Decimal("0.32"))
    assert statuses == ["completed", "completed", "failed"]


@pytest.mark.parametrize(
    ("line", "answers", "status", "paid"),
    [
        ("Low, 10", [], "refunded", "10"),
        ("High, 900", [approve()], "refunded", "900"),
        ("High, 900", [reject()], "rejected", None),
        ("High, 900", [expire()], "expired", None),
        ("High, 900", [request_changes("Less"), approve()], "refunded", "450.00"),
        ("Huge, 60000", [approve(by="ana"), approve(by="ben")], "refunded", "60000"),
    ],
)
def test_transaction_review(line, answers, status, paid):
    finance = {"ana": ["finance"], "ben": ["finance"]}
    with Sandbox(transaction_review.agent, answers=answers, members=finance) as box:
        for name in ("Small refunds", "Large refunds"):
            box.add_policy(name, **SAMPLE_POLICIES[name])
        job = box.start({"transactions": line})
        result = box.cases(job.job_id)[0].record.case_result
    assert (job.status, result["status"], result.get("paid")) == ("completed", status, paid)


def test_order_cancellation_asks_the_customer_first():
    with Sandbox(order_cancellation.agent) as box:
        job = box.start({"order_id": "7", "customer_id": "u"})
        (question,) = box.account.list_approvals_sync(user_id="u", conversation_id=job.job_id)
        box.account.resolve_sync(
            question.approval_request_id, user_id="u", fields={"value": "store_credit"}
        )
        box.reply(approve())
        assert box.job(job.job_id).message == "Order 7 was cancelled."
        assert box.cases(job.job_id)[0].record.case_result["refund_to"] == "store_credit"


def test_the_sandbox_fails_a_script_that_does_not_fit():
    with pytest.raises(AssertionError, match="never asked"), Sandbox(answers=[approve()]):
        pass
    refused = pytest.raises(AssertionError, match="clarification")
    with refused, Sandbox(order_cancellation.agent, answers=[approve()]) as box:
        box.start({"order_id": "7", "customer_id": "u"})


def test_supplier_invoices():
    with Sandbox(supplier_invoices.agent) as box:
        job = box.start()
        (request,) = box.pending()
        assert request.attachments[0].content_type == "application/pdf"
        trays, *others = request.action.arguments["lines"]
        box.reply(approve(arguments={"lines": [{**trays, "amount": 47500}, *others]}))
        assert box.job(job.job_id).message == "Paid 612.30 EUR."


def test_bank_reconciliation():
    with Sandbox(bank_reconciliation.agent) as box:
        job = box.start()
        assert job.message == "Matched 2 of 3 lines."
        assert box.cases(job.job_id)[0].record.case_result == {"unmatched": {"FEE-0007": "4.50"}}
