"""Erasing a customer from the history of the policies whose conditions listed them.

Only those values go. The rest of each rule stays, since it says why a payment was approved.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from approvals.models import ApprovalRequest, Policy, PolicyVersion
from supervaize.db import availability, transactions
from supervaize.operations.erasing import rows
from supervaize.operations.erasing.hindrances import Hindrances
from supervaize.operations.erasing.texts import Texts
from supervaize.workspaces.audit import facts, rule_values
from supervaize.workspaces.models import Workspace

# A revision's key, a condition's position in it, and a value's position in that.
Place = tuple[int, int, int]
_AT_ONCE = 100


@dataclass
class History:
    """Where one policy has listed a text."""

    still_does: bool = False
    places: list[Place] = field(default_factory=list)
    events: dict[int, datetime] = field(default_factory=dict)


class Listings:
    """Collects where policies list a text, and the notes in which 0.2.0 quoted their lists."""

    def __init__(self) -> None:
        self._by_name: defaultdict[str, History] = defaultdict(History)
        self.quoting_requests: list[int] = []
        self.quoting_events: list[int] = []

    def look_at_rule(self, model: type, row: dict[str, Any], texts: Texts) -> None:
        for at, value in rule_values.listed_in(row["definition"]):
            if texts.are_in(value):
                history = self._by_name[row["name"]]
                history.still_does |= model is Policy
                history.places += [(row["pk"], *at)] if model is PolicyVersion else []

    def look_at_request(self, row: dict[str, Any], texts: Texts) -> None:
        if texts.are_in(facts.quotes_in(row["policy_notes"])):
            self.quoting_requests.append(row["pk"])

    def look_at_event(self, event: dict[str, Any], texts: Texts) -> None:
        details = event["details"]
        if event["event"] in facts.OF_A_RULE:
            listed = (rule_values.listed_in(details.get(side)) for side in facts.SIDES)
            if texts.are_in([value for side in listed for _, value in side]):
                self._by_name[event["subject"]].events[event["pk"]] = event["at"]
        elif not event["salt"] and texts.are_in(facts.quotes_in(details.get(facts.NOTES, ()))):
            self.quoting_events.append(event["pk"])

    def free_to_go(self, stays: Hindrances) -> list[History]:
        """The histories of the policies that dropped the text long enough ago."""
        return [
            history
            for name, history in sorted(self._by_name.items())
            if stays.allow("setting", name, _why_it_stays(history, stays))
        ]


def remove_values(workspace: Workspace, places: list[Place]) -> None:
    by_revision = defaultdict(set)
    for pk, condition, value in places:
        by_revision[pk].add((condition, value))
    for pk, own in by_revision.items():
        with availability.giving_way(), transactions.atomic():
            version = workspace.policy_versions.select_for_update(no_key=True).get(pk=pk)
            version.definition = rule_values.erased(version.definition, own)
            version.save(update_fields=["definition"])


def remove_quotes(requests: list[int]) -> None:
    noted = ApprovalRequest.objects.values_list("pk", "policy_notes")
    for keys in rows.batches(requests, _AT_ONCE):
        with availability.giving_way():
            # Each in its own transaction, since holding several could deadlock with their jobs.
            for pk, notes in noted.filter(pk__in=keys):
                noted.filter(pk=pk).update(policy_notes=facts.without_quotes(notes))


def _why_it_stays(history: History, stays: Hindrances) -> str | None:
    if history.still_does:
        return "It is in the conditions of this policy, which a manager has to change."
    return stays.of_age(max(history.events.values())) if history.events else None
