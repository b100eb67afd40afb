"""A recurring job's page: its latest runs, and a form that shows a rule's times before saving."""

from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import formats, timezone
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from approvals.forms.answer import AnswerForm, fitting, is_as_drawn
from cases.models import Agent
from scheduling.cron import Cron, zone_names
from scheduling.models import Recurrence
from supervaize.operations.jobs import methods, recurrences
from supervaize.protocol.errors import Conflict, Invalid, TooLarge
from supervaize.protocol.recurrences import Overlap, RecurrenceRule
from supervaize.protocol.statuses import MethodRole
from supervaize.workbench import viewer
from supervaize.workbench.pages.jobs.controls import LimitsForm
from supervaize.workbench.responses import is_poll, page, posted, show_on
from supervaize.workspaces.access import Actor

_RUNS_SHOWN = 20


class RuleForm(forms.Form):
    name = forms.CharField(label=_("Name"), help_text=_("Such as daily-reconciliation."))
    cron = forms.CharField(
        label=_("When"),
        max_length=200,
        help_text=_(
            "A cron rule: minute, hour, day of the month, month and day of the week. "
            "0 6 * * MON-FRI is 06:00 on weekdays, and 30 23 L * * is 23:30 on a month's last day."
        ),
    )
    time_zone = forms.ChoiceField(
        label=_("Time zone"), choices=lambda: [(name, name) for name in zone_names().values()]
    )
    overlap = forms.ChoiceField(
        label=_("If the last job is still open"),
        choices=[
            (Overlap.SKIP.value, _("Skip this run")),
            (Overlap.ALLOW.value, _("Start another")),
        ],
    )
    enabled = forms.BooleanField(label=_("Switched on"), required=False)
    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def read_cron(self) -> Cron | None:
        """The rule's times, if they were given and can be read."""
        if self.is_bound:
            self.is_valid()
            if {"cron", "time_zone"} <= self.cleaned_data.keys():
                try:
                    return Cron.read(self.cleaned_data["cron"], self.cleaned_data["time_zone"])
                except Invalid as error:
                    show_on(self, error)
        return None


def add(request: HttpRequest, pk: int) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    actor.require_manager("add a recurring job")
    methods.find_method(agent, MethodRole.JOB_START)
    return _form_page(request, actor, agent, None)


def show(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    return _form_page(request, actor, agent, recurrences.find_recurrence(actor, agent.slug, name))


@require_POST
def delete(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    actor.require_manager("end a recurring job")
    if agent.recurrences.filter(name=name).exists():
        recurrences.delete_recurrence(actor, agent.slug, name)
    messages.success(request, _("%s will start no more jobs.") % name)
    return redirect(reverse("admin:cases_agent_change", args=[agent.pk]))


class _Forms:
    """The three forms of the page: the rule, the job's fields and its limits."""

    def __init__(self, agent: Agent, saved: Recurrence | None, data: Any) -> None:
        initial: dict[str, Any] = (
            {**saved.definition, "name": saved.name, "seen": saved.version}
            if saved
            else {"time_zone": timezone.get_current_timezone_name(), "enabled": True}
        )
        self.rule = RuleForm(data, initial=initial, label_suffix="")
        self.rule.fields["name"].disabled = saved is not None
        method = agent.spec.methods.job_start
        specs, self._stored = method.fields if method else [], initial.get("fields") or {}
        self.fields = AnswerForm(specs, data, shown=fitting(specs, self._stored))
        self.limits = LimitsForm(data, initial.get("job_instructions"))

    def read_rule(self) -> RecurrenceRule | None:
        if not (self.rule.is_valid() and self.limits.is_valid()):
            return None
        typed = self.rule.cleaned_data
        # Switching it off works even when a field that was left alone no longer fits.
        faulty = [field for field in self.fields if field.errors]
        if faulty and (typed["enabled"] or not all(map(is_as_drawn, faulty))):
            return None
        read = {
            name: self.fields.cleaned_data.get(key, self._stored.get(name))
            for name, key in self.fields.inputs.items()
        }
        return RecurrenceRule.read(
            {
                **{key: typed[key] for key in ("cron", "time_zone", "overlap", "enabled")},
                "fields": read or self._stored,
                "job_instructions": self.limits.given(),
            }
        )


def _form_page(
    request: HttpRequest, actor: Actor, agent: Agent, saved: Recurrence | None
) -> HttpResponse:
    typed = _Forms(agent, saved, posted(request))
    cron = typed.rule.read_cron() if typed.rule.is_bound or not saved else saved.cron
    # Only times that the page has shown are saved.
    is_seen = cron and request.POST.get("times_shown") == f"{cron.text} {cron.zone}"
    try:
        if is_seen and "save" in request.POST and (rule := typed.read_rule()):
            name, seen = (typed.rule.cleaned_data[key] for key in ("name", "seen"))
            saved, _is_new = recurrences.save_recurrence(
                actor, agent.slug, name, rule, seen_version=seen
            )
            messages.success(request, _("The recurring job is saved."))
            return redirect(saved)
    except (Invalid, Conflict, TooLarge) as error:
        show_on(typed.rule, error)
    return page(
        request,
        "recurrence_live" if saved and is_poll(request) else "recurrence",
        title=saved.name if saved else _("Add a recurring job"),
        agent=agent,
        saved=saved,
        problem=saved and recurrences.problem_of(saved),
        runs=saved and saved.occurrences.select_related("job")[:_RUNS_SHOWN],
        saved_times=saved and _next_times(saved.cron),
        form=typed.rule,
        fields=typed.fields,
        limits=typed.limits,
        cron=cron,
        times=_next_times(cron) if cron else [],
    )


def _next_times(cron: Cron) -> list[str]:
    """The next five runs, by the clock of the rule's own zone."""
    runs = (run.astimezone(ZoneInfo(cron.zone)) for run in cron.next_runs(timezone.now(), 5))
    return [f"{formats.date_format(run, 'l j F Y, H:i')} {run.tzname()}" for run in runs]
