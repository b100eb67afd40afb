"""The compose file, as Docker Compose itself reads it. That needs no engine."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support.live import ROOT, skip_without

pytestmark = pytest.mark.install
REQUIRED = {
    "POSTGRES_PASSWORD": "hunter2",
    "SUPERVAIZE_SECRET_KEY": "k" * 50,
    "SUPERVAIZE_BASE_URL": "https://approvals.example.com",
}
OURS = ("migrate", "web", "workers")


@pytest.fixture
def configured(tmp_path):
    if alone := shutil.which("docker-compose", path=ROOT / ".cache/docker-compose/bin"):
        compose = [alone]
    elif docker := shutil.which("docker"):
        compose = [docker, "compose"]
    else:
        skip_without("Docker Compose")
    shutil.copy(ROOT / "docs/deploy/compose.yaml", tmp_path)

    def read(variables):
        (tmp_path / ".env").write_text("".join(f"{k}={v}\n" for k, v in variables.items()))
        command = [*compose, "config", "--format=json"]
        return subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True)

    return read


def test_every_documented_setting_reaches_every_process(configured):
    manual = (ROOT / "docs/reference/settings.md").read_text()
    names = {*re.findall(r"`(SUPERVAIZE_\w+|DATABASE_URL)`", manual), "FORWARDED_ALLOW_IPS"}
    given = dict.fromkeys(names, "120") | REQUIRED
    services = json.loads(configured(given).stdout)["services"]
    assert "SUPERVAIZE_REQUIRE_MFA" in names
    assert [services[name]["environment"] for name in OURS] == [given] * len(OURS)
    assert services["workers"]["stop_grace_period"] == "2m10s"


def test_the_required_values_are_enough(configured):
    services = json.loads(configured(REQUIRED).stdout)["services"]
    address = "postgresql://supervaize:hunter2@database/supervaize"
    assert {services[name]["environment"]["DATABASE_URL"] for name in OURS} == {address}
    assert services["workers"]["stop_grace_period"] == "1m10s"


@pytest.mark.parametrize("missing", REQUIRED)
def test_a_missing_one_is_named(configured, missing):
    ended = configured({name: value for name, value in REQUIRED.items() if name != missing})
    assert (ended.returncode, missing in ended.stderr) == (1, True)
