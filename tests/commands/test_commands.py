import io
import json
import stat
import subprocess
import sys

import pytest
from django.contrib.auth.models import User
from django.core.management import CommandError

from tests.support.clients import Api, scheduled
from tests.support.live import ROOT
from tests.support.tenant import command, in_process


def listed(*arguments):
    return json.loads(command(*arguments, "--json"))


def test_members_and_keys(db, monkeypatch):
    command("workspace", "create", "acme")
    monkeypatch.setattr(sys, "stdin", io.StringIO("a long password\r\n"))
    command(
        "member",
        "add",
        "acme",
        "ana",
        "--role",
        "Reviewer",
        "--team",
        "a",
        "--team",
        "b",
        "--password-stdin",
    )
    assert User.objects.get().check_password("a long password")
    assert [(row["role"], row["teams"]) for row in listed("member", "list")] == [
        ("reviewer", ["a", "b"])
    ]
    printed = command("key", "create", "acme", "--agent", "x", "--agent", "y")
    api = Api(in_process, printed.removesuffix("\n"))
    assert [agent["slug"] for agent in api.get("/v1/agents")["results"]] == ["x", "y"]
    command("key", "revoke", listed("key", "list", "acme")[0]["id"])
    assert api.get("/v1/agents").status == 401
    command("member", "remove", "acme", "ana")
    assert listed("member", "list") == []


def test_another_workspaces_login_is_not_adopted_unawares(tenant):
    tenant.member("ana")
    command("workspace", "create", "other")
    add = ("member", "add", "other", "ana", "--role", "manager")
    with pytest.raises(CommandError, match="pick another username"):
        command(*add, "--email", "ana@other.example")
    assert listed("member", "list", "other") == []
    assert f"already existed (ana@example.com, member of {tenant.workspace})" in command(*add)


def test_the_whole_of_schedule(tenant, puller, travel):
    case = puller.new_case(puller.new_job(job_id="j"), case_id="c")
    assert puller.post(f"{case}/steps", [scheduled(seconds=0)] * 3).ok
    request = puller.ask(expires_in_hours=1)
    command("schedule", "pause", "acme")
    travel(hours=2)
    assert (tenant.claim(), tenant.run_due_work("expire"), puller.status(request)) == (
        None,
        1,
        "expired",
    )
    command("schedule", "run", "acme", "j", "c", 1)
    assert tenant.finish(tenant.claim(), error="Boom").ok
    command("schedule", "cancel", "acme", "j", "c", 2)
    command("schedule", "reschedule", "acme", "j", "c", 3, "--at", "2020-01-01T01:00:00+01:00")
    states = {
        row["index"]: (row["scheduled_status"], row["held"]) for row in listed("schedule", "list")
    }
    assert states == {1: ("failed", False), 2: ("cancelled", False), 3: ("pending", True)}
    command("schedule", "retry", "acme", "j", "c", 1)
    command("schedule", "resume", "acme")
    command("agent", "freeze", "acme", "--reason", "Looking")
    assert [row["held"] for row in listed("schedule", "list")].count(True) == 2
    command("agent", "unfreeze", "acme")
    assert [tenant.claim()["attempt"] for _ in range(2)] == [1, 2]
    with pytest.raises(CommandError, match="cancelled, not pending"):
        command("schedule", "run", "acme", "j", "c", 2)
    with pytest.raises(CommandError, match="no UTC offset"):
        command("schedule", "reschedule", "acme", "j", "c", 3, "--at", "2029-01-01 10:00")


def test_approvals_list_and_expire(bot, travel):
    bot.ask(title="Clear\x1b[2J\nthe screen")
    assert "Clear\\x1b[2J\\nthe screen" in command("approvals", "list")
    travel(days=4)
    assert command("approvals", "expire") == "Expired 1 request(s).\n"
    assert [row["status"] for row in listed("approvals", "list")] == ["expired"]


def test_a_backup_replaces_no_file_and_a_restore_takes_no_other(db):
    with pytest.raises(CommandError, match="exists already"):
        command("backup", __file__)
    with pytest.raises(CommandError, match="no folder"):
        command("backup", f"{__file__}.missing/backup")
    with pytest.raises(CommandError, match="not a backup"):
        command("restore", __file__)


@pytest.mark.once
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [
        ("member add nowhere ana --role viewer", {}, "no workspace 'nowhere'"),
        ("member add acme ana --role boss", {}, "invalid choice"),
        ("serve --port 0", {"SUPERVAIZE_AGENTS": "acme=missing:agent"}, "cannot be imported"),
        ("work", {"DATABASE_URL": "mysql://x"}, "postgresql://"),
        ("audit verify nothing.jsonl", {"DATABASE_URL": "broken"}, "cannot be read"),
    ],
)
def test_a_failure_is_one_line(tmp_path, arguments, variables, cause):
    program = [sys.executable, ROOT / "manage.py", *arguments.split()]
    ended = subprocess.run(program, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert ended.returncode != 0
    assert (ended.stdout, ended.stderr.count("\n"), cause in ended.stderr) == ("", 1, True), (
        ended.stderr
    )
    for secret in ("secret_key", "supervaize.sqlite3"):
        path = tmp_path / ".supervaize" / secret
        assert not path.exists() or stat.S_IMODE(path.stat().st_mode) == 0o600
