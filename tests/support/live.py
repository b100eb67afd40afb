"""Real installations: their own processes, on the database that the run is for."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx
import psutil
import pytest

from supervaize.sdk import Account
from tests.databases import new_database
from tests.support.clients import Api, unique
from tests.support.postgres import free_port

ROOT = Path(__file__).resolve().parents[2]
PASSWORD = "correct horse battery"
_INSTALLED_BY = {
    "A C compiler": "apt-get install gcc libc6-dev",
    "Chromium": "apt-get install chromium-headless-shell",
    "axe-core": "apt-get install npm && make test-slow",
    "Docker Compose": "apt-get install docker-compose-plugin",
    "Firefox": "apt-get install firefox-esr",
    "PgBouncer": "apt-get install pgbouncer",
    "PostgreSQL": "apt-get install postgresql",
    "curl": "apt-get install curl",
    "nginx": "apt-get install nginx-light",
    "node": "apt-get install nodejs",
}


def eventually(check, timeout=60):
    """Polls until `check` gives something true, less often as time passes, and returns that."""
    deadline, gap = time.monotonic() + timeout, 0.03
    while not (found := check()):
        assert time.monotonic() < deadline, f"still {found!r} after {timeout} s"
        time.sleep(gap)
        gap = min(gap * 1.5, 0.3)
    return found


def all_at_once(*calls):
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def skip_without(what):
    reason = f"{what} is not installed. To install it: {_INSTALLED_BY[what]}"
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for member in [parent, *parent.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Installation:
    def __init__(self, home, postgres=None, python=sys.executable, **variables):
        self.home, self.port, self.python = Path(home), free_port(), python
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.home / "log"
        self.log.touch()
        ours = ("SUPERVAIZE_", "DATABASE_URL", "DJANGO_")
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(ours)},
            "SUPERVAIZE_HOME": str(self.home),
            "SUPERVAIZE_BASE_URL": self.url,
            "SUPERVAIZE_OUTBOUND_ALLOW": "127.0.0.1",
            "SUPERVAIZE_LEASE_SECONDS": "3",
            "SCRATCH": str(self.home),
            "PYTHONPATH": str(ROOT),
            **variables,
        }
        self.http = httpx.Client(base_url=self.url, timeout=70, limits=httpx.Limits())
        self._processes = []
        if postgres:
            self.environment["DATABASE_URL"] = postgres.create_database()
        self._one_command = threading.Lock()

    @cached_property
    def _command_runner(self):
        return self.spawn("-m", "tests.support.command_runner", stdin=-1, stdout=-1)

    def spawn(self, *arguments, program=None, variables=None, **options):
        with self.log.open("ab") as log:
            options = {"stdout": log, "stderr": log, "cwd": self.home, **options}
            environment = {**self.environment, **(variables or {})}
            command = [program or self.python, *map(str, arguments)]
            process = subprocess.Popen(command, env=environment, **options)
        self._processes.append(process)
        return process

    def command(self, *arguments, stdin=""):
        """Runs a management command in a process that stays, which saves starting Django."""
        order = json.dumps([[*map(str, arguments)], stdin]).encode() + b"\n"
        with self._one_command:  # Or threads would read each other's answers.
            self._command_runner.stdin.write(order)
            self._command_runner.stdin.flush()
            line = self._command_runner.stdout.readline()
        assert line, self.log.read_text()
        return json.loads(line)

    def run(self, *arguments):
        """Runs `supervaize` as an operator would. Returns what it printed, and its exit status."""
        process = self.spawn("-m", "supervaize", *arguments, stdout=-1, stderr=subprocess.STDOUT)
        return process.stdout.read().decode(), process.wait()

    def serve(self, *flags, ready="/readyz"):
        self.server = self.spawn("-m", "supervaize", "serve", "--port", self.port, *flags)
        eventually(lambda: self.answers("/healthz" if "--no-workers" in flags else ready))
        return self.server

    def demo(self, *launcher):
        """Returns what the demo prints, by label: Address, Username, Password and the variables."""
        program, *arguments = launcher or (sys.executable, "-m", "supervaize")
        self.server = self.spawn(
            *arguments, "demo", "--port", self.port, program=program, stdout=-1
        )
        printed = {}
        for line in self.server.stdout:
            printed.update(re.findall(r"(\w+)(?:: +|=)(\S+)$", line.decode()))
            if "SUPERVAIZE_API_KEY" in printed:
                return printed
        raise AssertionError(self.log.read_text())

    def answers(self, path):
        assert self.server.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get(path).status_code == 200

    def children(self, name, parent=None):
        started = psutil.Process((parent or self.server).pid).children()
        return [child for child in started if name in child.cmdline()]

    def workspace(self, slug=None):
        return LiveTenant(self, slug or unique("tenant"))

    def send(self, method, path, content, headers):
        return self.http.request(method, path, content=content, headers=headers)

    def close(self):
        self.http.close()
        for process in self._processes:
            if process.poll() is None:
                kill_tree(process)
            for stream in (process.stdin, process.stdout):
                if stream:
                    stream.close()
        print(self.log.read_text()[-6000:], file=sys.stderr)


class LiveTenant:
    def __init__(self, site, slug):
        self.site, self.slug = site, slug
        site.command("workspace", "create", slug)

    def _key(self, *flags):
        api = Api(self.site.send, self.site.command("key", "create", self.slug, *flags).strip())
        api.account = Account(self.site.url, api.key)
        api.variables = {"SUPERVAIZE_URL": self.site.url, "SUPERVAIZE_API_KEY": api.key}
        return api

    def agent_key(self, *slugs):
        return self._key("--agent", *slugs, "--answer-for-users")

    def member(self, name, role="reviewer", teams=()):
        username = f"{name}-{self.slug[-4:]}"
        flags = [flag for team in teams for flag in ("--team", team)]
        flags += ["--role", role, "--password-stdin"]
        self.site.command("member", "add", self.slug, username, *flags, stdin=PASSWORD)
        api = self._key("--user", username)
        api.username = username
        return api

    @cached_property
    def bot(self):
        return self.agent_key("bot")

    @cached_property
    def manager(self):
        return self.member("manager", "manager")

    def pending(self, job=None, count=1):
        query = "/v1/approvals?status=pending" + (f"&job_id={job.split('/')[-1]}" if job else "")
        eventually(lambda: len(self.manager.get(query)["results"]) >= count)
        found = self.manager.get(query)["results"]
        return [f"/v1/approvals/{request['approval_request_id']}" for request in found]

    def start(self, agent, **fields):
        return (
            "/v1/jobs/"
            + self.manager.post(f"/v1/agents/{agent}/jobs", {"fields": fields})["job_id"]
        )

    def ended(self, job):
        endings = ("completed", "failed", "cancelled")
        eventually(lambda: self.manager.status(job) in endings)
        return self.manager.get(job).ok


def stop(process):
    process.send_signal(signal.SIGTERM)
    return process.wait(30)


@pytest.fixture
def own_site(tmp_path):
    """An installation that is not started, for a test that kills or reconfigures it."""
    site = Installation(tmp_path, **new_database(tmp_path))
    yield site
    site.close()


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """One running installation, which hosts the test agents in the workspace "hosting"."""
    hosted = "hosting=tests.support.agents:agent,hosting=tests.support.agents:bystander"
    home = tmp_path_factory.mktemp("site")
    shared = Installation(home, **new_database(home), SUPERVAIZE_AGENTS=hosted)
    shared.hosting = shared.workspace("hosting")
    shared.serve()
    yield shared
    shared.close()


@pytest.fixture
def live(site):
    return site.workspace()


def traced(site, job):
    """What the test agent has noted for this job, in order."""
    path = site.home / f"{job.split('/')[-1]}.trace"
    return path.read_text().split() if path.exists() else []


def pull_agent(tenant, concurrency=4):
    variables = tenant.agent_key("actor").variables
    process = tenant.site.spawn("-m", "tests.support.agents", concurrency, variables=variables)
    eventually(lambda: tenant.manager.get("/v1/agents/actor")["transport"] == "pull")
    return process


def only_case(tenant, job):
    (case,) = tenant.manager.get(f"{job}/cases")["results"]
    return f"{job}/cases/{case['case_id']}"


def listens(process, url):
    assert process.poll() is None, "it ended; the installation's log says why"
    with suppress(httpx.TransportError):
        return httpx.get(url).is_success


class _Session(httpx.Client):
    def submit(self, address, typed):
        address = self.get(address, follow_redirects=True).url
        reply = self.post(address, data={**typed, "csrfmiddlewaretoken": self.cookies["csrftoken"]})
        assert reply.status_code == 302, reply.text

    def link(self, address, text):
        return re.search(
            rf'href="([^"]+)">{re.escape(text)}<', self.get(address, follow_redirects=True).text
        )[1]


@contextmanager
def signed_in(site, member, password=PASSWORD):
    """The admin over plain HTTP, with no browser."""
    with _Session(base_url=site.url) as session:
        session.submit("/admin/login/", {"username": member.username, "password": password})
        yield session
