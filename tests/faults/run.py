"""Making faults under load, and then holding the database to its word."""

import json
from collections import Counter
from decimal import Decimal

from supervaize.workspaces.audit import export_format
from tests.faults.load import Load
from tests.faults.payer import TOKEN
from tests.support.live import eventually


def run(plant, faults, *, pace=0.8):
    """`faults` yields them, and is given a function that waits for progress."""
    plant.start()
    signing_key, load = plant.run("audit", "key"), Load(plant.offices, plant.served, pace)

    def await_progress():
        before, steps = plant.finished_jobs(), len(load.steps)

        def has_progressed():
            load.check_running()
            gained = plant.finished_jobs() - before
            return min(gained["hosted"], gained["pulled"]) >= 1 and len(load.steps) > steps

        eventually(has_progressed, timeout=120)

    def await_every_job():
        eventually(lambda: plant.finished_jobs().total() == len(load.jobs), timeout=300)

    try:
        await_progress()
        for fault in faults(await_progress):
            fault(plant)
            load.check_running()
        load.stop_making_work()
        await_every_job()
        retried = retry_calls_that_gave_up(plant)
        await_every_job()
    finally:
        load.close()
    load.check_running()
    check_steps(plant, load)
    check_decisions(plant, load)
    endings = check_jobs_and_payments(plant, load)
    for tenant in plant.offices:
        lines = plant.run("audit", "export", tenant.slug).splitlines()
        assert export_format.verify(lines, signing_key).events > len(load.jobs)
        check_freezes(json.loads(line).get("event") for line in lines)
    log = plant.site.log.read_text()
    assert TOKEN not in log
    assert [line for line in log.splitlines() if "A request failed." in line] == []
    print(f"\n{len(load.steps)} steps, {len(load.decisions)} decisions, jobs: {dict(endings)}")
    print(f"Sent by the server: {plant.served.check(log)}")
    print(f"{retried} calls had used up their tries, and were retried by a manager")


def retry_calls_that_gave_up(plant):
    """A call is left to a manager once it has been interrupted eight times, and not before."""
    failed = plant.rows(
        "SELECT s.slug, w.public_id, w.setbacks, w.history FROM scheduling_work w "
        "JOIN workspaces_workspace s ON s.id = w.workspace_id WHERE w.status = 'failed'"
    )
    managers = {tenant.slug: tenant.manager for tenant in plant.offices}
    for slug, call, failures, history in failed:
        assert json.loads(failures) == {"interrupted": 8}, history
        assert managers[slug].post(f"/v1/calls/{call}/retry").ok
    return len(failed)


def check_freezes(events):
    is_frozen = False
    for event in filter(None, events):
        is_frozen = event.endswith(".frozen") or (is_frozen and not event.endswith(".unfrozen"))
        assert not (is_frozen and event == "redemption.made")


def check_steps(plant, load):
    stored = plant.rows(
        "SELECT j.job_id, s.index, s.name FROM cases_step s JOIN cases_case c ON c.id = s.case_id "
        "JOIN cases_job j ON j.id = c.job_id WHERE c.name = 'Reports'"
    )
    assert sorted(stored) == sorted(load.steps)
    assert len({(job, name) for job, _, name in stored}) == len(stored)
    for job, count in Counter(job for job, _, _ in stored).items():
        ((cost,),) = plant.rows("SELECT total_cost FROM cases_job WHERE job_id = %s", job)
        assert Decimal(cost) == count * Decimal("0.01")


def check_decisions(plant, load):
    stored = plant.rows(
        "SELECT approval_request_id, status, decided_by "
        "FROM approvals_approvalrequest WHERE NOT run"
    )
    decided = [(request, status, *json.loads(who)) for request, status, who in stored]
    assert sorted(decided) == sorted(load.decisions)
    assert sorted(request for request, _, _ in decided) == sorted(f"pay-{job}" for job in load.jobs)
    assert plant.rows("SELECT count(*) FROM approvals_vote") == [(len(decided),)]


def check_jobs_and_payments(plant, load):
    began = {request: pid for request, pid, _ in plant.bank("began")}
    assert len(began) == len(plant.bank("began"))
    paid = {(request, amount) for request, _, amount in plant.bank("paid")}
    assert {amount for _, amount in paid} == {"60"}
    approved = {request for request, decision, _ in load.decisions if decision == "approved"}
    jobs = plant.rows(
        "SELECT job_id, status, total_cost, message FROM cases_job WHERE job_id = ANY(%s)",
        load.jobs,
    )
    for job, status, cost, _ in jobs:
        assert (status, cost) == ("completed", "0.30"), (job, status, cost, story_of(plant, job))
    for job, _, _, ending in jobs:
        assert (f"pay-{job}" in approved) == (ending != "refused")
        # Killed between redeeming and recording, it may or may not have reached the bank.
        assert ending == "unknown" or ((f"pay-{job}", "60") in paid) == (ending == "paid")
    query = "SELECT approval_request_id FROM approvals_redemption WHERE outcome_at IS NULL"
    unknown = {request for (request,) in plant.rows(f"{query} AND NOT by_server")}
    assert unknown == {f"pay-{job}" for job, _, _, ending in jobs if ending == "unknown"}
    for request in unknown:
        tried = [pid for name, pid, _ in plant.bank("tried") if name == request]
        attempts = [began[request]] if request in began else tried
        assert not plant.killed.isdisjoint(map(int, attempts)), f"{request} met no SIGKILL"
    return Counter(ending for _, _, _, ending in jobs)


def story_of(plant, job):
    query = "SELECT w.method, w.status, w.history FROM scheduling_work w JOIN cases_job j "
    return plant.rows(f"{query} ON j.id = w.job_id WHERE j.job_id = %s", job)
