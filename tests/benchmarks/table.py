"""The figures as the table in docs/performance.md, each judged against its target."""

from statistics import median
from typing import NamedTuple

PEERS = {"released": "0.2.0", "dbos": "DBOS"}


class Row(NamedTuple):
    name: str
    label: str
    sign: str = ""
    bound: float = 0
    # The peer whose figure the bound multiplies.
    peer: str = ""


ROWS = [
    Row("guarded", "Guarded calls/s that a policy approves, one caller", "≥", 1.8, "released"),
    Row("guarded_large", "One such call among 200 policies and 500 members, p50 (ms)"),
    Row("guarded_growth", "The same, at ten times the members, policies and history", "≤", 1.2),
    Row("gateway", "What the MCP gateway adds to a call under a grant, p50 (ms)"),
    Row("approvals", "Whole approvals/s, 8 clients, one workspace", "≥", 1.3, "released"),
    Row("approvals_scaling", "The same, 8 clients against 1", "≥", 1.5),
    Row("web_cpu", "CPU for a whole approval: web processes (ms)"),
    Row("database_cpu", "The same: PostgreSQL (ms)"),
    Row("lock_alone", "The audit lock, held for a whole approval: one client (ms)"),
    Row("lock_busy", "The same: 8 clients (ms)"),
    Row("batched", "Steps/s, batches of 100, 8 clients", "≥", 8, "dbos"),
    Row("single", "Steps/s, one a request, 8 clients", "≥", 0.9, "dbos"),
    Row("wake", "Decision sent to waiter answered, p50 (ms)", "≤", 1.5, "dbos"),
    Row("step_lateness", "Scheduled step lateness, p99 (ms)", "≤", 100),
    Row("expiry_lateness", "Expiry lateness, p99 (ms)", "≤", 100),
    Row("expiring", "500 requests of one job expire at once (per second)", "≥", 3, "released"),
    Row("burst", "2,000 steps due at once (per second)", "≥", 200),
    Row("threads", "5,000 waiters: threads", "≤", 32),
    Row("connections", "5,000 waiters: database connections", "≤", 10),
    Row("megabytes", "5,000 waiters: memory (MB)", "≤", 250),
    Row("inbox", "Inbox at 1,000,000 steps (ms)", "≤", 150),
    Row("backlog", "Inbox with 2,000 of 100,000 pending, 500 members (ms)", "≤", 150),
    Row("backlog_empty", "The same, with none of them (ms)", "≤", 150),
    Row("reviews", "Reviews of 100,000 requests by 40 members (ms)", "≤", 150),
    Row("jobs", "Job list at 1,000,000 steps (ms)", "≤", 150),
    Row("case", "Case page at 1,000,000 steps (ms)", "≤", 150),
    Row("inbox_growth", "Inbox, against a tenth of the data", "≤", 1.5),
    Row("jobs_growth", "Job list, against a tenth of the data", "≤", 1.5),
    Row("case_growth", "Case page, against a tenth of the data", "≤", 1.5),
    Row("appending", "Appending at 10,000 steps, against an empty case", "≤", 1.2),
    Row("held_up", "A neighbour's longest wait beside 1,000 questions at a time (ms)", "≤", 1000),
    Row("beside_erase", "The same, beside an erasure from 100 MB (ms)", "≤", 1000),
    Row("beside_ask", "A neighbour's p99 against idle: 1,000 questions at a time", "≤", 5),
    Row("beside_stop", "The same: stopping a job with 20,000 requests", "≤", 5),
    Row("beside_download", "The same: six downloads that nobody reads", "≤", 5),
    Row("beside_prune", "The same: pruning that job", "≤", 5),
    Row("idle", "Idle `serve` (% of a core)", "≤", 5),
]


def lines(on_sqlite, on_postgres):
    yield "| Measure | SQLite | PostgreSQL | × 0.2.0 | × DBOS | Target on PostgreSQL | Met |"
    yield "|---" * 7 + "|"
    for row in ROWS:
        figures = [_number(side.get(row.name)) for side in (on_sqlite, on_postgres)]
        ratios = [_ratio(on_postgres.get(f"{row.name}_{peer}", ())) for peer in PEERS]
        times = f" × {PEERS[row.peer]}" if row.peer else ""
        target = f"{row.sign} {row.bound:,}{times}" if row.sign else ""
        if any(figures):
            cells = [row.label, *figures, *ratios, target, _verdict(row, on_postgres)]
            yield f"| {' | '.join(cells)} |"


def _verdict(row, figures):
    """A target is met only if every round meets it."""
    if not row.sign or row.name not in figures:
        return ""
    rounds = figures.get(f"{row.name}_{row.peer or 'rounds'}", [figures[row.name]])
    met = sum(one >= row.bound if row.sign == "≥" else one <= row.bound for one in rounds)
    if met == len(rounds):
        return "yes"
    return f"**no**, met in {met} of {len(rounds)} rounds" if met else "**no**"


def _ratio(rounds):
    spread = f" ({min(rounds):.2f} to {max(rounds):.2f})" if len(rounds) > 1 else ""
    return f"{median(rounds):.2f}{spread}" if rounds else ""


def _number(value):
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
