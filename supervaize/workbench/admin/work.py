"""Lists of what agents do: requests, jobs, cases and deliveries."""

from functools import partial
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from approvals.models import ApprovalRequest, Redemption
from cases.models import Case, Job
from scheduling.models import SLOW_KINDS, Work
from supervaize.operations.jobs import job_status
from supervaize.protocol.statuses import MethodRole
from supervaize.workbench import viewer
from supervaize.workbench.admin.scoped import (
    AgentFilter,
    ScopedAdmin,
    column,
    excerpt,
)
from supervaize.workbench.pages.jobs import controls, failures, grants, timeline
from supervaize.workbench.pages.reviewing import inbox, request_controls, review
from supervaize.workbench.periods import PeriodFilter
from supervaize.workbench.responses import is_poll, page
from supervaize.workbench.templatetags.workbench import badge, cost, moment


class _Columns(ScopedAdmin):
    called = column(_("Name"), excerpt)
    state = column(_("Status"), lambda row: badge(row.status))
    by = column(_("Agent"), lambda row: excerpt(row.agent, 40))
    in_job = column(_("Job"), lambda row: excerpt(row.job or "", 40))
    spent = column(_("Cost"), lambda row: cost(row.total_cost))
    began = column(_("Created"), lambda row: moment(row.created_at))


class KindFilter(admin.SimpleListFilter):
    title = _("kind")
    parameter_name = "kind"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return inbox.KINDS

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(kind=self.value()) if self.value() else queryset


class OutcomeFilter(admin.SimpleListFilter):
    title = _("outcome")
    parameter_name = "outcome"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [
            ("unknown", _("Unknown")),
            ("succeeded", _("Carried out")),
            ("failed", _("Failed")),
            ("tool_error", _("The tool reported an error")),
        ]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (status := self.value()) == "unknown":
            return queryset.filter(redemption__in=Redemption.objects.unknown())
        if status == "tool_error":
            return queryset.filter(redemption__tool_error=True)
        ended = {"redemption__outcome_status": status, "redemption__tool_error": False}
        return queryset.filter(**ended) if status else queryset


class StrandedFilter(admin.SimpleListFilter):
    title = _("reviewers")
    parameter_name = "stranded"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Stranded"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(stranded=True) if self.value() else queryset


class IdleFilter(admin.SimpleListFilter):
    title = _("activity")
    parameter_name = "idle"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("yes", _("Idle for a day"))]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return job_status.idle(queryset) if self.value() else queryset


class CaseAgentFilter(AgentFilter):
    column = "job__agent__slug"


@admin.register(ApprovalRequest)
class RequestAdmin(_Columns):
    list_display = ("called", "state", "asks_for", "by", "deciders", "began")
    list_filter = ("status", KindFilter, AgentFilter, OutcomeFilter, StrandedFilter, PeriodFilter)
    list_select_related = ("agent",)
    search_fields = (
        "title",
        "approval_request_id",
        "action_name",
        "arguments",
        "amounts",
        "decided_by",
        "grant_id",
        "job__job_id",
        "agent__name",
    )
    routes = {
        "change": ("<int:pk>/change/", review.show),
        "cancel": ("<int:pk>/cancel/", request_controls.cancel),
        "reassign": ("<int:pk>/reassign/", request_controls.reassign),
        "settle": ("<int:pk>/settle/", request_controls.settle),
        "file": ("<int:pk>/files/<str:file_id>/", review.attachment),
    }

    asks_for = column(_("Kind"), lambda row: badge(row.kind))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("payload", "description", "form")

    @admin.display(description=_("Decided by"))
    def deciders(self, row: ApprovalRequest) -> str:
        if row.grant_id:
            return excerpt(_("A grant by %s") % ", ".join(row.decided_by), 60)
        by_policy = row.policies and not row.is_routed_by_policy
        return str(_("A policy")) if by_policy else excerpt(", ".join(row.decided_by), 40)


@admin.register(Job)
class JobAdmin(_Columns):
    list_display = ("called", "state", "by", "spent", "began")
    list_filter = ("status", AgentFilter, IdleFilter, PeriodFilter)
    list_select_related = ("agent",)
    search_fields = ("job_id", "name", "fields", "agent__name")
    change_list_template = "workbench/job_list.html"
    routes = {
        "change": ("<int:pk>/change/", timeline.job_page),
        "stop": ("<int:pk>/stop/", controls.stop),
        "dismiss": ("<int:pk>/dismiss/", partial(failures.dismiss, model=Job)),
        "end_grant": ("<int:pk>/grants/<str:grant_id>/end/", grants.end),
        "poll": ("<int:pk>/poll/", partial(controls.ask_agent, role=MethodRole.JOB_POLL)),
        "status": ("<int:pk>/status/", partial(controls.ask_agent, role=MethodRole.JOB_STATUS)),
        "method": ("<int:pk>/methods/<str:name>/", controls.custom_method),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("payload", "fields", "error_traceback")


@admin.register(Case)
class CaseAdmin(_Columns):
    list_display = ("called", "state", "in_job", "spent", "began")
    list_filter = ("status", CaseAgentFilter, PeriodFilter)
    list_select_related = ("job",)
    search_fields = ("case_id", "name", "job__job_id", "job__name")
    routes = {
        "change": ("<int:pk>/change/", timeline.case_page),
        "step": ("<int:pk>/steps/<int:index>/", timeline.step_page),
        "control": ("<int:pk>/steps/<int:index>/steer/", controls.control_step),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        bulky = ("metadata", "case_result", "job__payload", "job__fields")
        return super().get_queryset(request).defer(*bulky)


def delivery_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, work = viewer.open_row(request, Work.objects.select_related("job"), pk)
    actor.require_manager("see deliveries")
    template = "delivery_live" if is_poll(request) else "delivery"
    return page(request, template, title=excerpt(work), work=work)


@admin.register(Work)
class DeliveryAdmin(_Columns):
    for_managers = True
    intro = _("Calls to agents, scheduled steps, actions, callbacks and notifications.")
    list_display = ("called", "kind", "state", "in_job", "attempts", "problem", "began")
    list_filter = ("status", AgentFilter, PeriodFilter)
    list_select_related = ("job",)
    search_fields = ("public_id", "target", "method", "error", "job__job_id", "job__name")
    routes = {
        "change": ("<int:pk>/change/", delivery_page),
        "retry": ("<int:pk>/retry/", failures.retry),
        "dismiss": ("<int:pk>/dismiss/", partial(failures.dismiss, model=Work)),
        "pause": ("pause/", controls.pause_schedule),
    }

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request).filter(kind__in=SLOW_KINDS)
        return rows.defer("arguments", "result", "traceback", "job__payload", "job__fields")

    @admin.display(description=_("Last problem"))
    def problem(self, row: Work) -> str:
        return excerpt(_("Dismissed by %s") % row.dismissal if row.dismissal else row.error)
