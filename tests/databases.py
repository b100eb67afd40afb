"""A pytest plugin that points Django at a throw-away database, before Django starts.

The first process migrates one database. Each xdist worker, and each live installation, copies it.
"""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.postgres import Postgres, copy_database, find_binaries

# A PostgreSQL URL or a SQLite file. It is in the environment, so that workers inherit it.
_TEMPLATE = "TESTS_TEMPLATE_DATABASE"


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgresql"], default="sqlite")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    # At Python's default, collecting garbage takes a good part of the run.
    gc.set_threshold(200_000)
    for name in [name for name in os.environ if name.startswith(("SUPERVAIZE_", "DATABASE_URL"))]:
        del os.environ[name]
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    # Playwright's sync API keeps an event loop on the thread that also queries.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
    if "PYTEST_XDIST_WORKER" not in os.environ:
        os.environ[_TEMPLATE] = _migrate(early_config)
    os.environ.update(new_database(_temporary_folder(early_config)))


def pytest_sessionstart(session):
    if session.config.option.database == "postgresql" and not is_postgresql():
        in_ci = os.environ.get("CI") == "true"
        reason = "SKIPPED: every test on PostgreSQL. To install it: apt-get install postgresql"
        pytest.exit(reason, returncode=int(in_ci))


def is_postgresql():
    return os.environ[_TEMPLATE].startswith("postgresql:")


def new_database(home, *, migrated=True):
    """Makes a database of the run's kind, and returns the variables that name it."""
    template, variables = os.environ[_TEMPLATE], {"SUPERVAIZE_HOME": str(home)}
    if is_postgresql():
        variables["DATABASE_URL"] = copy_database(template, empty=not migrated)
    elif migrated:
        shutil.copy(template, home)
    return variables


def _migrate(config):
    home = _temporary_folder(config)
    variables = {"SUPERVAIZE_HOME": str(home)}
    if config.known_args_namespace.database == "postgresql" and find_binaries():
        server = Postgres()
        config.add_cleanup(server.remove)
        variables["DATABASE_URL"] = server.create_database()
    command = [sys.executable, "-m", "supervaize", "migrate", "-v0", "--skip-checks"]
    subprocess.run(command, env=os.environ | variables, cwd=config.rootpath, check=True)
    return variables.get("DATABASE_URL") or str(home / "supervaize.sqlite3")


def _temporary_folder(config):
    folder = Path(tempfile.mkdtemp(prefix="supervaize-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(folder))
    return folder
