"""What an operator relies on, against real processes."""

import fcntl
import json
import secrets
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.databases import new_database
from tests.support.clients import Api
from tests.support.live import Installation, eventually, kill_tree, stop

MEBIBYTE = b" " * 2**20


@pytest.mark.slow
def test_a_backup_taken_under_writes_restores_whole(site, live, tmp_path):
    case, backup, acknowledged = live.bot.new_case(), tmp_path / "backup", []
    content, binary = bytes(range(256)), {"Content-Type": "application/octet-stream"}
    file = "/v1/files/" + live.bot.post("/v1/files?name=a", content, headers=binary)["file_id"]
    with ThreadPoolExecutor(1) as pool:
        acknowledged += live.bot.post(f"{case}/steps", [{"cost": 1}] * 3).ok
        backing_up = pool.submit(site.run, "backup", backup)
        while not backing_up.done() and len(acknowledged) < 900:
            acknowledged += live.bot.post(f"{case}/steps", [{"cost": 1}] * 3).ok
    assert backing_up.result()[1] == 0, backing_up.result()
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600

    key = (site.home / "secret_key").read_text()
    restored = Installation(
        tmp_path, **new_database(tmp_path, migrated=False), SUPERVAIZE_SECRET_KEY=key
    )
    try:
        assert restored.run("restore", "--no-freeze", backup) == (f"Restored {backup}.\n", 0)
        with pytest.raises(AssertionError, match="not empty"):
            restored.command("restore", backup)
        restored.serve("--no-workers")
        bot = Api(restored.send, live.bot.key)
        steps = bot.steps(case)
        assert (steps, len(steps) % 3) == (acknowledged[: max(len(steps), 3)], 0)
        assert bot.get(case)["total_cost"] == str(len(steps))
        assert (
            restored.send("GET", file, None, {"Authorization": f"Bearer {bot.key}"}).content
            == content
        )
        assert bot.post(f"{case}/steps", {})["index"] == len(steps) + 1
    finally:
        restored.close()


@pytest.mark.slow
@pytest.mark.postgresql
def test_a_restore_killed_before_its_freeze_is_not_served(site, live, tmp_path):
    backup, damaged = tmp_path / "backup", tmp_path / "damaged"
    site.command("backup", backup)
    damaged.write_bytes(backup.read_bytes()[:2000])
    restored = Installation(tmp_path, **new_database(tmp_path, migrated=False))
    url, loaded = restored.environment["DATABASE_URL"], "SELECT to_regclass('cases_job')"
    try:
        assert "pg_restore failed" in restored.run("restore", damaged)[0]
        with (tmp_path / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # Holds the restore just after its rows are committed.
            restoring = restored.spawn("-m", "supervaize", "restore", backup)
            with psycopg.connect(url, autocommit=True) as link:
                eventually(lambda: link.execute(loaded).fetchone()[0])
            kill_tree(restoring)
        for command in (["workspace", "list"], ["work"], ["serve", "--port", restored.port]):
            printed, status = restored.run(*command)
            assert (status, "has not finished" in printed) == (1, True)
    finally:
        restored.close()


def test_files_move_out_of_sqlite(own_site, tmp_path_factory):
    source, content = Installation(tmp_path_factory.mktemp("source")), bytes(range(256))
    try:
        source.run("migrate")
        headers = {"Authorization": f"Bearer {source.workspace().bot.key}"}
        source.serve("--no-workers")
        file = source.send("POST", "/v1/files?name=a", content, headers).json()
        source.command("backup", source.home / "backup")
    finally:
        source.close()
    own_site.environment["SUPERVAIZE_SECRET_KEY"] = (source.home / "secret_key").read_text()
    assert "is frozen. Its last event is at" in own_site.command("restore", source.home / "backup")
    own_site.serve("--no-workers")
    assert own_site.send("GET", f"/v1/files/{file['file_id']}", None, headers).content == content
    assert own_site.send("GET", "/v1/agents/bot", None, headers).json()["frozen"] is True


@pytest.mark.once
def test_a_restore_under_another_secret_key_says_so(own_site, tmp_path_factory):
    own_site.workspace()
    own_site.command("audit", "key")
    own_site.command("backup", own_site.home / "backup")
    elsewhere = Installation(tmp_path_factory.mktemp("elsewhere"))
    printed, status = elsewhere.run("restore", own_site.home / "backup")
    elsewhere.close()
    assert (status, "under another secret key" in printed) == (1, True)


@pytest.mark.parametrize("chunked", [False, True])
def test_an_oversized_body_is_refused_without_reading_the_rest(site, live, chunked):
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {2**40}"
    head = f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {live.bot.key}"
    with socket.create_connection(("127.0.0.1", site.port), 30) as line:
        line.sendall(f"{head}\r\n{framing}\r\n\r\n".encode())
        if chunked:
            line.sendall(b"100000\r\n%s\r\n" % MEBIBYTE * 8 + b"1\r\n \r\n")
        reply = line.makefile("rb").read()
    assert (reply.split()[1], b'"too_large"' in reply) == (b"413", True)


def test_a_chunked_body_is_read(site, live):
    pieces, headers = (
        iter([b'{"job_id":', b' "chunked"}']),
        {"Authorization": f"Bearer {live.bot.key}"},
    )
    assert site.http.post("/v1/jobs", content=pieces, headers=headers).json()["job_id"] == "chunked"


@pytest.mark.once
def test_behind_https_checks_pass_and_logs_hold_nothing_private(own_site):
    site, private = own_site, f"private-{secrets.token_hex(8)}"
    site.environment |= {
        "SUPERVAIZE_BASE_URL": "https://supervaize.example.com",
        "SUPERVAIZE_LOG_REQUESTS": "yes",
    }
    assert site.run("check", "--deploy", "--fail-level=WARNING")[1] == 0
    site.serve()
    tenant, proxied = site.workspace(), {"Host": "supervaize.example.com"}
    assert site.http.get("/admin/login/", headers=proxied).status_code == 301
    login = site.http.get("/admin/login/", headers={**proxied, "X-Forwarded-Proto": "https"})
    assert ("Secure" in login.headers["Set-Cookie"], login.status_code) == (True, 200)

    bot = tenant.bot
    assert bot.put(
        "/v1/agents/bot", {"methods": {"job_start": {}}, "webhook_url": f"{site.url}/{private}"}
    ).ok
    job = tenant.start("bot", card=private)
    eventually(lambda: tenant.manager.get("/v1/calls")["results"][0]["error"])
    request = bot.ask(bot.new_case(job, case_id=private), title=private, payload={private: 1})
    assert bot.get(request)["review_url"].startswith("https://supervaize.example.com/admin/")
    refused = bot.post(f"{job}/cases/{private}/steps", {"cost": private})
    assert Api(site.send, private).get("/v1/jobs").status == 401
    assert stop(site.server) == 0

    log = site.log.read_text()
    for secret in (private, bot.key, (site.home / "secret_key").read_text()):
        assert secret not in log
    lines = [json.loads(line) for line in log.splitlines() if not line.startswith("Supervaize is")]
    (line,) = [line for line in lines if line.get("request_id") == refused.headers["X-Request-ID"]]
    assert (line["method"], line["status"]) == ("POST", 400)
