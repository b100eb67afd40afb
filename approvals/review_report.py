"""The figures of a period as three tables: by action, by reviewer and by policy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from statistics import median
from typing import Any

from approvals.actions import totals
from approvals.figures import REFUSING, Figures
from approvals.models import Via
from approvals.summaries import Means
from supervaize.protocol.statuses import RequestStatus
from supervaize.protocol.values import format_decimal

COLUMNS = (
    *("table", "name", "decided_by", "approved", "refused", "argument", "total", "currency"),
    *("decisions", "median_seconds", "edited", *Via.values, "applied", "could_not_be_checked"),
)


@dataclass
class ActionRow:
    name: str
    means: str
    approved: int = 0
    refused: int = 0
    # Each argument's approved sum in each currency, and whether its unit is known.
    sums: list[tuple[str, Decimal, str, bool]] = field(default_factory=list)

    @property
    def sums_in_words(self) -> list[tuple[str, str]]:
        return [
            (argument, totals.in_words(number, currency, is_unit_known=is_known))
            for argument, number, currency, is_known in self.sums
        ]


@dataclass
class ReviewerRow:
    name: str
    decisions: int
    median_seconds: float
    # How many were edited, refused, or given in each way.
    counts: dict[str, int]

    @property
    def shares(self) -> dict[str, float | None]:
        # How a vote from before 0.3.0 was given is not known.
        known = sum(self.counts[via] for via in Via.values)
        shares = {trait: self.counts[trait] / self.decisions for trait in ("edited", "refused")}
        return {**shares, "bulk": self.counts[Via.BULK] / known if known else None}


@dataclass
class PolicyRow:
    name: str
    applied: int
    unchecked: int


def actions_in(figures: Figures) -> list[ActionRow]:
    rows: dict[tuple[str, str], ActionRow] = {}
    for (name, means, status), count in _counts(figures, "action"):
        if means != Means.NOBODY:
            row = rows.setdefault((name, means), ActionRow(name, means))
            row.approved += count * (status == RequestStatus.APPROVED)
            row.refused += count * (status in REFUSING)
    for (name, means, argument, currency, is_known), number in sorted(figures.totals.items()):
        rows[name, means].sums.append((argument, number, currency, is_known))
    return sorted(rows.values(), key=lambda row: (row.name, list(Means).index(Means(row.means))))


def reviewers_in(figures: Figures) -> list[ReviewerRow]:
    traits = ("edited", "refused", *Via.values)
    return [
        ReviewerRow(
            name,
            len(waits),
            median(waits) / 1000,
            {trait: figures.counts["reviewer", name, trait] for trait in traits},
        )
        for name, waits in sorted(figures.waits.items())
    ]


def policies_in(figures: Figures) -> list[PolicyRow]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: {"applied": 0, "unchecked": 0})
    for (name, trait), count in _counts(figures, "policy"):
        counts[name][trait] = count
    return [PolicyRow(name, **counts[name]) for name in sorted(counts)]


def as_records(figures: Figures) -> Iterator[dict[str, Any]]:
    """The tables' rows for one spreadsheet. Each has those of `COLUMNS` that apply to it."""
    for action in actions_in(figures):
        named = {"name": action.name, "decided_by": action.means}
        yield {"table": "action", **named, "approved": action.approved, "refused": action.refused}
        for argument, number, currency, is_known in action.sums:
            unit = currency if is_known else f"{currency} as stored".strip()
            total = {"argument": argument, "total": format_decimal(number), "currency": unit}
            yield {"table": "total", **named, **total}
    for one in reviewers_in(figures):
        timed = {"decisions": one.decisions, "median_seconds": one.median_seconds}
        yield {"table": "reviewer", "name": one.name, **timed, **one.counts}
    for policy in policies_in(figures):
        counted = {"applied": policy.applied, "could_not_be_checked": policy.unchecked}
        yield {"table": "policy", "name": policy.name, **counted}


def _counts(figures: Figures, table: str) -> Iterator[tuple[tuple[str, ...], int]]:
    return ((key[1:], count) for key, count in figures.counts.items() if key[0] == table)
