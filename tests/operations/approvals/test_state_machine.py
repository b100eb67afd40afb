"""Random histories of one request, checked against a model that shares no code with the server."""

import pytest
from django.db import transaction
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.support.clients import job_of, refund

pytestmark = pytest.mark.slow

TEAM = ("ana", "ben", "cy")
AMOUNTS = st.sampled_from([60, 100])
VOTES = st.tuples(
    st.sampled_from(["ben", "cy", "ana", "outsider"]),
    st.sampled_from([None, 60, None, 100]),
    st.sampled_from([0, 0, 0, 1]),
)


def test_no_history_breaks_the_promises(tenant, bot, travel):
    people = {name: tenant.member(name, teams=["finance"]) for name in TEAM}
    people["outsider"] = tenant.member("outsider")
    assert tenant.manager
    reached = set()

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        @initialize(quorum=st.integers(1, 2), four_eyes=st.booleans())
        def begin(self, quorum, four_eyes):
            self.case = bot.new_case()
            self.question = {
                "approval_request_id": "r",
                "action": refund(100),
                "editable": ["amount"],
                "reviewers": {"teams": ["finance"]},
                "quorum": quorum,
                "four_eyes": four_eyes,
                "requested_by": "ana",
            }
            self.request = bot.ask(self.case, **self.question)
            self.eligible = set(TEAM) - ({"ana"} if four_eyes else set())
            self.amount, self.revision, self.agreed = 100, 1, set()
            self.final, self.redeemed_by, self.usable = None, None, True
            self.editor = None

        @rule()
        def ask_again(self):
            assert bot.try_to_ask(self.case, **self.question).status == 200

        @rule(votes=st.lists(VOTES, min_size=1, max_size=3))
        def vote(self, votes):
            for vote in votes:
                self.approve(*vote)

        def approve(self, name, edit, behind):
            revision, arguments = max(self.revision - behind, 1), edit and {"amount": edit}
            reply = people[name].decide(
                self.request, "approved", revision=revision, arguments=arguments
            )
            allowed = name in self.eligible and not self.final and revision == self.revision
            assert (reply.status == 200) == allowed
            if allowed:
                if edit not in (None, self.amount):
                    self.amount, self.revision, self.agreed = edit, self.revision + 1, set()
                    self.editor = name if self.question["four_eyes"] else None
                self.agreed.add(name)
                if len(self.agreed) >= self.question["quorum"] and self.agreed != {self.editor}:
                    self.final = "approved"

        @rule(how=st.sampled_from([None, None, None, "rejected", "expired", "cancelled"]))
        def end(self, how):
            if how == "rejected":
                # The request names no manager.
                reply = tenant.manager.decide(self.request, "rejected", revision=self.revision)
                assert (reply.status == 200) == (not self.final)
            elif how == "expired":
                travel(hours=73)
            elif how == "cancelled":
                assert bot.post(f"{job_of(self.case)}/stop").ok
            self.final = self.final or how
            self.usable = self.usable and how in (None, "rejected")

        @rule(attempt=st.sampled_from("ab"), amount=AMOUNTS)
        def redeem(self, attempt, amount):
            reply = bot.redeem(self.request, refund(amount), attempt)
            is_first = self.redeemed_by is None
            allowed = self.usable if is_first else self.redeemed_by == attempt
            assert (reply.status == 200) == (
                allowed and self.final == "approved" and amount == self.amount
            )
            if reply.status == 200:
                assert reply["first"] == is_first
                self.redeemed_by = attempt
                reached.add(f"redeemed {amount}")

        @invariant()
        def the_server_agrees(self):
            stored = bot.get(self.request).ok
            assert (stored["status"], stored["action"]) == (
                self.final or "pending",
                refund(self.amount),
            )
            assert (stored["redemption"] == "redeemed") == bool(self.redeemed_by)
            if self.final == "approved":
                assert set(stored["decided_by"]) == self.agreed
                reached.update(["edited under four-eyes"] if self.editor else [])
            decisions = tenant.request_row(self.request).case.steps.filter(step_type="decision")
            assert decisions.count() == bool(self.final)
            reached.add(stored["status"])

    options = settings(
        max_examples=100,
        stateful_step_count=12,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(4)(History), settings=options)
    assert reached >= {
        "approved",
        "rejected",
        "expired",
        "cancelled",
        "edited under four-eyes",
        "redeemed 60",
        "redeemed 100",
    }
