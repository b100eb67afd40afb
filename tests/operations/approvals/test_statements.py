"""A ceiling on the statements of each busy operation. Unlike time, it holds on any machine."""

import re
from unittest.mock import patch

import psycopg
import pytest
from django.db.models import QuerySet
from django.utils import timezone

from supervaize.operations.jobs import deadlines
from tests.support.clients import APPROVED, form_step, refund, unique

pytestmark = pytest.mark.postgresql


@pytest.fixture
def sent():
    return []


@pytest.fixture
def count(monkeypatch, sent):
    """Counts in the driver, which prepared statements reach without Django's cursors."""
    execute = psycopg.Cursor.execute

    def recording(cursor, query, *arguments, **options):
        sent.append(str(query))
        return execute(cursor, query, *arguments, **options)

    def statements_in(operation):
        sent.clear()
        assert operation()
        # The test's own transaction turns BEGIN and COMMIT into savepoints.
        return sum("SAVEPOINT" not in query for query in sent)

    monkeypatch.setattr(psycopg.Cursor, "execute", recording)
    return statements_in


def test_each_part_of_an_approval_keeps_under_its_ceiling(bot, reviewer, count):
    assert reviewer.decide(bot.ask(approval_request_id="warm"), "approved").ok
    request, outcome = "/v1/approvals/r", {"attempt": "first", "status": "succeeded"}
    assert 0 < count(lambda: bot.ask(approval_request_id="r", action=refund())) <= 8
    assert count(lambda: reviewer.decide(request, "approved").ok) <= 8
    assert count(lambda: bot.redeem(request, refund()).ok) <= 6
    assert count(lambda: bot.post(f"{request}/outcome", outcome).ok) <= 7


def test_a_call_that_a_policy_approves_writes_each_row_once_as_it_asks(tenant, bot, count, sent):
    tenant.policy("Refunds", effect="approve", action="refund")
    bot.ask(approval_request_id="warm", action=refund())
    asked = {"approval_request_id": "r", "action": refund(), "redeem": {"attempt": "first"}}
    assert count(lambda: bot.post("/v1/approvals", asked)["redeemed"]) <= 8
    assert re.findall(r'UPDATE "(\w+)"', " ".join(sent)) == ["workspaces_audithead"]
    outcome = {"attempt": "first", "status": "succeeded"}
    assert count(lambda: bot.post("/v1/approvals/r/outcome", outcome).ok) <= 6


def test_a_step_and_a_whole_approval_build_no_query(bot, reviewer):
    def work():
        assert bot.post(f"{case}/steps", {"name": "Looked", "replay_key": unique("key")}).ok
        request = bot.ask(action=refund())
        assert reviewer.decide(request, "approved").ok
        assert bot.redeem(request, refund()).ok
        assert bot.post(f"{request}/outcome", {"attempt": "first", "status": "succeeded"}).ok

    case = bot.new_case()
    work()
    with patch.object(QuerySet, "filter", autospec=True, side_effect=QuerySet.filter) as built:
        work()
    assert [call.args[0].model for call in built.call_args_list] == []


def test_questions_are_asked_and_expire_in_sets(tenant, bot, count):
    def statements_for(number):
        case = bot.new_case()
        asking = count(lambda: bot.post(f"{case}/steps", [form_step(APPROVED)] * number).ok)
        requests = tenant.workspace.requests.all()
        requests.pending().update(expires_at=timezone.now())
        return asking, count(lambda: deadlines.expire_overdue(requests) == number)

    statements_for(1)
    assert statements_for(20) == statements_for(2)


def test_members_and_other_policies_add_no_statement(tenant, bot, count):
    def statements_of_asking():
        bot.ask()
        return count(lambda: bot.ask(action=refund()))

    tenant.policy("Refunds", effect="approve", action="refund")
    before = statements_of_asking()
    assert before <= 7
    for _ in range(3):
        tenant.member(unique("member"))
        tenant.policy(unique("policy"), effect="review", action="other")
    assert statements_of_asking() == before
