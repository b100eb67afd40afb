"""How the requests of a period were decided, added up from their summaries."""

from collections import Counter, defaultdict
from decimal import Decimal
from typing import Any

from django.db.models import Q

from approvals.actions.money import EXACT
from approvals.models import Subtotal, Summary
from supervaize.db import availability, transactions
from supervaize.protocol.statuses import RequestKind, RequestStatus
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.models import Workspace

IN_A_SUBTOTAL = 500
REFUSING = (RequestStatus.REJECTED, RequestStatus.REQUEST_CHANGES)
_Key = tuple[Any, ...]


class Figures:
    def __init__(self) -> None:
        # By ("action", name, means, status), ("reviewer", name, trait) or ("policy", name, trait).
        self.counts: Counter[_Key] = Counter()
        # What was approved, by action, means, argument, currency and whether its unit is known.
        self.totals: dict[_Key, Decimal] = defaultdict(Decimal)
        # For each reviewer, the milliseconds from asking to each of their votes.
        self.waits: dict[str, list[int]] = defaultdict(list)

    def add_summary(self, facts: dict[str, Any]) -> None:
        decided = (facts["action"], facts["means"])
        if facts["kind"] == RequestKind.APPROVAL:
            self.counts["action", *decided, facts["status"]] += 1
        for one in facts["amounts"] if facts["status"] == RequestStatus.APPROVED else ():
            key = (*decided, one["argument"], one["currency"], one["is_unit_known"])
            self.totals[key] = EXACT.add(self.totals[key], Decimal(one["amount"]))
        for vote in facts["votes"]:
            traits = [vote["via"], "edited" * vote["is_edit"]]
            traits.append("refused" * (vote["decision"] in REFUSING))
            self.counts.update(("reviewer", vote["by"], trait) for trait in traits if trait)
            self.waits[vote["by"]].append(vote["after_ms"])
        self.counts.update({("policy", one["name"], "applied") for one in facts["policies"]})
        self.counts.update(("policy", name, "unchecked") for name in facts["unchecked"])

    def add_subtotal(self, stored: dict[str, Any]) -> None:
        for *key, count in stored["counts"]:
            self.counts[*key] += count
        for *key, number in stored["totals"]:
            self.totals[*key] = EXACT.add(self.totals[*key], Decimal(number))
        for name, waits in stored["waits"].items():
            self.waits[name] += waits

    def as_stored(self) -> dict[str, Any]:
        return {
            "counts": [[*key, count] for key, count in self.counts.items()],
            "totals": [[*key, str(number)] for key, number in self.totals.items()],
            "waits": {name: sorted(waits) for name, waits in self.waits.items()},
        }


def figures_of(workspace: Workspace, period: Period) -> Figures:
    """The figures of the requests that ended in a period, pruned and erased ones too."""
    figures, subtotals = Figures(), workspace.subtotals.all()
    known = list(subtotals.values_list("pk", "first_at", "last_at"))
    within = {pk for pk, first, last in known if period.covers(first) and period.covers(last)}
    for pk, stored in subtotals.filter(period.holds("first_at")).values_list("pk", "figures"):
        if pk in within:
            figures.add_subtotal(stored)
    at_an_end = [pk for pk, *span in known if pk not in within and period.meets(*span)]
    # One that is made meanwhile has a later key than these, and its summaries are read singly.
    latest = max((pk for pk, *_ in known), default=0)
    singly = Q(subtotal=None) | Q(subtotal__in=at_an_end) | Q(subtotal__gt=latest)
    rest = workspace.summaries.filter(singly, period.holds("decided_at"))
    for facts in rest.values_list("facts", flat=True).iterator():
        figures.add_summary(facts)
    return figures


def add_up(workspace: Workspace) -> bool:
    """Make a subtotal of the oldest summaries that are in none, if there are enough."""
    loose = workspace.summaries.filter(subtotal=None).order_by("pk")
    if not loose[IN_A_SUBTOTAL - 1 :].exists():
        return False
    with availability.giving_way(), transactions.atomic():
        # So that subtotals commit in the order of their keys. No decision waits for this lock.
        workspace.lock_settings()
        if len(batch := list(loose[:IN_A_SUBTOTAL])) == IN_A_SUBTOTAL:
            _store_subtotal(workspace, batch)
    return True


def _store_subtotal(workspace: Workspace, batch: list[Summary]) -> None:
    figures, times = Figures(), [summary.decided_at for summary in batch]
    for summary in batch:
        figures.add_summary(summary.facts)
    said = {"first_at": min(times), "last_at": max(times), "figures": figures.as_stored()}
    subtotal = Subtotal.objects.create(workspace=workspace, **said)
    Summary.objects.filter(pk__in=[summary.pk for summary in batch]).update(subtotal=subtotal)
