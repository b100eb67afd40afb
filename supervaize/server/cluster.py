"""One django-q2 cluster, named by Q_CLUSTER_NAME."""

import multiprocessing
import os
import signal
import threading
import time
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connections
from django.urls import get_resolver
from django.utils.module_loading import import_string
from django_q.cluster import Cluster
from django_q.conf import Conf
from django_q.signals import post_execute, post_execute_in_worker, post_spawn, pre_execute

from scheduling import broker, hosted
from scheduling.liveness import Stopwatch, waiting_for_database
from scheduling.models import Queue
from supervaize.db import availability
from supervaize.server.supervisor_link import SPARING_SIGNAL, WAITING, SupervisorLink

_HEARTBEAT_GAP = 0.5
# For django-q2 to stop by itself, which a wedged cluster never does.
_STOP_SECONDS = 3


def run(link: SupervisorLink) -> None:
    heartbeat_at = 0.0

    def send_heartbeat(**_: Any) -> None:
        """Tell the supervisor that a task got through every stage of the cluster."""
        nonlocal heartbeat_at
        if time.monotonic() - heartbeat_at > _HEARTBEAT_GAP:
            heartbeat_at = time.monotonic()
            link.send()

    def set_up_worker(**_: Any) -> None:
        _drain_when_told(link)
        os.register_at_fork(after_in_child=partial(_leave_cluster, link))
        if Conf.CLUSTER_NAME == Queue.SLOW:
            hosted.hosted_agents()

    post_execute.connect(send_heartbeat)
    post_spawn.connect(set_up_worker)
    waiting_for_database.on_long_wait = partial(link.send, WAITING)
    availability.limit_statements()
    import_string(settings.SUPERVAIZE_WORK_RUNNER)
    _take_signals()
    if Conf.CLUSTER_NAME == Queue.SLOW:
        pre_execute.connect(_ignore_signals)
        post_execute_in_worker.connect(_take_signals)
        if settings.SUPERVAIZE_AGENTS:
            get_resolver().reverse_dict  # noqa: B018 - loaded once, for all workers to share
            hosted.api_handler()
    connections.close_all()
    multiprocessing.set_start_method("fork", force=True)
    cluster = Cluster()
    cluster.start()

    def finish(*_: Any) -> None:
        cluster.stop()
        os._exit(0)

    signal.signal(signal.SIGTERM, finish)
    _drain_when_told(link)
    link.hold()
    finish()


def _ignore_signals(func: object, **_: Any) -> None:
    """Keep a worker alive while it runs a method. A service manager sends SIGTERM to all."""
    if func is broker.run:
        signal.signal(SPARING_SIGNAL, signal.SIG_IGN)
        # Unlike SIG_IGN, a handler is not passed on to the programs that the method starts.
        signal.signal(signal.SIGTERM, lambda *_: None)


def _take_signals(**_: Any) -> None:
    signal.signal(SPARING_SIGNAL, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _leave_cluster(link: SupervisorLink) -> None:
    """Detach a process that a method has forked, so the supervisor does not wait for it."""
    link.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _drain_when_told(link: SupervisorLink) -> None:
    """Once the supervisor hangs up or dies, end each process as soon as it runs no method."""

    def drain() -> None:
        link.hold()
        clock, most = Stopwatch(), settings.SUPERVAIZE_DRAIN_SECONDS
        while (elapsed := clock.read()) < most:
            if elapsed > most / 2:
                hosted.closing.set()
            if elapsed > _STOP_SECONDS:
                os.killpg(0, SPARING_SIGNAL)
            time.sleep(0.1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=drain, name="drain", daemon=True).start()
