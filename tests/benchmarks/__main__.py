"""`make bench`. Name measures, or a database, to run only those."""

import sys
import tempfile
from contextlib import ExitStack

from tests.benchmarks import approving, gateway, measures, neighbours, table
from tests.benchmarks.rounds import Dbos, sides_of
from tests.support.live import ROOT, Installation, stop
from tests.support.postgres import Postgres, find_binaries

# `make bench` installs it there, from its commit.
RELEASE = ROOT / ".cache/0.2.0"
# Each measure, with the number of web processes that it is taken under.
MEASURES = {
    "wake": 1,
    "guarded": 1,
    "gateway": 1,
    "approvals": 2,
    "steps": 2,
    "idle": 1,
    "lateness": 1,
    "expiring": 1,
    "burst": 1,
    "appending": 1,
    "guarded_growth": 1,
    "waiters": 1,
    "questions": 1,
    "neighbours": 1,
    "erasing": 1,
    "pages": 2,
    "backlog": 2,
    "reviews": 2,
}
AGAINST_DBOS = ("wake", "approvals", "steps")
FUNCTIONS = vars(measures) | vars(approving) | vars(neighbours) | vars(gateway)


def tenant_in(stack, postgres, **options):
    home = stack.enter_context(tempfile.TemporaryDirectory())
    hosted = "bench=tests.benchmarks.agent:agent"
    site = Installation(
        home, postgres, SUPERVAIZE_AGENTS=hosted, SUPERVAIZE_LEASE_SECONDS="15", **options
    )
    stack.callback(site.close)
    site.command("migrate")
    tenant = site.workspace("bench")
    tenant.postgres, tenant.released, tenant.dbos = postgres, None, None
    return tenant


def measure(postgres, names):
    """The figures on one database. The peers are measured on PostgreSQL alone."""
    figures, running = {}, None
    with ExitStack() as stack:
        tenant = tenant_in(stack, postgres)
        if postgres:
            release = {"python": RELEASE / ".venv/bin/python", "PYTHONPATH": str(RELEASE)}
            tenant.released = tenant_in(stack, postgres, **release)
        for name in names:
            for side in sides_of(tenant) if running != MEASURES[name] else ():
                if running:
                    stop(side.site.server)
                side.site.serve("--web-processes", MEASURES[name])
            running = MEASURES[name]
            tenant.dbos = Dbos(tenant.site, postgres) if postgres and name in AGAINST_DBOS else None
            figures |= (taken := FUNCTIONS[name](tenant))
            print("PostgreSQL" if postgres else "SQLite", taken, file=sys.stderr)
            if tenant.dbos:
                tenant.dbos.close()
    return figures


def main(chosen):
    if not find_binaries():
        sys.exit("The benchmark needs PostgreSQL's programs.")
    names = [name for name in MEASURES if name in chosen] or list(MEASURES)
    postgres = Postgres(durable=True)
    try:
        on_postgres = {} if "sqlite" in chosen else measure(postgres, names)
    finally:
        postgres.remove()
    on_sqlite = {} if "postgresql" in chosen else measure(None, names)
    print(*table.lines(on_sqlite, on_postgres), sep="\n")


main(sys.argv[1:])
