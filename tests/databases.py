"""A pytest plugin that points Django at a throw-away database, before Django starts."""

import os
import shutil
import tempfile

import pytest

from tests.support.postgres import Postgres, find_binaries

SERVER = pytest.StashKey[Postgres]()


def pytest_addoption(parser):
    parser.addoption("--database", choices=["sqlite", "postgresql"], default="sqlite")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config):
    for name in [name for name in os.environ if name.startswith(("SUPERVAIZE_", "DATABASE_URL"))]:
        del os.environ[name]
    home = os.environ["SUPERVAIZE_HOME"] = tempfile.mkdtemp(prefix="supervaize-tests-")
    early_config.add_cleanup(lambda: shutil.rmtree(home))
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    # Playwright's sync API keeps an event loop on the thread that also queries.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
    if early_config.known_args_namespace.database == "postgresql" and find_binaries():
        server = early_config.stash[SERVER] = Postgres()
        early_config.add_cleanup(server.remove)
        os.environ["DATABASE_URL"] = server.url("postgres")


def pytest_sessionstart(session):
    if session.config.option.database == "postgresql" and SERVER not in session.config.stash:
        in_ci = os.environ.get("CI") == "true"
        pytest.exit("PostgreSQL is not installed, so its tests are SKIPPED.", returncode=int(in_ci))
