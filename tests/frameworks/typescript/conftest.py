import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.frameworks.typescript.package import PACKAGE

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """A folder with the programs of these tests, in which the compiled package is installed."""
    folder = tmp_path_factory.mktemp("app")
    installed = folder / "node_modules/supervaize"
    compile = [PACKAGE / "node_modules/.bin/tsc", "-p", PACKAGE, "--outDir", installed / "dist"]
    subprocess.run(compile, check=True)
    shutil.copy(PACKAGE / "package.json", installed)
    for name in ("ai", "zod", "@types"):
        (folder / "node_modules" / name).symlink_to(PACKAGE / "node_modules" / name)
    (folder / "package.json").write_text('{"type": "module"}')
    for program in HERE.glob("*.js"):
        shutil.copy(program, folder)
    return folder


@pytest.fixture
def node(office, app):
    """Starts a program of the app, with arguments as JSON."""

    def start(program, *arguments, **variables):
        options = {"variables": office.variables | variables, "cwd": app, "stdout": -1}
        return office.site.spawn(program, *map(json.dumps, arguments), program="node", **options)

    return start
