"""Choosing which due work a cluster takes next."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import NamedTuple

from django.conf import settings
from django.db import connection
from django.db.models import Min, Q
from django.utils import timezone

from cases.models import Transport
from scheduling import queue
from scheduling.hosted import hosted_agents
from scheduling.models import CHAT, Queue, Work, WorkKind, WorkQuerySet
from supervaize.db import transactions
from supervaize.db.prepared import Prepared

LOOK_AHEAD = timedelta(seconds=1)
_CACHE_SECONDS = 0.5
_QUICK_IN_FLIGHT = 16


class _Party(NamedTuple):
    """A workspace and a destination, which take turns with others for the workers."""

    workspace: int
    destination: str


class Dispatcher:
    """Claims work of one queue, only for workers that are free, and takes turns.

    No destination gets every worker, and spare ones are kept for workspaces that have none. So a
    receiver that hangs cannot hold up the others.
    """

    def __init__(self, name: Queue) -> None:
        self.name = name
        self.worker = f"{name}-{secrets.token_hex(6)}"
        self.slots = _QUICK_IN_FLIGHT if name == Queue.QUICK else settings.SUPERVAIZE_WORKERS
        self._servable = _servable(name)
        self._due = Prepared(
            lambda now, workspace, destination: queue.claimable(
                self._servable.filter(workspace=workspace, destination=destination), now, self.slots
            )
        )
        self._first_due: dict[_Party, datetime] = {}
        self._served_at: dict[_Party | int, float] = {}
        self._held: dict[tuple[int, int], _Party] = {}
        self._due_times_at = self._counted_at = 0.0

    def expire_due_times(self) -> None:
        self._due_times_at = 0.0

    def release(self, attempts: Iterable[tuple[int, int]]) -> None:
        for attempt in attempts:
            self._held.pop(attempt, None)

    def claim(self) -> list[tuple[int, int]]:
        self._load_due_times()
        now = timezone.now()
        ready = [party for party, due_at in self._first_due.items() if due_at <= now]
        claimed: list[tuple[int, int]] = []
        if ready:
            self._count_held()
        while ready:
            busy = Counter(self._held.values())
            running = Counter(party.workspace for party in self._held.values())
            free = self.slots - busy.total()
            ready = [party for party in ready if self._room(party, busy, free) > 0]
            if not ready:
                break
            party = min(ready, key=lambda party: self._turn(party, busy, running))
            wanted = min(max(1, free // len(ready)), self._room(party, busy, free))
            ready.remove(party)
            claimed += self._claim_for(party, wanted)
        return claimed

    def seconds_to_next(self) -> float:
        """How long to sleep if no wakeup comes and no worker is freed."""
        if not self._due_times_at:
            return 0.005
        now = timezone.now()
        waits = [(due_at - now).total_seconds() for due_at in self._first_due.values()]
        # What is due already lacks a worker, or fell due a moment ago.
        return min((max(wait, 0) if wait > -0.05 else 0.05 for wait in waits), default=1.0)

    def _room(self, party: _Party, busy: Counter[_Party], free: int) -> int:
        """How many more workers this party may have."""
        if self.name == Queue.QUICK:
            return min(free, 1 - busy[party])
        own = [other for other in busy.elements() if other.workspace == party.workspace]
        if not own and free <= 0:
            return min(1, free + settings.SUPERVAIZE_SPARE_WORKERS)
        if party.destination.startswith(CHAT):
            chats = sum(other.destination.startswith(CHAT) for other in own)
            return min(free, 1 - busy[party], max(1, self.slots // 2) - chats)
        return min(free, max(1, self.slots - 1) - busy[party])

    def _turn(self, party: _Party, busy: Counter[_Party], running: Counter[int]) -> list[float]:
        """Sorts first the workspace, and then the destination, that has had the least."""
        served_at = self._served_at.get
        workspace = party.workspace
        return [running[workspace], served_at(workspace, 0), busy[party], served_at(party, 0)]

    def _claim_for(self, party: _Party, wanted: int) -> list[tuple[int, int]]:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        with transactions.atomic():
            rows = queue.lease_rows(self._due(now, *party)[:wanted], self.worker)
        self._held |= dict.fromkeys(rows, party)
        self._served_at[party] = self._served_at[party.workspace] = time.monotonic()
        if len(rows) < wanted:
            del self._first_due[party]
            self.expire_due_times()
        return rows

    def _count_held(self) -> None:
        # A worker that dies releases nothing, so the database has the last word.
        if time.monotonic() - self._counted_at > _CACHE_SECONDS:
            self._held = {
                (row.pk, row.attempts): _Party(row.workspace_id, row.destination)
                for row in _held_by(self.worker)
            }
            self._counted_at = time.monotonic()

    def _load_due_times(self) -> None:
        if time.monotonic() - self._due_times_at < _CACHE_SECONDS:
            return
        soon = self._servable.filter(due_at__lte=timezone.now() + 2 * LOOK_AHEAD)
        first = soon.values_list("workspace", "destination").annotate(Min("due_at")).order_by()
        self._first_due = {_Party(*party): due_at for *party, due_at in first}
        self._due_times_at = time.monotonic()


def _servable(name: Queue) -> WorkQuerySet:
    rows = Work.objects.filter(queue=name).not_held()
    if name == Queue.QUICK:
        return rows
    pushed = [
        transport
        for transport, about in settings.SUPERVAIZE_TRANSPORTS.items()
        if "deliver" in about and transport != Transport.HOSTED
    ]
    reachable = ~Q(kind=WorkKind.CALL) | Q(agent__transport__in=pushed)
    for workspace, slug in hosted_agents():
        reachable |= Q(
            agent__transport=Transport.HOSTED, agent__slug=slug, workspace__slug=workspace
        )
    return rows.filter(reachable)


@Prepared
def _held_by(worker: str) -> WorkQuerySet:
    held = Work.objects.filter(lease_until__isnull=False, worker=worker)
    return held.only("workspace", "destination", "attempts")
