"""Prometheus metrics of the key's workspace, read from the database so that any process agrees."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Count, F, Max, Min
from django.http import HttpResponse
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from rest_framework.request import Request
from rest_framework.views import APIView

from cases import freezes
from scheduling import heartbeats
from scheduling.models import Work, WorkKind
from supervaize.api.operation import read_query
from supervaize.operations.approvals import standing
from supervaize.protocol.errors import Forbidden
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Workspace

_RECENT = timedelta(minutes=5)


class Metrics(APIView):
    @extend_schema(exclude=True)
    def get(self, request: Request) -> HttpResponse:
        actor = request.auth
        if not isinstance(actor, Actor) or actor.membership is None:
            raise Forbidden("Metrics need a member's key. A viewer's is enough.")
        read_query(request._request)
        text = generate_latest(_WorkspaceCollector(actor.workspace))
        return HttpResponse(text, content_type=CONTENT_TYPE_LATEST)


class _WorkspaceCollector(Collector):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._now = workspace, timezone.now()

    def collect(self) -> Iterator[GaugeMetricFamily]:
        workspace, work = self._workspace, Work.objects.filter(workspace=self._workspace)
        pending = workspace.requests.pending().aggregate(count=Count("pk"), since=Min("created_at"))
        due = work.not_held().filter(status=WorkStatus.PENDING, due_at__lte=self._now)
        overdue = due.aggregate(count=Count("pk"), since=Min("due_at"))
        began = work.filter(step__isnull=False, started_at__gte=self._now - _RECENT)
        late = began.aggregate(most=Max(F("started_at") - F("scheduled_at")))["most"]
        standing.catch_up(workspace)
        current = rules.current(workspace)
        values = {
            "pending_requests": ("Requests waiting for a person", pending["count"]),
            "oldest_pending_seconds": ("Age of the oldest of them", self._age(pending["since"])),
            "stranded_requests": (
                "Those that too few people may decide",
                workspace.requests.filter(stranded=True).count(),
            ),
            "due_work": ("Work that is due and has not begun", overdue["count"]),
            "oldest_due_seconds": ("How overdue the oldest is", self._age(overdue["since"])),
            "schedule_lateness_seconds": (
                "The greatest lateness of a step begun in the last 5 minutes",
                late.total_seconds() if late else 0,
            ),
            "unknown_outcomes": (
                "Redeemed approvals that have no outcome and are not known to be running",
                workspace.redemptions.unknown().count(),
            ),
            "offline_agents": (
                "Agents that should be connected and are not",
                sum(agent.online is False for agent in workspace.agents.all()),
            ),
            "frozen_agents": (
                "Agents that are frozen, by themselves or with their workspace",
                sum(bool(freezes.holding(current, one.slug)) for one in workspace.agents.all()),
            ),
            "stalled_queues": (
                "Queues on which no worker progresses",
                len(heartbeats.stalled_queues()),
            ),
        }
        for name, (meaning, value) in values.items():
            yield GaugeMetricFamily(f"supervaize_{name}", meaning, value=value)
        failed = work.unresolved().values_list("kind").order_by()
        counts = dict(failed.annotate(Count("pk")))
        family = GaugeMetricFamily(
            "supervaize_failed_work", "Work resting as failed", labels=["kind"]
        )
        for kind in WorkKind.values:
            family.add_metric([kind], counts.get(kind, 0))
        yield family

    def _age(self, since: datetime | None) -> float:
        return (self._now - since).total_seconds() if since else 0
