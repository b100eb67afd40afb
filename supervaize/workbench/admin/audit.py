"""The audit trail: its list and its exports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _

from supervaize.operations.approvals import decision_csv
from supervaize.workbench import viewer
from supervaize.workbench.admin.scoped import PeriodFilter, ScopedAdmin, column, excerpt
from supervaize.workbench.inputs import PeriodForm
from supervaize.workbench.responses import page
from supervaize.workbench.templatetags.workbench import moment
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import AuditEvent


def event_page(request: HttpRequest, pk: int) -> HttpResponse:
    _actor, event = viewer.open_row(request, AuditEvent.objects.all(), pk)
    return page(request, "audit_event", title=_("Event %d") % event.sequence, event=event)


def export(
    lines_of: Callable[..., Iterator[str]], name: str, kind: str, request: HttpRequest
) -> StreamingHttpResponse:
    workspace, period = viewer.actor_of(request).workspace, PeriodForm(request.GET).period()
    headers = {"Content-Disposition": str(content_disposition_header(True, f"{workspace}-{name}"))}
    kind = f"{kind}; charset=utf-8"
    return StreamingHttpResponse(lines_of(workspace, period), content_type=kind, headers=headers)


class EventPeriodFilter(PeriodFilter):
    column = "at"


@admin.register(AuditEvent)
class AuditAdmin(ScopedAdmin):
    intro = _("Every entry is chained to the one before it, and none can be changed here.")
    list_display = ("event", "about", "who", "when", "sequence")
    ordering = ("-sequence",)
    search_fields = ("event", "subject", "actor", "details")
    list_filter = (EventPeriodFilter,)
    change_list_template = "workbench/audit_list.html"
    routes = {
        "change": ("<int:pk>/change/", event_page),
        "export": ("export/", partial(export, trail.export, "audit.jsonl", "application/jsonl")),
        "decisions": (
            "decisions/",
            partial(export, decision_csv.export, "decisions.csv", "text/csv"),
        ),
    }

    when = column(_("When"), lambda event: moment(event.at))
    who = column(_("Who"), lambda event: excerpt(event.actor, 40))
    about = column(_("Subject"), lambda event: excerpt(event.subject, 24))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"period": PeriodForm()})
