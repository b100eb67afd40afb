"""The audit trail: its list and its exports."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.urls import reverse
from django.utils.http import content_disposition_header, urlencode
from django.utils.translation import gettext_lazy as _

from scheduling.models import Work
from supervaize.db import encryption
from supervaize.operations.approvals import decision_csv
from supervaize.workbench import periods, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column, excerpt
from supervaize.workbench.pages.managing import reviews
from supervaize.workbench.responses import page
from supervaize.workbench.templatetags.workbench import moment
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import export_format, trail
from supervaize.workspaces.models import AuditEvent


def event_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, event = viewer.open_row(request, AuditEvent.objects.all(), pk)
    title, address = _("Event %d") % event.sequence, _address_of_subject(actor, event)
    return page(request, "audit_event", title=title, event=event, subject_address=address)


def _address_of_subject(actor: Actor, event: AuditEvent) -> str | None:
    """The page of what an event is about, unless that has been pruned."""
    workspace, kind, subject = event.workspace, event.event.partition(".")[0], event.subject
    # A pruned row's id may have been used again.
    earlier = Q(created_at__lte=event.at)
    rows: QuerySet[Any]
    if kind in ("request", "redemption"):
        rounds = {"round": event.details["round"]} if "round" in event.details else {}
        rows = workspace.requests.filter(earlier, approval_request_id=subject, **rounds)
    elif kind in ("job", "schedule"):
        job_id = subject if kind == "job" else subject.partition("/")[0].replace("%2F", "/")
        rows = workspace.jobs.filter(earlier, job_id=job_id)
    elif kind == "grant":
        rows = workspace.jobs.filter(grants__public_id=subject)
    elif kind == "work" and actor.is_manager:
        rows = Work.objects.filter(workspace=workspace, public_id=subject)
    elif kind == "agent":
        rows = workspace.agents.filter(slug=subject)
    else:
        return None
    pk, meta = rows.order_by("pk").values_list("pk", flat=True).last(), rows.model._meta
    return reverse(f"admin:{meta.app_label}_{meta.model_name}_change", args=[pk]) if pk else None


def export(
    lines_of: Callable[..., Iterator[str]], name: str, kind: str, request: HttpRequest
) -> StreamingHttpResponse:
    workspace, days = viewer.actor_of(request).workspace, periods.chosen_days(request)
    period, (stem, _dot, extension) = days.period(), name.partition(".")
    ends = zip(("from", "to"), map(days.cleaned_data.get, periods.RANGE), strict=True)
    name = "-".join([str(workspace), stem, *(f"{word}-{day}" for word, day in ends if day)])
    headers = {"Content-Disposition": str(content_disposition_header(True, f"{name}.{extension}"))}
    kind = f"{kind}; charset=utf-8"
    return StreamingHttpResponse(lines_of(workspace, period), content_type=kind, headers=headers)


def _public_key() -> str | None:
    try:
        return export_format.public_key_of(trail.signing_key())
    except encryption.Undecryptable:
        # The events can still be read after the secret key is lost.
        return None


class EventPeriodFilter(periods.PeriodFilter):
    column = "at"


@admin.register(AuditEvent)
class AuditAdmin(ScopedAdmin):
    intro = _(
        "Every entry is chained to the one before it, and none can be changed or removed. "
        "Erasing takes out only its text."
    )
    list_display = ("event", "about", "who", "when", "sequence")
    ordering = ("-sequence",)
    search_fields = ("event", "subject", "actor", "details")
    list_filter = (EventPeriodFilter,)
    change_list_template = "workbench/audit_list.html"
    routes = {
        "change": ("<int:pk>/change/", event_page),
        "export": ("export/", partial(export, trail.export, "audit.jsonl", "application/jsonl")),
        "reviews": ("reviews/", partial(export, reviews.export, "reviews.csv", "text/csv")),
        "decisions": (
            "decisions/",
            partial(export, decision_csv.export, "decisions.csv", "text/csv"),
        ),
    }

    when = column(_("When"), lambda event: moment(event.at))
    who = column(_("Who"), lambda event: excerpt(event.actor, 24))
    about = column(_("Subject"), lambda event: excerpt(event.subject, 24))

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        dates = {name: value for name in periods.PARAMETERS if (value := request.GET.get(name))}
        context = {"dates": urlencode(dates), "public_key": _public_key()}
        return super().changelist_view(request, context)
