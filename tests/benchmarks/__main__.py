"""`make bench`. Name measures, or a database, to run only those."""

import sys
import tempfile

from tests.benchmarks import approving, measures, neighbours
from tests.benchmarks.rounds import Dbos
from tests.support.live import Installation, stop
from tests.support.postgres import Postgres, find_binaries

# Each measure, with the number of web processes that it is taken under.
MEASURES = {
    "wake": 1,
    "approvals": 2,
    "steps": 2,
    "idle": 1,
    "lateness": 1,
    "burst": 1,
    "appending": 1,
    "guarded": 1,
    "waiters": 1,
    "neighbours": 1,
    "pages": 2,
    "backlog": 2,
    "reviews": 2,
}
COMPARED = ("wake", "approvals", "steps")
AGAINST_DBOS = ("wake", "approvals", "batched", "single")
# A figure's name and label, then its target. Where DBOS is measured, that bounds the ratio to it.
ROWS = [
    ("approvals", "Whole approvals/s, 8 clients, one workspace", "≥", 0.8),
    ("approvals_scaling", "The same, 8 clients against 1", "≥", 1.5),
    ("web_cpu", "CPU for a whole approval: web processes (ms)", "", None),
    ("database_cpu", "The same: PostgreSQL (ms)", "", None),
    ("guarded", "A guarded function that a policy approves, p50 (ms)", "", None),
    ("guarded_growth", "The same, at ten times the members, policies and history", "≤", 1.2),
    ("batched", "Steps/s, batches of 100, 8 clients", "≥", 8),
    ("single", "Steps/s, one a request, 8 clients", "≥", 0.9),
    ("parallel", "Steps/s, DBOS with 8 workflows at once", "", None),
    ("wake", "Decision sent to waiter answered, p50 (ms)", "≤", 1.5),
    ("step_lateness", "Scheduled step lateness, p99 (ms)", "≤", 100),
    ("expiry_lateness", "Expiry lateness, p99 (ms)", "≤", 100),
    ("burst", "2,000 steps due at once (per second)", "≥", 200),
    ("threads", "5,000 waiters: threads", "≤", 32),
    ("connections", "5,000 waiters: database connections", "≤", 10),
    ("megabytes", "5,000 waiters: memory (MB)", "≤", 250),
    ("inbox", "Inbox at 1,000,000 steps (ms)", "≤", 150),
    ("backlog", "Inbox with 2,000 of 100,000 pending, 500 members (ms)", "≤", 150),
    ("backlog_empty", "The same, with none of them (ms)", "≤", 150),
    ("reviews", "Reviews of 100,000 requests by 40 members (ms)", "≤", 150),
    ("jobs", "Job list at 1,000,000 steps (ms)", "≤", 150),
    ("case", "Case page at 1,000,000 steps (ms)", "≤", 150),
    ("inbox_growth", "Inbox, against a tenth of the data", "≤", 1.5),
    ("jobs_growth", "Job list, against a tenth of the data", "≤", 1.5),
    ("case_growth", "Case page, against a tenth of the data", "≤", 1.5),
    ("appending", "Appending at 10,000 steps, against an empty case", "≤", 1.2),
    ("beside_ask", "A neighbour's p99 against idle: 1,000 questions at a time", "≤", 5),
    ("beside_stop", "The same: stopping a job with 20,000 requests", "≤", 5),
    ("beside_download", "The same: six downloads that nobody reads", "≤", 5),
    ("beside_prune", "The same: pruning that job", "≤", 5),
    ("idle", "Idle `serve` (% of a core)", "≤", 5),
]


def ours(postgres, names):
    figures, running = {}, None
    with tempfile.TemporaryDirectory() as home:
        site = Installation(
            home,
            postgres,
            SUPERVAIZE_AGENTS="bench=tests.benchmarks.agent:agent",
            SUPERVAIZE_LEASE_SECONDS="15",
        )
        try:
            site.command("migrate")
            tenant = site.workspace("bench")
            tenant.postgres = postgres
            for name in names:
                if running != MEASURES[name]:
                    if running:
                        stop(site.server)
                    running = MEASURES[name]
                    site.serve("--web-processes", running)
                print(
                    f"Measuring {name} on {'PostgreSQL' if postgres else 'SQLite'}", file=sys.stderr
                )
                tenant.dbos = Dbos(site, postgres) if postgres and name in COMPARED else None
                figures |= (vars(measures) | vars(approving) | vars(neighbours))[name](tenant)
                if tenant.dbos:
                    tenant.dbos.close()
        finally:
            site.close()
    return figures


def formatted(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def row(name, label, sign, bound, on_sqlite, on_postgres):
    value, dbos, ratio = (on_postgres.get(name + end) for end in ("", "_dbos", "_ratio"))
    judged = value if ratio is None else ratio
    verdict = ""
    if bound and judged is not None:
        verdict = "yes" if (judged >= bound if sign == "≥" else judged <= bound) else "**no**"
    target = f"{sign} {bound}{' × DBOS' if name in AGAINST_DBOS else ''}" if bound else ""
    figures = [formatted(figure) for figure in (on_sqlite.get(name), value, dbos, ratio)]
    return f"| {' | '.join([label, *figures, target, verdict])} |" if any(figures) else None


def main(chosen):
    if not find_binaries():
        sys.exit("The benchmark needs PostgreSQL's programs.")
    names = [name for name in MEASURES if name in chosen] or list(MEASURES)
    postgres = Postgres(durable=True)
    try:
        on_postgres = {} if "sqlite" in chosen else ours(postgres, names)
    finally:
        postgres.remove()
    on_sqlite = {} if "postgresql" in chosen else ours(None, names)
    print("| Measure | SQLite | PostgreSQL | DBOS | Ratio | Target on PostgreSQL | Met |")
    print("|---" * 7 + "|")
    print(*filter(None, (row(*about, on_sqlite, on_postgres) for about in ROWS)), sep="\n")


main(sys.argv[1:])
