"""The part of an agent's page that says what it did in a chosen period."""

from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals import activity
from cases.models import Agent
from supervaize.protocol.errors import Invalid
from supervaize.workbench.inputs import PeriodForm
from supervaize.workbench.responses import show_on
from supervaize.workspaces.audit.periods import Period

_SPANS = {"1": _("Last hour"), "24": _("Last day"), "168": _("Last week"), "720": _("Last 30 days")}
_LISTED = 50


def context_for(request: HttpRequest, agent: Agent) -> dict[str, Any]:
    since, until, hours = (request.GET.get(name, "") for name in ("since", "until", "hours"))
    hours = "" if since or until else hours if hours in _SPANS else "24"
    form = PeriodForm(request.GET)
    chosen = {"spans": _SPANS, "hours": hours, "form": form}
    try:
        period = form.period()
    except Invalid as error:
        if not form.errors:
            show_on(form, error)
        return chosen
    if hours:
        period = Period(timezone.now() - timedelta(hours=int(hours)))
    found = activity.requests_of(agent, period)
    count = found.count()
    return {
        **chosen,
        "count": count,
        "added_up": min(count, activity.MOST_ADDED_UP),
        "totals": activity.totals_of(found),
        "requests": list(found[:_LISTED]),
    }
