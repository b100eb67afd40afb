"""The audit trail: its list and its exports."""

from collections.abc import Iterator

from django.contrib import admin
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _

from supervaize.operations.approvals import decision_csv
from supervaize.workbench import viewer
from supervaize.workbench.admin.scoped import PeriodFilter, ScopedAdmin, excerpt
from supervaize.workbench.responses import page
from supervaize.workbench.templatetags.workbench import moment
from supervaize.workspaces.audit import trail
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.models import AuditEvent


def event_page(request: HttpRequest, pk: int) -> HttpResponse:
    _actor, event = viewer.open_row(request, AuditEvent.objects.all(), pk)
    return page(request, "audit_event", title=_("Event %d") % event.sequence, event=event)


def export_trail(request: HttpRequest) -> StreamingHttpResponse:
    workspace = viewer.actor_of(request).workspace
    return _download(
        trail.export(workspace, _period(request)), f"{workspace}-audit.jsonl", "application/jsonl"
    )


def export_decisions(request: HttpRequest) -> StreamingHttpResponse:
    workspace = viewer.actor_of(request).workspace
    return _download(
        decision_csv.export(workspace, _period(request)), f"{workspace}-decisions.csv", "text/csv"
    )


def _period(request: HttpRequest) -> Period:
    return Period.read(
        request.GET.get("since"), request.GET.get("until"), timezone.get_current_timezone()
    )


def _download(lines: Iterator[str], name: str, kind: str) -> StreamingHttpResponse:
    disposition = {"Content-Disposition": str(content_disposition_header(True, name))}
    return StreamingHttpResponse(lines, content_type=f"{kind}; charset=utf-8", headers=disposition)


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
        "export": ("export/", export_trail),
        "decisions": ("decisions/", export_decisions),
    }

    @admin.display(description=_("When"))
    def when(self, event: AuditEvent) -> str:
        return moment(event.at)

    @admin.display(description=_("Who"))
    def who(self, event: AuditEvent) -> str:
        return excerpt(event.actor, 40)

    @admin.display(description=_("Subject"))
    def about(self, event: AuditEvent) -> str:
        return excerpt(event.subject, 24)
