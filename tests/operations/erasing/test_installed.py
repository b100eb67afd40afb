"""Erasing in a running installation: its files, its backups, a real crash, and a race."""

import itertools
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest

from tests.support.customers import paid, payment_for, write_everywhere
from tests.support.live import all_at_once, eventually
from tests.support.postgres import find_binaries

ANN = "ann@x.example"


def stored_bytes(site):
    """SQLite's own files, or a dump of PostgreSQL, and a new backup of either."""
    backup = site.home / f"backup-{len(list(site.home.iterdir()))}"
    assert site.run("backup", backup)[1] == 0
    if "DATABASE_URL" in site.environment:
        read = [find_binaries() / "pg_restore", "-f-", backup]
        return subprocess.run(read, capture_output=True, check=True).stdout
    return b"".join(file.read_bytes() for file in (backup, *site.home.glob("supervaize.sqlite3*")))


def erasing_ann(site, tenant, has_ended):
    """An erasure to run beside other threads, which stop once it has ended."""

    def erase():
        try:
            return site.run("erase", tenant.slug, "--matching", ANN, "--reason", "Asked")
        finally:
            has_ended.set()

    return erase


def test_neither_a_backup_nor_the_databases_files_hold_a_trace(own_site):
    site, tenant = own_site, own_site.workspace()
    site.serve()
    write_everywhere(tenant, ANN)
    for number in range(30):
        paid(tenant, f"{ANN if number % 2 else 'ben'} {'x' * number * 50}")
    assert ANN.encode() in stored_bytes(site)
    order = ("erase", tenant.slug, "--matching", ANN, "--reason", "Asked")
    killed = site.spawn("-m", "supervaize", *order)
    eventually(
        lambda: any(
            one.get("erased") for one in tenant.manager.get("/v1/audit?limit=50")["results"]
        )
    )
    killed.kill()
    killed.wait()
    printed, status = site.run(*order)
    assert (status, "Left alone" in printed) == (0, False), printed
    stored = stored_bytes(site)
    assert (
        ANN.encode() in stored,
        ANN.encode().hex().encode() in stored,
        b"ben xxx" in stored,
    ) == (False, False, True)
    (site.home / "export").write_text(site.run("audit", "export", tenant.slug)[0])
    assert "was erased" in site.run("audit", "verify", site.home / "export")[0]
    assert (
        tenant.manager.account.erase_sync(matching=["ben"], reason="Asked", dry_run=True).open_count
        == 15
    )


@pytest.mark.parametrize("turn", range(3))
def test_an_id_is_never_free_while_it_is_erased(site, live, turn):
    paid(live, ANN, approval_request_id="r")

    def ask_again():
        return {
            live.bot.try_to_ask(approval_request_id="r", **payment_for(ANN)).status
            for _ in range(40)
        }

    _, *statuses = all_at_once(
        lambda: site.command("erase", live.slug, "--request", "r", "--reason", "Asked"),
        ask_again,
        ask_again,
    )
    assert set().union(*statuses) <= {200, 409}
    assert live.bot.try_to_ask(approval_request_id="r").refusal == (409, "already_redeemed")


def test_no_budget_is_given_back_while_its_accounts_are_keyed(site, live):
    paid(live, ANN)
    budget = {"limit": 1, "hours": 24, "per": "to"}
    assert live.manager.put("/v1/policies/One", {"effect": "approve", "budget": budget}).ok
    approved, has_ended = [], threading.Event()

    def ask(payee):
        action = {"name": "pay", "arguments": {"to": f"payee {payee}"}}
        if live.bot.try_to_ask(action=action)["status"] == "approved":
            approved.append(payee)

    def keep_asking():
        for payee in itertools.takewhile(lambda _: not has_ended.is_set(), itertools.count()):
            ask(payee), ask(payee // 2)

    ask(0)
    (printed, status), *_ = all_at_once(
        erasing_ann(site, live, has_ended), keep_asking, keep_asking
    )
    assert (status, "Erased 1 request" in printed) == (0, True), printed
    for payee in list(approved):
        ask(payee)
    assert sorted(approved) == list(range(max(approved) + 1))


def test_another_connections_checkpoint_does_not_fail_an_erasure(own_site):
    site, tenant = own_site, own_site.workspace()
    site.serve("--no-workers")
    paid(tenant, ANN)
    has_ended = threading.Event()

    def checkpoint():
        for file in site.home.glob("supervaize.sqlite3"):
            with closing(sqlite3.connect(file)) as link:
                while not has_ended.wait(0.001):
                    link.execute("PRAGMA wal_checkpoint(FULL)")

    (printed, status), _ = all_at_once(erasing_ann(site, tenant, has_ended), checkpoint)
    assert (status, ANN.encode() in stored_bytes(site)) == (0, False), printed


def test_short_reads_that_overlap_do_not_fail_an_erasure(own_site):
    site, tenant = own_site, own_site.workspace()
    site.serve("--no-workers")
    paid(tenant, ANN)
    has_ended = threading.Event()

    def read(delay):
        has_ended.wait(delay)
        for file in site.home.glob("supervaize.sqlite3"):
            with closing(sqlite3.connect(file)) as link:
                while not has_ended.is_set():
                    link.execute("BEGIN").execute("SELECT * FROM workspaces_workspace").fetchall()
                    has_ended.wait(0.4)
                    link.rollback()

    def write():
        neighbour = site.workspace()
        while not has_ended.wait(0.1):
            assert neighbour.bot.try_to_ask().ok

    (printed, status), *_ = all_at_once(
        erasing_ann(site, tenant, has_ended), lambda: read(0), lambda: read(0.2), write
    )
    assert (status, ANN.encode() in stored_bytes(site)) == (0, False), printed


def test_a_long_read_holds_up_an_erasure_and_no_writer(own_site):
    site, tenant, neighbour = own_site, own_site.workspace(), own_site.workspace()
    if "DATABASE_URL" in site.environment:
        pytest.skip("Only SQLite has a log to empty.")
    site.serve("--no-workers")
    paid(tenant, ANN, approval_request_id="r")
    with closing(sqlite3.connect(site.home / "supervaize.sqlite3")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM workspaces_workspace").fetchall()
        order = ("erase", tenant.slug, "--request", "r", "--reason", "Asked")
        erasing = site.spawn("-m", "supervaize", *order)
        eventually(lambda: tenant.bot.get("/v1/approvals/r").status != 200)
        for _ in range(10):
            time.sleep(0.2)
            assert neighbour.bot.try_to_ask().ok
        assert erasing.poll() is None
    assert (erasing.wait(), ANN.encode() in stored_bytes(site)) == (0, False)
