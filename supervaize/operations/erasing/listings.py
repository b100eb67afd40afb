"""Erasing a customer from the history of the policies whose conditions listed them.

Only those values go. The rest of each rule stays, since it says why a payment was approved.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Literal

from approvals.models import ApprovalRequest, Policy, PolicyVersion
from supervaize.db import availability, transactions
from supervaize.operations.erasing import rows
from supervaize.operations.erasing.hindrances import Hindrances
from supervaize.operations.erasing.texts import Texts
from supervaize.operations.models import Receipt
from supervaize.protocol.values import read_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import erasing, listed_values
from supervaize.workspaces.audit.listed_values import ERASED, NOTES, Path

Kind = Literal["revision", "event", "request", "receipt"]
# A kind of record, its key or an event's sequence, and the path to a text in it.
Place = tuple[Kind, int, Path]
_EVENTS_AT_ONCE = 100
# How a note of 0.2.0 leads up to the values that it quotes. A threshold or a total names nobody.
_BEFORE_VALUES = re.compile(
    r"it needs: (?!the sum of |the number of ).{1,300}? "
    r"(?:is (?!(?:below|above|at most|at least) [\d-])|starts with |ends with )"
)


@dataclass
class _History:
    """Where one policy has listed a text, and where that was quoted."""

    still_does: bool = False
    # The time of each of its changes, and whether the rule before it, or after it, has the text.
    changes: list[tuple[datetime, set[str | int]]] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)

    @property
    def dropped_at(self) -> datetime | None:
        """When it last lost the text. Where events do not show that, its last change of all."""
        holding = [change for change in self.changes if change[1]]
        at, sides = max(holding, key=itemgetter(0), default=(None, {"after"}))
        return max(map(itemgetter(0), self.changes), default=None) if "after" in sides else at


class Listings:
    """Collects the places where policies list some texts."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._by_name: defaultdict[str, _History] = defaultdict(_History)

    def look_at_rule(self, model: type, row: dict[str, Any]) -> None:
        for path in self._holding(row["definition"], listed_values.in_rule(row["definition"])):
            history = self._by_name[row["name"]]
            if model is Policy:
                history.still_does = True
            else:
                history.places.append(("revision", row["pk"], path))

    def look_at_change(self, event: dict[str, Any]) -> None:
        details = event["details"]
        # A repeat stands in for the event that it repeats.
        sequence = details.get("repeats", event["sequence"])
        at = read_time(details.get("changed_at", event["at"]))
        history = self._by_name[event["subject"]]
        paths = self._holding(details, listed_values.in_change(details))
        history.changes.append((at, {side for side, *_ in paths}))
        history.places += [("event", sequence, path) for path in paths]

    def look_at_notes(self, kind: Kind, key: int, record: dict[str, Any]) -> None:
        for path in listed_values.in_notes(record):
            note = listed_values.text_at(record, path[:-1])
            start = _BEFORE_VALUES.match(note["reason"])
            if start and self._texts.are_in(note["reason"][start.end() :]):
                self._by_name[note["name"]].places.append((kind, key, path))

    def free_to_go(self, stays: Hindrances) -> list[Place]:
        """The places of the policies that dropped the text long enough ago."""
        places = []
        for name, history in sorted(self._by_name.items()):
            if history.still_does:
                cause = "It is in the conditions of this policy, which a manager has to change."
                stays.leave("setting", name, cause)
            elif history.places:
                at = history.dropped_at
                is_free = stays.allow("setting", name, stays.of_age(at) if at else None)
                places += history.places if is_free else []
        return places

    def _holding(self, record: Any, paths: Iterable[Path]) -> list[Path]:
        texts = ((path, listed_values.text_at(record, path)) for path in paths)
        return [path for path, text in texts if text != ERASED and self._texts.are_in(text)]


def remove(actor: Actor, places: Iterable[Place]) -> None:
    by_kind: defaultdict[Kind, dict[int, list[Path]]] = defaultdict(dict)
    for kind, key, path in places:
        by_kind[kind].setdefault(key, []).append(path)
    events = by_kind.pop("event", {})
    for sequences in rows.batches(sorted(events), _EVENTS_AT_ONCE):
        with availability.giving_way():
            erasing.trim(actor, {one: events[one] for one in sequences})
    trims = {"revision": _trim_revision, "request": _trim_request, "receipt": _trim_receipt}
    for kind, records in by_kind.items():
        for pk, paths in records.items():
            # One at a time, since locking several requests could deadlock with their jobs.
            with availability.giving_way(), transactions.atomic():
                trims[kind](pk, paths)


def _trim_revision(pk: int, paths: list[Path]) -> None:
    row = PolicyVersion.objects.filter(pk=pk)
    for rule in row.select_for_update(no_key=True).values_list("definition", flat=True):
        row.update(definition=listed_values.erased(rule, paths))


def _trim_request(pk: int, paths: list[Path]) -> None:
    row = ApprovalRequest.objects.filter(pk=pk)
    for record in row.select_for_update(no_key=True).values(NOTES):
        row.update(**listed_values.erased(record, paths))


def _trim_receipt(pk: int, paths: list[Path]) -> None:
    for receipt in Receipt.objects.filter(pk=pk).exclude(packed=None).select_for_update():
        answer = Receipt.unpacked(receipt.packed)
        # A replay may have stored another answer since the plan was made.
        still = {*listed_values.in_notes(answer["record"])} & {*map(tuple, paths)}
        receipt.pack(answer | {"record": listed_values.erased(answer["record"], still)})
        receipt.save(update_fields=["packed"])
