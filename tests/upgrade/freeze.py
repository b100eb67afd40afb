"""`python -m tests.upgrade.freeze` keeps this version's data, SDK and public names for later ones.

Run it once for each release. Nothing that it has written for a release may be changed.
"""

import json
import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from tests.support.postgres import Postgres
from tests.upgrade import RELEASES


def main():
    folder = RELEASES / version("supervaize")
    folder.mkdir(parents=True)
    sdk = RELEASES.with_name("released_sdks") / f"{folder.name}.zip"
    sources = ["supervaize/__init__.py", "supervaize/protocol", "supervaize/sdk"]
    subprocess.run(["git", "archive", "-o", sdk, "HEAD", *sources], check=True)
    postgres = Postgres()
    try:
        with tempfile.TemporaryDirectory() as home:
            environment = {**os.environ, "SUPERVAIZE_HOME": home, "DATABASE_URL": ""}
            environment["DJANGO_SETTINGS_MODULE"] = "tests.settings"

            def supervaize(*arguments):
                command = [sys.executable, "-m", "supervaize", *arguments]
                subprocess.run(command, env=environment, check=True)

            supervaize("migrate", "-v0")
            program = (
                f"from tests.upgrade.contents import freeze; freeze({json.dumps(str(folder))})"
            )
            supervaize("shell", "-v0", "-c", program)
            environment["DATABASE_URL"] = url = postgres.create_database()
            supervaize("restore", "--no-freeze", str(Path(home) / "supervaize.sqlite3"))
        dump = [postgres.binaries / "pg_dump", "--rows-per-insert=100", "--no-owner", url]
        lines = subprocess.check_output(dump, text=True).splitlines()
    finally:
        postgres.remove()
    # Without comments, and without what only psql or this one server version would read.
    noise = ("--", "\\", "SET ", "SELECT pg_catalog.set_config")
    kept = [line for line in lines if line and not line.startswith(noise)]
    (folder / "postgresql.sql").write_text("\n".join(kept) + "\n")


main()
