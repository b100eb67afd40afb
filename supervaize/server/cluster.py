"""One django-q2 cluster, named by Q_CLUSTER_NAME."""

import multiprocessing
import os
import signal
import time
from typing import Any

from django.conf import settings
from django.db import connections
from django.urls import get_resolver
from django.utils.module_loading import import_string
from django_q.cluster import Cluster
from django_q.conf import Conf
from django_q.signals import post_execute, post_spawn

from scheduling import hosted
from scheduling.models import Queue
from supervaize.server.supervisor_link import SupervisorLink

_HEARTBEAT_GAP = 0.5


def run(link: SupervisorLink) -> None:
    heartbeat_at = 0.0

    def send_heartbeat(**_: Any) -> None:
        """Tell the supervisor that a task got through every stage of the cluster."""
        nonlocal heartbeat_at
        if time.monotonic() - heartbeat_at > _HEARTBEAT_GAP:
            heartbeat_at = time.monotonic()
            link.send_heartbeat()

    def load_agents(**_: Any) -> None:
        hosted.hosted_agents()

    post_execute.connect(send_heartbeat)
    import_string(settings.SUPERVAIZE_WORK_RUNNER)
    if Conf.CLUSTER_NAME == Queue.SLOW and settings.SUPERVAIZE_AGENTS:
        get_resolver().reverse_dict  # noqa: B018 - loaded once, for all workers to share
        hosted.api_handler()
        post_spawn.connect(load_agents)
    connections.close_all()
    multiprocessing.set_start_method("fork", force=True)
    cluster = Cluster()
    cluster.start()

    def finish(*_: Any) -> None:
        cluster.stop()
        os._exit(0)

    signal.signal(signal.SIGTERM, finish)
    link.hold()
