"""A database that is locked, read-only or damaged."""

import os
import shutil
import sqlite3
import time
from contextlib import closing

import psycopg
import pytest

from supervaize.protocol.errors import Invalid
from supervaize.server import backups
from tests.databases import is_postgresql, new_database
from tests.support.live import Installation, eventually
from tests.support.postgres import free_port


def test_a_long_lock_replaces_nothing(own_site):
    own_site.serve()
    if is_postgresql():
        link = psycopg.connect(own_site.environment["DATABASE_URL"])
        link.execute("LOCK TABLE scheduling_work, scheduling_workerpulse")
    else:
        link = sqlite3.connect(own_site.home / "supervaize.sqlite3", timeout=30)
        link.execute("BEGIN IMMEDIATE")
    with closing(link):
        time.sleep(16)
        assert (own_site.answers("/healthz"), own_site.answers("/readyz")) == (True, False)
    eventually(lambda: own_site.answers("/readyz"))
    assert "Replacing" not in own_site.log.read_text()


@pytest.mark.postgresql
def test_a_read_only_database_is_a_503_until_it_is_not(own_site):
    url = own_site.environment["DATABASE_URL"]
    bot = own_site.workspace().bot

    def set_read_only(value):
        name = url.rpartition("/")[2]
        with psycopg.connect(f"{url.rpartition('/')[0]}/postgres", autocommit=True) as link:
            link.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    # With a first host that is down, as after a failover.
    own_site.environment["DATABASE_URL"] = url.replace("@", f"@127.0.0.1:{free_port()},")
    own_site.environment["DATABASE_URL"] += "?target_session_attrs=any"
    own_site.serve("--no-workers")
    set_read_only("on")
    assert bot.post("/v1/jobs").refusal == (503, "unavailable")
    assert "read-only" in own_site.http.get("/readyz").text
    set_read_only("off")
    assert bot.post("/v1/jobs").ok


@pytest.mark.postgresql
@pytest.mark.parametrize("version", [9, 99])
def test_only_the_servers_own_version_of_pg_dump_is_used(
    db, tenant, tmp_path, monkeypatch, version
):
    other = tmp_path / "pg_dump"
    other.write_text(f"#!/bin/sh\necho 'pg_dump (PostgreSQL) {version}.1'\n")
    other.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(backups, "_VERSIONED_FOLDERS", [])
    with pytest.raises(Invalid, match=f"pg_dump is version {version}, and the server is"):
        backups.back_up(tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.postgresql
def test_the_matching_pg_dump_is_found_behind_another(own_site):
    own_site.workspace()
    other = own_site.home / "pg_dump"
    other.write_text("#!/bin/sh\necho 'pg_dump (PostgreSQL) 99.1'\n")
    other.chmod(0o700)
    own_site.environment["PATH"] = f"{own_site.home}:{os.environ['PATH']}"
    assert "workspaces: 1" in own_site.run("backup", "out")[0]


def test_a_backup_says_what_it_holds_and_is_never_empty(own_site, tmp_path_factory):
    home = tmp_path_factory.mktemp("wrong")
    wrong = Installation(home, **new_database(home, migrated=False))
    for site in (wrong, own_site):
        printed, status = site.run("backup", "out")
        assert (status, "Check SUPERVAIZE_HOME" in printed) == (1, True)
    wrong.close()
    own_site.workspace()
    assert (
        "workspaces: 1, jobs: 0, requests: 0, audit events: 1" in own_site.run("backup", "out")[0]
    )


@pytest.mark.once
def test_a_damaged_file_is_not_backed_up(own_site):
    own_site.run("workspace", "create", "acme")
    path = own_site.home / "supervaize.sqlite3"
    with closing(sqlite3.connect(path)) as link:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'cases_step'"
        offset = (link.execute(query).fetchone()[0] - 1) * 4096
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xff" * 100)
    printed, status = own_site.run("backup", "out")
    assert (status, "damaged" in printed, (own_site.home / "out").exists()) == (1, True, False)


@pytest.mark.postgresql
def test_a_backup_puts_no_passphrase_on_a_command_line(own_site):
    own_site.workspace()
    spy, real = (
        own_site.home / "pg_dump",
        shutil.which("pg_dump", path=own_site.environment["PATH"]),
    )
    spy.write_text(f'#!/bin/sh\necho "$@" >> "$0.log"\nexec {real} "$@"\n')
    spy.chmod(0o700)
    own_site.environment["PATH"] = f"{own_site.home}:{os.environ['PATH']}"
    address = own_site.environment["DATABASE_URL"]
    own_site.environment["DATABASE_URL"] += f"{'&' if '?' in address else '?'}sslpassword=hush"
    assert own_site.run("backup", own_site.home / "out")[1] == 0
    logged = (own_site.home / "pg_dump.log").read_text()
    assert ("--dbname" in logged, "hush" in logged) == (True, False)
