"""Runs the `quick` or the `slow` suite, on SQLite and on PostgreSQL at the same time."""

import signal
import subprocess
import sys
import tempfile
from pathlib import Path

QUICK = "not (slow or compat or faults or frameworks or install)"
# Some tests run on one database in the quick suite, and on the other in the slow one.
SUITES = {
    "quick": {"sqlite": QUICK, "postgresql": f"{QUICK} and not (once or sqlite_first)"},
    "slow": {"sqlite": "slow", "postgresql": "(slow or sqlite_first) and not once"},
}
# Tests of live servers mostly wait, so the slow suite has more workers than cores. Each worker
# collects every test and migrates a database, which the quick suite cannot afford as often.
WORKERS = {"quick": {"sqlite": 3, "postgresql": 0}, "slow": {"sqlite": 3, "postgresql": 3}}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", "--dist=loadgroup"]


def start(suite, database, log):
    chosen = [f"-n{WORKERS[suite][database]}", "-m", SUITES[suite][database]]
    # Collecting that folder would import every framework, in each worker.
    command = [*PYTEST, "--ignore=tests/frameworks", f"--database={database}", *chosen]
    # No pipe: a process that a test left behind could hold that open for ever.
    with log.open("w") as output:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)


def main(suite, folder):
    logs = {database: folder / database for database in SUITES[suite]}
    print("Testing on SQLite and on PostgreSQL…", flush=True)
    runs = [start(suite, database, log) for database, log in logs.items()]
    try:
        status = max([abs(run.wait()) for run in runs])
    finally:
        for database, log in logs.items():
            print(f"\n{database}:\n{log.read_text()}", flush=True)
    # Last, where they are seen: each total, and whatever was skipped with how to install it.
    for database, log in logs.items():
        *lines, total = log.read_text().strip().splitlines()
        for line in (*(line for line in lines if line.startswith("SKIPPED")), total):
            print(f"{database}: {line}")
    if suite == "quick":
        print("Not run: the other test- targets of the Makefile. .ci/run has them all.")
    return status


# So that a run which is cut off still shows how far it came.
signal.signal(signal.SIGTERM, signal.default_int_handler)
with tempfile.TemporaryDirectory() as folder:
    sys.exit(main(sys.argv[1], Path(folder)))
