"""Every kind of fault, one after another, under load. Then the database is held to its word."""

import json
import secrets
import time
from collections import Counter
from decimal import Decimal

import psycopg
import pytest

from supervaize.workspaces.audit import export_format
from tests.faults.load import Load
from tests.faults.payer import TOKEN
from tests.support.live import Installation, eventually, kill_tree, signed_in, skip_without, stop
from tests.support.postgres import Postgres, find_binaries

pytestmark = pytest.mark.faults

WORKERS = 2


class Plant:
    """Two web processes, two `work` processes, a hosted agent and two replicas of a pull agent."""

    def __init__(self, home, postgres):
        self.postgres = postgres
        self.site = site = Installation(
            home,
            postgres,
            SUPERVAIZE_AGENTS="hosted=tests.faults.payer:agent",
            SUPERVAIZE_WORKERS=str(WORKERS),
            SUPERVAIZE_SECRET_KEY=secrets.token_hex(32),
        )
        site.command("migrate")
        self.offices = [site.workspace("hosted"), site.workspace("pulled")]

    def start(self):
        self.start_server()
        self.workers = [self.start_worker() for _ in range(2)]
        self.replicas = [self.start_replica() for _ in range(2)]
        puller = self.offices[1].manager
        eventually(lambda: puller.get("/v1/agents/payer")["transport"] == "pull")
        for tenant in self.offices:
            with signed_in(self.site, tenant.manager) as browser:
                page = browser.link("/admin/cases/agent/", "Payer")
                browser.submit(page, {"value:TOKEN": TOKEN})

    def start_server(self):
        self.site.serve("--no-workers", "--web-processes", 2)

    def start_worker(self):
        worker = self.site.spawn("-m", "supervaize", "work", stdout=-1)
        assert worker.stdout.readline() == b"Workers are running.\n"
        return worker

    def start_replica(self):
        variables = self.offices[1].agent_key("payer").variables
        return self.site.spawn("-m", "tests.faults.payer", variables=variables)

    def run(self, *arguments):
        """In a new process, which reads the environment as it is now."""
        printed, status = self.site.run(*arguments)
        assert status == 0, printed
        return printed

    def clusters(self, queue):
        return [found for worker in self.workers for found in self.site.children(queue, worker)]

    def q2_processes(self, cluster):
        """django-q2's sentinel starts its workers, then its monitor, then its pusher."""
        (sentinel,) = cluster.children()
        *workers, monitor, pusher = sorted(sentinel.children(), key=lambda child: child.pid)
        return {"sentinel": sentinel, "workers": workers, "monitor": monitor, "pusher": pusher}

    def restart_one_by_one(self):
        for place, worker in enumerate(self.workers):
            stop(worker)
            self.workers[place] = self.start_worker()
        stop(self.site.server)
        self.start_server()

    def rows(self, sql, *values):
        with psycopg.connect(self.site.environment["DATABASE_URL"]) as link:
            return link.execute(sql, values).fetchall()

    def finished_jobs(self):
        query = "SELECT split_part(job_id, '-', 1) FROM cases_job WHERE finished_at IS NOT NULL"
        return Counter(tenant for (tenant,) in self.rows(query))


def kill_a_web_process(plant):
    plant.site.children("web")[0].kill()


def kill_serve(plant):
    kill_tree(plant.site.server)
    plant.start_server()


def kill_a_pull_agent(plant):
    kill_tree(plant.replicas.pop(0))
    plant.replicas.append(plant.start_replica())


def kill_every_q2_worker(plant):
    """In each cluster, an idle one holds the queue's lock. Only a new cluster gets work done."""
    wedged = [*plant.clusters("slow"), *plant.clusters("quick")]
    for cluster in wedged:
        for worker in plant.q2_processes(cluster)["workers"]:
            worker.kill()
    eventually(lambda: not any(cluster.is_running() for cluster in wedged))
    eventually(lambda: plant.site.answers("/readyz"))


def kill_each_other_part_of_a_cluster(plant):
    def is_whole(cluster):
        return len(cluster.children(recursive=True)) >= 5

    eventually(lambda: all(map(is_whole, plant.clusters("slow") + plant.clusters("quick"))))
    (first, second), (third, fourth) = plant.clusters("slow"), plant.clusters("quick")
    plant.q2_processes(first)["pusher"].kill()
    plant.q2_processes(second)["monitor"].kill()
    plant.q2_processes(third)["sentinel"].kill()
    fourth.kill()


def kill_work(plant):
    plant.workers[0].kill()
    plant.workers[0] = plant.start_worker()


def crash_postgresql(plant):
    plant.postgres.stop()
    for _ in range(10):
        refused = plant.offices[0].bot.post("/v1/jobs")
        assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "unavailable"), "1")
        time.sleep(0.3)
    assert (plant.site.answers("/healthz"), plant.site.answers("/readyz")) == (True, False)
    plant.postgres.start()


def rotate_the_secret_key(plant):
    """As docs/deployment.md has it: no process ever meets a value that it cannot read."""
    environment = plant.site.environment
    old, new = environment["SUPERVAIZE_SECRET_KEY"], secrets.token_hex(32)
    environment["SUPERVAIZE_OLD_SECRET_KEYS"] = new
    plant.restart_one_by_one()
    environment |= {"SUPERVAIZE_SECRET_KEY": new, "SUPERVAIZE_OLD_SECRET_KEYS": old}
    plant.restart_one_by_one()
    plant.run("reencrypt")
    del environment["SUPERVAIZE_OLD_SECRET_KEYS"]
    plant.restart_one_by_one()


FAULTS = (
    kill_a_web_process,
    kill_serve,
    kill_a_pull_agent,
    kill_every_q2_worker,
    kill_each_other_part_of_a_cluster,
    kill_work,
    crash_postgresql,
    rotate_the_secret_key,
)


@pytest.fixture
def plant(tmp_path):
    if not find_binaries():
        skip_without("PostgreSQL")
    postgres = Postgres(durable=True)
    plant = Plant(tmp_path, postgres)
    yield plant
    plant.site.close()
    postgres.remove()


def test_nothing_acknowledged_is_lost_and_nothing_is_paid_twice(plant):
    plant.start()
    signing_key, load = plant.run("audit", "key"), Load(plant.offices)

    def await_progress():
        before, steps = plant.finished_jobs(), len(load.steps)

        def has_progressed():
            load.check_running()
            gained = plant.finished_jobs() - before
            return min(gained["hosted"], gained["pulled"]) >= 2 and len(load.steps) > steps

        eventually(has_progressed, timeout=90)

    try:
        await_progress()
        for fault in FAULTS:
            fault(plant)
            await_progress()
        load.stop_making_work()
        eventually(lambda: plant.finished_jobs().total() == len(load.jobs), timeout=120)
    finally:
        load.close()
    load.check_running()

    check_steps(plant, load)
    check_decisions(plant, load)
    endings = check_jobs_and_payments(plant, load)
    for tenant in plant.offices:
        lines = plant.run("audit", "export", tenant.slug).splitlines()
        assert export_format.verify(lines, signing_key).events > len(load.jobs)
    log = plant.site.log.read_text()
    assert TOKEN not in log
    assert [line for line in log.splitlines() if "A request failed." in line] == []
    print(f"\n{len(load.steps)} steps, {len(load.decisions)} decisions, jobs: {dict(endings)}")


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
        "SELECT approval_request_id, status, decided_by FROM approvals_approvalrequest"
    )
    decided = [(request, status, *json.loads(who)) for request, status, who in stored]
    assert sorted(decided) == sorted(load.decisions)
    assert sorted(request for request, _, _ in decided) == sorted(f"pay-{job}" for job in load.jobs)
    assert plant.rows("SELECT count(*) FROM approvals_vote") == [(len(decided),)]


def check_jobs_and_payments(plant, load):
    paid = [tuple(line.split()) for line in (plant.site.home / "bank").read_text().splitlines()]
    assert len(set(paid)) == len(paid)
    assert {amount for _, amount in paid} == {"60"}
    approved = {request for request, decision, _ in load.decisions if decision == "approved"}
    jobs = plant.rows(
        "SELECT job_id, status, total_cost, message FROM cases_job WHERE job_id = ANY(%s)",
        load.jobs,
    )
    assert {(status, cost) for _, status, cost, _ in jobs} == {("completed", "0.30")}
    for job, _, _, ending in jobs:
        assert (f"pay-{job}" in approved) == (ending != "refused")
        # Killed between redeeming and recording, it may or may not have reached the bank.
        assert ending == "unknown" or ((f"pay-{job}", "60") in paid) == (ending == "paid")
    return Counter(ending for _, _, _, ending in jobs)
