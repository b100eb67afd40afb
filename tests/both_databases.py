"""Runs the `quick` or the `slow` suite, on SQLite and on PostgreSQL at the same time."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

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


def run(suite, database):
    chosen = [f"-n{WORKERS[suite][database]}", "-m", SUITES[suite][database]]
    # Collecting that folder would import every framework, in each worker.
    command = [*PYTEST, "--ignore=tests/frameworks", f"--database={database}", *chosen]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def main(suite):
    databases = SUITES[suite]
    print("Testing on SQLite and on PostgreSQL…", flush=True)
    with ThreadPoolExecutor() as pool:
        runs = dict(zip(databases, pool.map(partial(run, suite), databases), strict=True))
    for database, ended in runs.items():
        print(f"\n{database}:\n{ended.stdout}")
    # Last, where they are seen: each total, and whatever was skipped with how to install it.
    for database, ended in runs.items():
        *lines, total = ended.stdout.strip().splitlines()
        for line in (*(line for line in lines if line.startswith("SKIPPED")), total):
            print(f"{database}: {line}")
    if suite == "quick":
        print("Not run: the other test- targets of the Makefile. .ci/run has them all.")
    return max(abs(ended.returncode) for ended in runs.values())


sys.exit(main(sys.argv[1]))
