"""A manager's overview: what needs attention, and the last two weeks."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Any

from django.db.models import Avg, Count, Exists, F, FloatField, Min, OuterRef, Q, Sum
from django.db.models.functions import Cast, TruncDate
from django.http import HttpRequest, HttpResponse
from django.utils import formats, timezone
from django.utils.translation import gettext as _

from approvals.policies.trouble import Troubles
from cases.models import Job
from scheduling import heartbeats
from supervaize.operations.approvals import standing
from supervaize.operations.jobs import job_status, recurrences
from supervaize.protocol.statuses import RequestStatus
from supervaize.workbench import viewer
from supervaize.workbench.charts import Chart, bar_chart, duration
from supervaize.workbench.responses import page
from supervaize.workspaces import keys
from supervaize.workspaces.models import Workspace

_DAYS = 14
_FAILING_SHOWN = 5
_COSTLIEST_AGENTS = 6
_BY_PEOPLE = ~Q(decided_by=[]) & Q(grant_id="")
_REFUSED = (RequestStatus.REJECTED, RequestStatus.REQUEST_CHANGES)


def show(request: HttpRequest) -> HttpResponse:
    actor = viewer.manager_of(request)
    workspace, today = actor.workspace, timezone.localdate()
    days = [today - timedelta(days=back) for back in reversed(range(_DAYS))]
    since = timezone.make_aware(datetime.combine(days[0], time.min))
    standing.catch_up(workspace)
    backlog, stranded = _backlog(workspace)
    failing = list(workspace.work.failing().select_related("job").order_by("pk")[:_FAILING_SHOWN])
    has_jobs = Exists(Job.objects.filter(agent=OuterRef("pk")))
    agents: Any = workspace.agents.annotate(has_jobs=has_jobs)
    return page(
        request,
        "overview",
        stranded=stranded,
        title=_("Overview"),
        failed=workspace.work.unresolved().count(),
        failing=failing,
        failing_count=len(failing) and workspace.work.failing().count(),
        failed_jobs=workspace.jobs.unresolved()
        .filter(finished_at__gte=timezone.now() - timedelta(days=1))
        .count(),
        expiring=keys.expiring(workspace.keys.all()),
        unknown=workspace.redemptions.unknown().count(),
        offline=[agent for agent in agents if agent.online is False],
        idle=job_status.idle(Job.objects.visible_to(actor)).count(),
        unfit=[
            (item, problem)
            for item in workspace.recurrences.select_related("agent", "timer")
            if (problem := recurrences.problem_of(item))
        ],
        policies=Troubles(workspace).of_all(),
        stalled=heartbeats.stalled_queues(),
        charts=[backlog, *_decisions(workspace, days, since)],
        actions=_actions(workspace, days, since),
        costs=_costs(workspace, days, since),
        is_new=not any(agent.has_jobs for agent in agents),
    )


def _backlog(workspace: Workspace) -> tuple[Chart, int]:
    """The pending requests by age, and how many of them are stranded."""
    now = timezone.now()
    bands = [(0, _("< 1 h")), (1, _("< 8 h")), (8, _("< 1 day")), (24, _("older"))]
    older: dict[str, Any] = {
        f"over_{hours}": Count("pk", filter=Q(created_at__lte=now - timedelta(hours=hours)))
        for hours, _label in bands
    }
    found = workspace.requests.pending().aggregate(
        oldest=Min("created_at"), without_people=Count("pk", filter=Q(stranded=True)), **older
    )
    counts = [found[key] for key in older] + [0]
    points = [(label, counts[at] - counts[at + 1]) for at, (_hours, label) in enumerate(bands)]
    oldest = found["oldest"] and duration((now - found["oldest"]).total_seconds())
    note = _("by age; the oldest has waited %s") % oldest if oldest else _("nothing is waiting")
    chart = bar_chart(_("Backlog"), str(counts[0]), note, points, "{:.0f}".format)
    return chart, found["without_people"]


def _decisions(workspace: Workspace, days: list[date], since: datetime) -> list[Chart]:
    ended = workspace.requests.filter(decided_at__gte=since).values(day=TruncDate("decided_at"))
    rows: Any = ended.annotate(
        decided=Count("pk", filter=_BY_PEOPLE),
        took=Avg(F("decided_at") - F("created_at"), filter=_BY_PEOPLE),
        approved=Count("pk", filter=_BY_PEOPLE & Q(status=RequestStatus.APPROVED)),
        refused=Count("pk", filter=_BY_PEOPLE & Q(status__in=_REFUSED)),
        expired=Count("pk", filter=Q(status=RequestStatus.EXPIRED)),
    ).order_by()
    by_day = {row["day"]: row for row in rows}

    def chart(title: str, note: str, measure: Callable[[list[Any]], Any], formatter: Any) -> Chart:
        points = [(_day(day), measure([by_day[day]] if day in by_day else [])) for day in days]
        overall = measure(list(by_day.values()))
        return bar_chart(
            title, "\u2013" if overall is None else formatter(overall), note, points, formatter
        )

    return [
        chart(_("Time to decision"), _("on average, when people decide"), _mean_seconds, duration),
        chart(_("Approval rate"), _("of approvals that people decided"), _rate, "{:.0%}".format),
        chart(_("Expiries"), _("requests that nobody answered"), _expiries, "{:.0f}".format),
    ]


def _actions(workspace: Workspace, days: list[date], since: datetime) -> list[Chart]:
    """What the server saw succeed for itself, beside what it has only an agent's word for."""
    done = workspace.redemptions.filter(outcome_at__gte=since, outcome_status="succeeded")
    rows = done.filter(settled_by="").values_list("by_server", TruncDate("outcome_at"))
    counts = {
        (by_server, day): count for by_server, day, count in rows.annotate(Count("pk")).order_by()
    }

    def chart(title: str, note: str, *, by_server: bool) -> Chart:
        points = [(_day(day), counts.get((by_server, day), 0)) for day in days]
        total = sum(count for _label, count in points)
        return bar_chart(title, str(total), note, points, "{:.0f}".format)

    return [
        chart(_("Run by the server"), _("which sent them, and read the reply"), by_server=True),
        chart(_("Reported by agents"), _("which ran them with their own access"), by_server=False),
    ]


def _mean_seconds(rows: list[Any]) -> float | None:
    decided = sum(row["decided"] for row in rows)
    total = sum(row["took"].total_seconds() * row["decided"] for row in rows if row["decided"])
    return total / decided if decided else None


def _rate(rows: list[Any]) -> float | None:
    judged = sum(row["approved"] + row["refused"] for row in rows)
    return sum(row["approved"] for row in rows) / judged if judged else None


def _expiries(rows: list[Any]) -> float:
    return float(sum(row["expired"] for row in rows))


def _costs(workspace: Workspace, days: list[date], since: datetime) -> list[Chart]:
    """Chart the costliest agents. Floats are exact enough for that."""
    jobs = workspace.jobs.filter(created_at__gte=since).annotate(day=TruncDate("created_at"))
    sums = jobs.values_list("agent", "agent__name", "day").order_by()
    by_agent: dict[tuple[int, str], dict[date, float]] = defaultdict(dict)
    for pk, name, day, total in sums.annotate(total=Sum(Cast("total_cost", FloatField()))):
        if total:
            by_agent[pk, name][day] = total
    ranked = sorted(by_agent.items(), key=lambda item: -sum(item[1].values()))
    return [
        bar_chart(
            name,
            _amount(sum(costs.values())),
            _("by the day on which each job began"),
            [(_day(day), costs.get(day, 0)) for day in days],
            _amount,
        )
        for (_pk, name), costs in ranked[:_COSTLIEST_AGENTS]
    ]


def _amount(value: float) -> str:
    return f"{value:,.2f}" if value >= 0.1 or not value else f"{value:.2g}"


def _day(day: date) -> str:
    return formats.date_format(day, "j M")
