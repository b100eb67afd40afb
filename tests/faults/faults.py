"""The faults. Those that last a while take their seconds as an argument."""

import secrets
import signal
import time
from contextlib import contextmanager, suppress

import psutil

from tests.faults.plant import family, send
from tests.support.live import eventually, kill_tree


def kill_a_web_process(plant):
    with plant.paying():
        plant.kill(eventually(lambda: plant.site.children("web"))[:1])


def kill_serve(plant):
    kill_tree(plant.site.server)
    plant.start_server()


def kill_a_pull_agent(plant):
    with plant.paying():
        plant.kill([plant.replicas.pop(0)])
    plant.replicas.append(plant.start_replica())


def kill_every_q2_worker(plant):
    """An idle one holds the queue's lock, so only a new cluster gets work done."""
    slow = plant.clusters("slow")
    parts = {one: plant.q2_processes(one) for one in (*slow, *plant.clusters("quick"))}
    with plant.paying():
        for of_cluster in parts.values():
            plant.kill(of_cluster["workers"])
    eventually(lambda: all(map(_has_ended, slow)))
    # A quick cluster has no spare worker. If none was idle, it recovers, and is struck again.
    for cluster, of_cluster in parts.items():
        kept = (of_cluster["monitor"], of_cluster["pusher"])
        for _ in range(3):
            if not _ends_within(cluster, seconds=15):
                with suppress(psutil.NoSuchProcess):
                    plant.kill(
                        [one for one in of_cluster["sentinel"].children() if one not in kept]
                    )
    eventually(lambda: all(map(_has_ended, parts)))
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
    with plant.paying():
        plant.workers[0].kill()
        plant.workers[0] = plant.start_worker(0)


def crash_postgresql(plant, seconds=18):
    """The payments end while it is away, so their outcomes have to wait for it."""
    with plant.paying():
        plant.postgres.stop()
    for _ in range(int(seconds / 0.3)):
        refused = plant.offices[0].bot.post("/v1/jobs")
        assert (refused.refusal, refused.headers["Retry-After"]) == ((503, "unavailable"), "1")
        time.sleep(0.3)
    assert (plant.site.answers("/healthz"), plant.site.answers("/readyz")) == (True, False)
    plant.postgres.start()


def rotate_the_secret_key(plant):
    """As the manual has it: no process ever meets a value that it cannot read."""
    environment = plant.site.environment
    old, new = environment["SUPERVAIZE_SECRET_KEY"], secrets.token_hex(32)
    environment["SUPERVAIZE_OLD_SECRET_KEYS"] = new
    plant.restart_one_by_one()
    environment |= {"SUPERVAIZE_SECRET_KEY": new, "SUPERVAIZE_OLD_SECRET_KEYS": old}
    plant.restart_one_by_one()
    plant.run("reencrypt")
    del environment["SUPERVAIZE_OLD_SECRET_KEYS"]
    plant.restart_one_by_one()


def terminate_workers_and_agents(plant, seconds=7):
    """A service manager signals every process of one, and only the first process of the other."""
    first, *others = leaving = [*plant.workers, *plant.replicas]
    # A replica that the last fault started may still be importing, with no handler yet.
    eventually(lambda: all(psutil.Process(one.pid).net_connections() for one in plant.replicas))
    with plant.paying():
        send(signal.SIGTERM, [*family(first), *others])
        time.sleep(seconds)
    statuses = [process.wait(60) for process in leaving]
    assert statuses == [0] * 4, statuses
    plant.replicas = [plant.start_replica() for _ in range(2)]
    plant.workers = [plant.start_worker(place) for place in range(2)]


def pause_everything(plant, seconds=12):
    everything = (plant.site.server, *plant.workers, *plant.replicas)
    with plant.paying(), _stopped(family(*everything)):
        time.sleep(seconds)


def pause_one_host(plant, seconds=6):
    with plant.paying(), _stopped(family(plant.workers[0], plant.replicas[0])):
        time.sleep(seconds)


def freeze_postgresql(plant, seconds=13):
    with plant.paying(), _stopped(family(plant.postgres)):
        time.sleep(seconds)
        assert plant.site.answers("/healthz")


def freeze_the_agents(plant, seconds=2):
    """Across two web processes, while payments are under way and more are being redeemed."""
    with plant.paying():
        for tenant, scope in zip(plant.offices, ("/v1", "/v1/agents/payer"), strict=True):
            assert tenant.manager.post(f"{scope}/freeze", {"reason": "A fault"}).ok
    count = "SELECT count(*) FROM approvals_redemption WHERE NOT by_server"
    redeemed = plant.rows(count)
    time.sleep(seconds)
    assert plant.rows(count) == redeemed
    for tenant, scope in zip(plant.offices, ("/v1", "/v1/agents/payer"), strict=True):
        assert tenant.manager.post(f"{scope}/unfreeze").ok


def cut_connections(plant):
    with plant.paying():
        plant.rows(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )


def step_the_clocks(plant, seconds=4):
    """One host's goes half a minute ahead. Then the others' do, and the database's with them."""
    with plant.paying():
        for clock in (plant.own_clock, plant.clock):
            clock.step(30)
            time.sleep(seconds)
    ((told,),) = plant.rows("SELECT extract(epoch FROM now())::float")
    assert told - time.time() > 25


def wedge_the_clusters(plant):
    """Only idle workers are killed, so the payment goes on while its cluster is replaced."""
    with plant.paying():
        wedged = plant.clusters("slow")
        paying = {int(pid) for _, pid, _ in plant.bank("held")}
        workers = [worker for one in wedged for worker in plant.q2_processes(one)["workers"]]
        plant.kill([worker for worker in workers if worker.pid not in paying])
        eventually(lambda: all(map(_has_ended, wedged)))


def _has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def _ends_within(process, seconds):
    deadline = time.monotonic() + seconds
    eventually(lambda: _has_ended(process) or time.monotonic() > deadline)
    return _has_ended(process)


@contextmanager
def _stopped(processes):
    send(signal.SIGSTOP, processes)
    try:
        yield
    finally:
        send(signal.SIGCONT, processes)
