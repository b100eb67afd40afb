"""Whether workers make progress."""

from collections.abc import Iterable
from datetime import timedelta

from django.utils import timezone

from scheduling.models import Queue, Wakeup, WorkerPulse

_STALLED_AFTER = timedelta(seconds=15)
_WAKEUP_LIFETIME = timedelta(minutes=1)


def record(queues: Iterable[str]) -> None:
    for name in queues:
        if not WorkerPulse.objects.filter(queue=name).update(seen_at=timezone.now()):
            WorkerPulse.objects.get_or_create(queue=name, defaults={"seen_at": timezone.now()})


def stalled_queues() -> list[str]:
    fresh = WorkerPulse.objects.filter(seen_at__gt=timezone.now() - _STALLED_AFTER)
    return sorted(set(Queue.values) - set(fresh.values_list("queue", flat=True)))


def forget_old_wakeups() -> None:
    Wakeup.objects.filter(created_at__lt=timezone.now() - _WAKEUP_LIFETIME).delete()
