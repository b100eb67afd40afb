"""The installation that faults are made in."""

import secrets
import shutil
import signal
import struct
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.faults.payer import TOKEN
from tests.faults.served import Served
from tests.support.clients import unique
from tests.support.live import Installation, eventually, signed_in, skip_without, stop
from tests.support.postgres import Postgres, find_binaries

WORKERS = 2


class Clock:
    """The time that some processes are told, through `clock.c`."""

    def __init__(self, path):
        if not shutil.which("cc"):
            skip_without("A C compiler")
        library, source = path.with_suffix(".so"), Path(__file__).with_name("clock.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self._path, self._ahead = path, 0
        path.write_bytes(struct.pack("q", 0))
        self.variables = {"LD_PRELOAD": str(library), "CLOCK_AHEAD": str(path)}

    def step(self, seconds):
        self._ahead += seconds
        with self._path.open("r+b") as file:
            file.write(struct.pack("q", self._ahead))


class Plant:
    """Two web processes, two `work` processes, a hosted agent and two replicas of a pull agent."""

    def __init__(self, home):
        if not find_binaries():
            skip_without("PostgreSQL")
        self._clocks = tempfile.TemporaryDirectory()
        # PostgreSQL may run as another user.
        Path(self._clocks.name).chmod(0o755)
        # The first `work` process has one, as if on a host of its own. The rest share the other.
        self.own_clock, self.clock = (Clock(Path(self._clocks.name, name)) for name in "ab")
        self.postgres = postgres = Postgres(durable=True, variables=self.clock.variables)
        self.killed = set()
        self.site = site = Installation(
            home,
            postgres,
            SUPERVAIZE_AGENTS="hosted=tests.faults.payer:agent",
            SUPERVAIZE_WORKERS=str(WORKERS),
            SUPERVAIZE_SECRET_KEY=secrets.token_hex(32),
            **self.clock.variables,
        )
        site.command("migrate")
        self.offices = [site.workspace("hosted"), site.workspace("pulled")]
        self.served = Served(site)
        self._replica_key = self.offices[1].agent_key("payer")

    def start(self):
        self.start_server()
        self.workers = [self.start_worker(place) for place in range(2)]
        self.replicas = [self.start_replica() for _ in range(2)]
        self.served.start()
        puller = self.offices[1].manager
        eventually(lambda: puller.get("/v1/agents/payer")["transport"] == "pull")
        for tenant in self.offices:
            with signed_in(self.site, tenant.manager) as browser:
                page = browser.link("/admin/cases/agent/", "Payer")
                browser.submit(page, {"value:TOKEN": TOKEN})

    def start_server(self):
        self.site.serve("--no-workers", "--web-processes", 2)

    def close(self):
        self.site.close()
        self.served.bank.close()
        self.postgres.remove()
        self._clocks.cleanup()

    def kill(self, processes):
        self.killed |= {process.pid for process in processes}
        send(signal.SIGKILL, processes)

    def bank(self, event):
        """Each request, process and amount that the payer has noted under this event."""
        path = self.site.home / event
        return (
            [tuple(line.split()) for line in path.read_text().splitlines()] if path.exists() else []
        )

    @contextmanager
    def paying(self, *tenants):
        """Keep a payment of each of these workspaces in the middle of its function."""

        def is_held(tenant):
            paid = {request for request, *_ in self.bank("paid")}
            return any(
                request.startswith(f"pay-{tenant}")
                and request not in paid
                and int(pid) not in self.killed
                for request, pid, _ in self.bank("held")
            )

        hold = self.site.home / unique("hold")
        (self.site.home / "held").write_text("")
        hold.touch()
        try:
            eventually(lambda: all(map(is_held, tenants or ("hosted", "pulled"))), timeout=120)
            yield
        finally:
            hold.unlink()

    def start_worker(self, place):
        variables = None if place else self.own_clock.variables
        worker = self.site.spawn("-m", "supervaize", "work", stdout=-1, variables=variables)
        assert worker.stdout.readline() == b"Workers are running.\n"
        return worker

    def start_replica(self):
        return self.site.spawn("-m", "tests.faults.payer", variables=self._replica_key.variables)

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
        # Not by pid alone, since pids wrap round in a long run.
        in_order = sorted(sentinel.children(), key=lambda child: (child.create_time(), child.pid))
        *workers, monitor, pusher = in_order
        return {"sentinel": sentinel, "workers": workers, "monitor": monitor, "pusher": pusher}

    def restart_one_by_one(self):
        for place, worker in enumerate(self.workers):
            stop(worker)
            self.workers[place] = self.start_worker(place)
        stop(self.site.server)
        self.start_server()

    def rows(self, sql, *values):
        with psycopg.connect(self.site.environment["DATABASE_URL"]) as link:
            return link.execute(sql, values).fetchall()

    def finished_jobs(self):
        query = "SELECT split_part(job_id, '-', 1) FROM cases_job WHERE finished_at IS NOT NULL"
        return Counter(tenant for (tenant,) in self.rows(f"{query} AND NOT implicit"))


def family(*processes):
    parents = [psutil.Process(process.pid) for process in processes]
    return [member for parent in parents for member in (parent, *parent.children(recursive=True))]


def send(number, processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
