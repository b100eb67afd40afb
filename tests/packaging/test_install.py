import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from functools import partial
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from tests.support.live import ROOT, Installation, eventually, signed_in, stop
from tests.support.manual import PROGRAMS

pytestmark = pytest.mark.install


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """An empty virtual environment, and a repository of the files as they are now."""
    folder = tmp_path_factory.mktemp("outside")
    ignored = shutil.ignore_patterns(".*", "__pycache__", "node_modules")
    shutil.copytree(ROOT, folder / "source", ignore=ignored)
    git = ["git", "-C", folder / "source", "-c", "user.name=Test", "-c", "user.email=t@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *arguments], check=True)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    return folder


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "-q", *arguments], check=True)


def only_wheel(folder):
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as files:
        parts = {name.partition("supervaize/sdk/")[2].split("/")[0] for name in files.namelist()}
    modules = {one.name for one in (ROOT / "supervaize/sdk").glob("*.py")}
    packages = {one.parent.name for one in (ROOT / "supervaize/sdk").glob("*/__init__.py")}
    assert parts - {""} == modules | packages
    return wheel


def printed_by(*command):
    options = {"cwd": "/", "env": {**os.environ, "PYTHONPATH": ""}, "text": True}
    return subprocess.run(command, stdout=-1, stderr=subprocess.STDOUT, **options).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_works_outside_the_checkout(outside, tmp_path, origin):
    python, package = outside / "venv/bin/python", f"git+file://{outside}/source"
    if origin == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", outside / "source", "-o", outside], check=True
        )
        package = only_wheel(outside)
    pip(python, "uninstall", "-y", "supervaize")
    pip(python, "install", "-c", ROOT / "constraints.txt", package)
    site = Installation(tmp_path, PYTHONPATH="")
    try:
        printed = site.demo(outside / "venv/bin/supervaize")
        login = SimpleNamespace(username=printed["Username"])
        with signed_in(site, login, printed["Password"]) as browser:
            browser.follow_redirects = True
            eventually(lambda: "Refund Harbour Cycles?" in browser.get(printed["Address"]).text)
            for address in (printed["Address"], "/v1/docs"):
                assets = re.findall(r'"(/static/[^"]+)"', browser.get(address).text)
                assert {browser.get(asset).status_code for asset in assets} == {200}
        assert stop(site.server) == 0
    finally:
        site.close()


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_sdk_works_alone(outside, tmp_path, live, origin):
    package = f"git+file://{outside}/source#subdirectory=supervaize/sdk"
    if origin == "wheel":
        build = [sys.executable, "-m", "build", "--wheel", outside / "source/supervaize/sdk"]
        subprocess.run([*build, "-o", tmp_path], check=True)
        package = only_wheel(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    pip(python, "install", "-c", ROOT / "constraints.txt", package)
    assert len(printed_by(python, "-m", "pip", "freeze").splitlines()) <= 15
    assert "No module named 'cases'" in printed_by(python, "-c", "import cases")
    sandbox = "from supervaize.sdk.testing import Sandbox; Sandbox()"
    assert "Install the supervaize package" in printed_by(python, "-c", sandbox)
    assert "Install the mcp extra" in printed_by(python.with_name("supervaize-mcp"), "--", "true")
    variables = {**live.bot.variables, "PYTHONPATH": ""}
    script = live.site.spawn(
        "-c", PROGRAMS["guard.py"], program=python, variables=variables, stdout=-1
    )
    assert live.manager.decide(live.pending()[0], "approved", arguments={"amount": "60"}).ok
    assert script.stdout.read() == b"Paying 60\n"


def test_the_sdk_works_from_a_target_folder(outside, tmp_path, live):
    target = ["--target", tmp_path, "-c", ROOT / "constraints.txt"]
    pip(sys.executable, "install", *target, outside / "source/supervaize/sdk")
    # With -S, no other installation can stand in for it.
    run = partial(live.site.spawn, "-S", "-c", stdout=-1)
    variables = {**live.bot.variables, "PYTHONPATH": str(tmp_path)}
    assert run("import supervaize.protocol.errors, supervaize.sdk", variables=variables).wait() == 0
    script = run(PROGRAMS["guard.py"], variables=variables)
    assert live.manager.decide(live.pending()[0], "approved", arguments={"amount": "60"}).ok
    assert script.stdout.read() == b"Paying 60\n"


def test_neither_distribution_breaks_the_other(outside):
    python, server = outside / "venv/bin/python", outside / "source"
    install = partial(pip, python, "install", "-c", ROOT / "constraints.txt")
    where = partial(printed_by, python, "-c", "import supervaize.sdk as sdk; print(sdk.__file__)")
    install(server)
    own = where()
    for step in (install, partial(install, "--force-reinstall", "--no-deps")):
        step(server / "supervaize/sdk")
        assert where() == own
    pip(python, "uninstall", "-y", "supervaize-sdk")
    assert where() == own
    assert printed_by(python, "-m", "supervaize", "--version").strip() == version("supervaize")
    install(server / "supervaize/sdk")
    pip(python, "uninstall", "-y", "supervaize")
    assert where().strip().endswith("supervaize_sdk/supervaize/sdk/__init__.py")


def test_both_have_one_version_and_the_same_extras():
    server, sdk = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "supervaize/sdk")
    )
    npm = json.loads((ROOT / "supervaize/sdk/typescript/package.json").read_text())
    assert server["version"] == sdk["version"] == npm["version"]
    assert set(sdk["dependencies"]) < set(server["dependencies"])
    for name, needed in sdk["optional-dependencies"].items():
        assert server["optional-dependencies"][name] == needed
