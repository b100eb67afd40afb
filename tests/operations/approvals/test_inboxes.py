"""An inbox holds what `Tally` says it should, and reading a request never approves it."""

from random import Random

import pytest

from approvals import inboxes
from approvals.eligibility import Tally
from approvals.people import people_of
from supervaize.workspaces import members
from tests.support.clients import later, refund

TEAMS = ("finance", "law")


def some_demand(random, names):
    def reviewers():
        return random.choice(
            [{"teams": [random.choice(TEAMS)]}, {"users": random.sample(names, 3)}]
        )

    staged = {
        "stages": [{"reviewers": reviewers(), "quorum": n} for n in (random.randint(1, 2), 1)]
    }
    demand = random.choice([{"quorum": 3}, {"reviewers": reviewers(), "quorum": 2}, staged])
    barring = {"four_eyes": True, "requested_by": random.choice(names)}
    return demand | random.choice([{}, barring])


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 6))]
)
def test_the_index_agrees_with_the_rule(tenant, bot, manager, seed):
    random, compared = Random(seed), set()
    staff = {
        f"m{n}": tenant.member(f"m{n}", teams=[TEAMS[n % 2], *TEAMS[: n // 4]]) for n in range(6)
    }
    names = list(staff)
    asked = (bot.post("/v1/approvals", some_demand(random, names)) for _ in range(8))
    paths = [f"/v1/approvals/{one['approval_request_id']}" for one in asked if one.status == 201]
    for step in range(14):
        one, other = random.sample(names, 2)
        if step % 5 == 1:
            staff[one].put(f"/v1/members/{one}/cover", {"by": other, "until": later(hours=5)})
        elif step == 7:
            tenant.member("newcomer", teams=TEAMS)
        elif step % 6 == 3:
            change = {"reviewers": {"teams": TEAMS}, "reason": "Busy", "requirement": 0}
            manager.post(f"{random.choice(paths)}/reassign", change)
        for path in random.sample(paths, 2):
            staff[one].decide(path, "approved")
        tenant.run_due_work("recount")
        people, pending = people_of(tenant.workspace), tenant.workspace.requests.pending()
        tallies = [Tally(request, people) for request in pending]
        for person in people:
            wanted = {tally.request for tally in tallies if tally.is_wanted(person)}
            assert set(inboxes.waiting_for(person, people, pending)) == wanted, (step, person)
            compared.add(len(wanted))
    assert len(compared) > 3


def test_votes_that_become_enough_are_counted_by_a_worker_and_not_by_a_read(
    tenant, bot, manager, open_page
):
    ana, ben = (tenant.member(name, teams=["finance"]) for name in ("ana", "ben"))
    tenant.member("cy", teams=["finance"])
    request = bot.ask(action=refund(), reviewers={"teams": ["finance"]}, quorum=2)
    assert ana.decide(request, "approved").ok
    members.set_member(tenant.operator, ana.membership.user, "reviewer", [])
    assert ben.decide(request, "approved")["status"] == "pending"
    members.set_member(tenant.operator, ana.membership.user, "reviewer", ["finance"])
    open_page("overview")
    assert manager.get("/v1/approvals?stranded=true").ok
    assert (bot.get(request)["status"], tenant.events("request.approved")) == ("pending", [])
    tenant.run_due_work("recount")
    assert bot.get(request)["decided_by"] == ["ana", "ben"]
