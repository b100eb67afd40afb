"""Random histories of a request with two stages, under cover, reassigning and removal."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from supervaize.protocol.errors import Conflict
from supervaize.workspaces import invitations, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Membership
from tests.support.clients import later, unique

pytestmark = pytest.mark.slow

TEAMS = {
    "ana": ["leads"],
    "ben": ["leads", "board"],
    "cy": ["board"],
    "di": ["board"],
    "ed": [],
    "ana2": ["board"],
}
# Two memberships of one person, as an earlier release could make them.
PERSON = {"ana2": "ana"}
REVIEWERS = st.sampled_from(list(TEAMS))
ANYONE = st.sampled_from([*TEAMS, "manager"])


def test_no_history_counts_a_person_twice_skips_a_stage_or_lets_a_manager_in(tenant, bot, manager):
    people = {name: tenant.member(name, teams=teams) for name, teams in TEAMS.items()}
    people["manager"] = manager
    members.store_email(tenant.operator, people["ana2"].membership, "Ana@example.com")
    reached = set()

    class History(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.savepoint = transaction.savepoint()

        def teardown(self):
            transaction.savepoint_rollback(self.savepoint)

        @initialize(quorum=st.integers(1, 2))
        def begin(self, quorum):
            self.request = bot.ask(
                stages=[
                    {"reviewers": {"teams": ["leads"]}},
                    {"reviewers": {"teams": ["board"]}, "quorum": quorum},
                ]
            )
            self.present = set(people)

        @rule(names=st.lists(ANYONE, min_size=1, max_size=4))
        def vote(self, names):
            for name in names:
                reply = people[name].decide(self.request, "approved")
                assert reply.status < 500
                # No stage names the manager, and only they reassign and arrange cover.
                assert reply.status != 200 or name in self.present - {"manager"}

        @rule(team=st.sampled_from(["leads", "board"]))
        def a_newcomer_votes(self, team):
            newcomer = tenant.member(unique("new"), teams=[team])
            assert newcomer.decide(self.request, "approved").status == 403

        @rule(name=REVIEWERS)
        def join_again(self, name):
            if name in self.present and name != "ana2":
                token = invitations.invite(Actor.member(manager.membership), "Who", "reviewer", [])
                login = User.objects.create_user(unique(name), f"{name.upper()}+2@example.com")
                with pytest.raises(Conflict):
                    invitations.accept(token, login)

        @rule(name=REVIEWERS)
        def leave_the_group(self, name):
            own = Membership.objects.filter(pk=people[name].membership.pk)
            if own.update(is_mapped=True, confirmed_at=timezone.now() - timedelta(days=15)):
                assert people[name].decide(self.request, "approved").refusal == (
                    403,
                    "sign_on_needed",
                )
                own.update(is_mapped=False)

        @rule(member=REVIEWERS, by=ANYONE)
        def cover(self, member, by):
            body = {"by": by, "until": later(hours=1)}
            assert manager.put(f"/v1/members/{member}/cover", body).status < 500

        @rule(member=REVIEWERS, by=REVIEWERS)
        def cover_and_vote(self, member, by):
            self.cover(member, by)
            self.vote([by, member])

        @rule(users=st.lists(ANYONE, min_size=1, max_size=3, unique=True), index=st.integers(0, 1))
        def reassign(self, users, index):
            body = {"reviewers": {"users": users}, "reason": "Away", "requirement": index}
            reply = manager.post(f"{self.request}/reassign", body)
            assert reply.status < 500
            reached.update(["reassigned"] if reply.status == 200 else [])

        @rule(name=REVIEWERS)
        def remove(self, name):
            if name in self.present and bot.status(self.request) == "pending":
                self.present.remove(name)
                gone = Membership.objects.get(pk=people[name].membership.pk)
                members.remove_member(tenant.operator, gone)
                tenant.run_due_work("recount")

        @invariant()
        def the_count_is_sound(self):
            stored = bot.get(self.request).ok
            first, second = stored["requirements"]
            assert first["met"] or not second["met"]
            counted = first["approved_by"] + second["approved_by"]
            assert set(counted) <= self.present
            votes = tenant.request_row(self.request).votes.filter(username__in=counted)
            covered = (vote.on_behalf_of.split(", ") for vote in votes if vote.on_behalf_of)
            persons = counted + [name for names in covered for name in names]
            assert len(set(persons)) == len(persons)
            assert len({PERSON.get(name, name) for name in counted}) == len(counted)
            if stored["status"] == "approved":
                assert len(counted) == first["quorum"] + second["quorum"]
                reached.add("approved by cover" if persons != counted else "approved")
            reached.update(["stranded"] if stored["stranded"] else [])

    options = settings(
        max_examples=80,
        stateful_step_count=10,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(4)(History), settings=options)
    assert reached == {"approved", "approved by cover", "reassigned", "stranded"}
