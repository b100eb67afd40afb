"""The page that shows managers and auditors how requests were decided, and how carefully."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.http import urlencode
from django.utils.translation import gettext as _

from approvals import figures, review_report
from approvals.figures import Figures
from approvals.models import Via
from approvals.review_report import ActionRow, ReviewerRow
from approvals.summaries import Means
from supervaize.operations import spreadsheets
from supervaize.operations.approvals import subtotals
from supervaize.protocol.errors import Invalid
from supervaize.workbench import periods, viewer
from supervaize.workbench.charts import Chart, bar_chart, duration
from supervaize.workbench.responses import page, show_on
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.models import Workspace

_COUNT = "{:,.0f}".format


def show(request: HttpRequest) -> HttpResponse:
    workspace, form = viewer.actor_of(request).workspace, periods.chosen_days(request)
    chosen = {name: value for name in periods.PARAMETERS if (value := request.GET.get(name))}
    context: dict[str, Any] = {
        "title": _("Reviews"),
        "form": form,
        "chosen": chosen,
        "periods": periods.NAMED,
    }
    try:
        found = figures.figures_of(workspace, form.period())
    except Invalid as error:
        if not form.errors:
            show_on(form, error)
        return page(request, "reviews", **context)
    subtotals.catch_up(workspace)
    actions, reviewers = review_report.actions_in(found), review_report.reviewers_in(found)
    means = {Means.PEOPLE: _("People"), Means.POLICY: _("Policies"), Means.GRANT: _("Grants")}
    return page(
        request,
        "reviews",
        dates=urlencode(chosen),
        charts=[_who_decided(actions, means), _how_given(reviewers), _how_soon(found)],
        actions=[(row, means[Means(row.means)]) for row in actions],
        reviewers=[(row, duration(row.median_seconds), _percentages(row)) for row in reviewers],
        policies=review_report.policies_in(found),
        **context,
    )


def export(workspace: Workspace, period: Period) -> Iterator[str]:
    records = review_report.as_records(figures.figures_of(workspace, period))
    return spreadsheets.as_csv(review_report.COLUMNS, map(workspace.mask, records))


def _percentages(row: ReviewerRow) -> dict[str, str]:
    return {name: "\u2013" if one is None else f"{one:.0%}" for name, one in row.shares.items()}


def _who_decided(actions: list[ActionRow], labels: dict[Means, str]) -> Chart:
    points = [
        (label, sum(row.approved + row.refused for row in actions if row.means == means))
        for means, label in labels.items()
    ]
    return _chart(_("Who decided"), _("approvals and refusals"), points)


def _how_given(reviewers: list[ReviewerRow]) -> Chart:
    points = [(str(via.label), sum(row.counts[via] for row in reviewers)) for via in Via]
    return _chart(_("How members voted"), _("votes whose way is known"), points)


def _how_soon(found: Figures) -> Chart:
    bands = {_("< 10 s"): 10, _("< 1 min"): 60, _("< 1 h"): 3600, _("< 1 day"): 86_400}
    waits = sorted(wait for own in found.waits.values() for wait in own)
    ends = [0, *(bisect_left(waits, seconds * 1000) for seconds in bands.values()), len(waits)]
    counts = (end - start for start, end in pairwise(ends))
    points = list(zip([*bands, _("later")], counts, strict=True))
    return _chart(_("How soon they voted"), _("votes, by the time from asking"), points)


def _chart(title: str, note: str, points: list[tuple[str, int]]) -> Chart:
    return bar_chart(title, _COUNT(sum(count for _label, count in points)), note, points, _COUNT)
