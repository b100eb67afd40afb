"""Choosing which due work a cluster takes next."""

import secrets
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Min, Q
from django.utils import timezone

from cases.models import Transport
from scheduling import queue
from scheduling.hosted import hosted_agents
from scheduling.models import Queue, Work, WorkKind, WorkQuerySet
from supervaize.db.prepared import Prepared

LOOK_AHEAD = timedelta(seconds=1)
_CACHE_SECONDS = 0.5
_QUICK_IN_FLIGHT = 16


class Dispatcher:
    """Claims work of one queue, only for workers that are free, and takes turns among agents.

    No agent gets every worker, so one that hangs cannot hold up the others.
    """

    def __init__(self, name: Queue) -> None:
        self.name = name
        self.worker = f"{name}-{secrets.token_hex(6)}"
        self.slots = _QUICK_IN_FLIGHT if name == Queue.QUICK else settings.SUPERVAIZE_WORKERS
        self._share = self.slots if name == Queue.QUICK else max(1, self.slots - 1)
        self._servable = _servable(name)
        self._due_for_agent = Prepared(
            lambda now, agent: queue.claimable(self._servable.filter(agent=agent), now, self._share)
        )
        self._due_for_nobody = Prepared(
            lambda now: queue.claimable(self._servable.filter(agent=None), now, self._share)
        )
        self._first_due: dict[int | None, datetime] = {}
        self._served_at: dict[int | None, float] = {}
        self._held: dict[tuple[int, int], int | None] = {}
        self._due_times_at = self._counted_at = 0.0

    def expire_due_times(self) -> None:
        self._due_times_at = 0.0

    def release(self, attempts: Iterable[tuple[int, int]]) -> None:
        for attempt in attempts:
            self._held.pop(attempt, None)

    def claim(self, *, reserved: int = 0) -> list[tuple[int, int]]:
        self._load_due_times()
        now = timezone.now()
        ready = [agent for agent, due_at in self._first_due.items() if due_at <= now]
        if not ready:
            return []
        busy = self.busy()
        free = self.slots - reserved - busy.total()
        claimed: list[tuple[int, int]] = []
        ready.sort(key=lambda agent: (busy[agent], self._served_at.get(agent, 0)))
        for agent in ready:
            wanted = min(max(1, free // len(ready)), self._share - busy[agent], free - len(claimed))
            if wanted > 0:
                rows = self._claim_for(agent, wanted)
                claimed += rows
                self._held |= dict.fromkeys(rows, agent)
                self._served_at[agent] = time.monotonic()
                if len(rows) < wanted:
                    del self._first_due[agent]
                    self.expire_due_times()
        return claimed

    def busy(self) -> Counter[int | None]:
        # A worker that dies releases nothing, so the database has the last word.
        if time.monotonic() - self._counted_at > _CACHE_SECONDS:
            self._held = {(row.pk, row.attempts): row.agent_id for row in _held_by(self.worker)}
            self._counted_at = time.monotonic()
        return Counter(self._held.values())

    def seconds_to_next(self) -> float:
        """How long to sleep if no wakeup comes and no worker is freed."""
        if not self._due_times_at:
            return 0.005
        now = timezone.now()
        waits = [(due_at - now).total_seconds() for due_at in self._first_due.values()]
        # What is due already lacks a worker, or fell due a moment ago.
        return min((max(wait, 0) if wait > -0.05 else 0.05 for wait in waits), default=1.0)

    @transaction.atomic
    def _claim_for(self, agent: int | None, wanted: int) -> list[tuple[int, int]]:
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        due = self._due_for_agent(now, agent) if agent else self._due_for_nobody(now)
        return queue.lease_rows(due[:wanted], self.worker)

    def _load_due_times(self) -> None:
        if time.monotonic() - self._due_times_at < _CACHE_SECONDS:
            return
        soon = self._servable.filter(due_at__lte=timezone.now() + 2 * LOOK_AHEAD)
        self._first_due = dict(soon.values_list("agent").annotate(Min("due_at")).order_by())
        self._due_times_at = time.monotonic()


@Prepared
def _held_by(worker: str) -> WorkQuerySet:
    return Work.objects.filter(lease_until__isnull=False, worker=worker).only("agent", "attempts")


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
