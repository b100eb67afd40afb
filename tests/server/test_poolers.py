"""Behind a real PgBouncer, the server works or says at once why it cannot."""

import os
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.clients import refund
from tests.support.live import eventually, skip_without
from tests.support.postgres import free_port

pytestmark = [pytest.mark.postgresql, pytest.mark.slow]
PROGRAM = Path("/usr/sbin/pgbouncer")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def behind_pgbouncer(site, **settings):
    if not PROGRAM.exists():
        skip_without("PgBouncer")
    direct, port = urlsplit(site.environment["DATABASE_URL"]), free_port()
    settings |= {"listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": ""}
    lines = ["[databases]", f"* = host=127.0.0.1 port={direct.port} user=postgres", "[pgbouncer]"]
    lines += ["auth_type = any", "default_pool_size = 50"]
    lines += [f"{name} = {value}" for name, value in settings.items()]
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as file:
        print(*lines, sep="\n", file=file, flush=True)
        Path(file.name).chmod(0o644)
        # It refuses to run as root.
        pooler = subprocess.Popen(
            [PROGRAM, file.name], user="nobody" if os.geteuid() == 0 else None
        )
        try:
            eventually(lambda: is_listening(port))
            site.environment["DATABASE_URL"] = (
                f"postgresql://postgres@127.0.0.1:{port}{direct.path}"
            )
            yield
        finally:
            pooler.kill()
            pooler.wait()


@pytest.mark.parametrize(
    "settings",
    [
        {"pool_mode": "transaction"},
        {"pool_mode": "transaction", "server_round_robin": 1, "min_pool_size": 3},
        {"pool_mode": "statement"},
    ],
)
def test_a_pooler_that_shares_sessions_is_refused_with_the_reason(own_site, settings):
    with behind_pgbouncer(own_site, **settings):
        for command in (["serve", "--port", own_site.port], ["work"], ["migrate"]):
            said, status = own_site.run(*command)
            assert (status, "pooler in session mode" in said, "Traceback" in said) == (
                1,
                True,
                False,
            )


def test_a_pooler_in_session_mode_works(own_site):
    with behind_pgbouncer(own_site, pool_mode="session"):
        own_site.serve()
        tenant = own_site.workspace()
        for _ in range(3):
            request = tenant.bot.ask(action=refund())
            assert tenant.manager.decide(request, "approved").ok
            assert tenant.bot.redeem(request, refund())["first"]
        lapsing = tenant.bot.ask(expires_in_hours=0.0003)
        assert tenant.bot.get(f"{lapsing}?wait=30")["status"] == "expired"
