"""A manager's controls: starting, stopping and calling jobs, and controlling scheduled steps."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from approvals.forms.answer import AnswerForm, fitting
from cases.models import Agent, Case, Job
from supervaize.operations.jobs import methods, starting, stopping
from supervaize.operations.work import schedule
from supervaize.protocol.forms import FieldSpec
from supervaize.protocol.jobs import StartJob
from supervaize.protocol.limits import HORIZON, STEP_INDEX
from supervaize.protocol.statuses import MethodRole
from supervaize.protocol.values import read_time
from supervaize.workbench import submissions, viewer
from supervaize.workbench.pages.reviewing.request_controls import ReasonForm
from supervaize.workbench.responses import back, form_page, posted, reporting
from supervaize.workspaces.masking import masked

_LIMITS = [
    {
        "name": "max_cases",
        "label": gettext_lazy("Most cases"),
        "type": "int",
        "min_value": 0,
        "max_value": STEP_INDEX,
    },
    {"name": "max_cost", "label": gettext_lazy("Highest cost"), "type": "decimal", "min_value": 0},
    {
        "name": "max_duration",
        "label": gettext_lazy("Most seconds"),
        "type": "float",
        "min_value": 1,
        "max_value": int(HORIZON.total_seconds()),
    },
    {"name": "stop_on_error", "label": gettext_lazy("Stop at the first error"), "type": "bool"},
]


class LimitsForm(AnswerForm):
    """A job's instructions."""

    def __init__(self, data: Any, shown: dict[str, Any] | None = None) -> None:
        specs = [FieldSpec.read({**limit, "label": str(limit["label"])}) for limit in _LIMITS]
        super().__init__(specs, data, stem="limit", shown=shown)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self.answers().items() if value is not None}


def start(request: HttpRequest, pk: int) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    actor.require_manager("start a job")
    method = methods.find_method(agent, MethodRole.JOB_START)
    like = agent.jobs.filter(job_id=request.GET.get("like", "")).first()
    shown = fitting(method.fields, like.fields or {}) if like else None
    form = AnswerForm(method.fields, posted(request), shown=shown)
    form.fields["name"] = forms.CharField(
        label=_("A name for this job"),
        help_text=_("Leave it empty for the agent's name and the time."),
        initial=like and masked(like.name),
        required=False,
        max_length=200,
    )
    limits = LimitsForm(posted(request), like.job_instructions if like else None)
    # The page carries the job's id, so a double click starts one job.
    job_id = request.POST.get("job_id") or starting.new_id("job")

    def save() -> HttpResponse:
        fields = form.answers() if method.fields or not like else like.fields
        # A repeat of this post must name the job as the first did.
        started = agent.jobs.filter(job_id=job_id).first()
        unnamed = (
            f"{agent.workspace.mask.cut(agent.name, 200)} {timezone.localtime():%Y-%m-%d %H:%M}"
        )
        name = form.cleaned_data["name"] or (started.name if started else unnamed)
        new = StartJob.read(
            {"job_id": job_id, "name": name, "fields": fields, "job_instructions": limits.given()}
        )
        if like:
            return redirect(_job_url(starting.start_again(actor, like, new)))
        return redirect(_job_url(starting.start_job(actor, agent.slug, new)[0]))

    if limits.is_bound and not limits.is_valid():
        form.add_error(None, _("Check the limits below."))
    return form_page(
        request,
        form,
        save,
        template="start_job",
        title=_("Start a job"),
        subject=agent,
        intro=method.description,
        submit=_("Start"),
        limits=limits,
        job_id=job_id,
        successor=like and like.started_again_as,
    )


def stop(request: HttpRequest, pk: int) -> HttpResponse:
    actor, job = viewer.open_row(request, Job.objects.all(), pk)
    actor.require_manager("stop a job")
    form = ReasonForm(posted(request))

    def save() -> HttpResponse:
        stopping.stop_job(actor, job.job_id, form.cleaned_data["reason"])
        return redirect(_job_url(job))

    intro = _(
        "Its open questions and scheduled steps are cancelled, and approvals that have not been "
        "carried out are revoked. This cannot be undone. Its history stays."
    )
    title = _("Stop this job")
    return form_page(
        request, form, save, title=title, subject=job, intro=intro, submit=title, danger=True
    )


@require_POST
def ask_agent(request: HttpRequest, pk: int, role: MethodRole) -> HttpResponse:
    actor, job = viewer.open_row(request, Job.objects.all(), pk)
    with reporting(request, _("The agent has been asked. Its answer will appear here.")):
        methods.call_method(actor, job.job_id, role)
    return redirect(_job_url(job))


def custom_method(request: HttpRequest, pk: int, name: str) -> HttpResponse:
    actor, job = viewer.open_row(request, Job.objects.select_related("agent"), pk)
    actor.require_manager("call a job's method")
    method = methods.find_method(job.agent, MethodRole.CUSTOM, name)
    form = AnswerForm(method.fields, posted(request))

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        methods.call_method(actor, job.job_id, MethodRole.CUSTOM, name, form.answers())
        messages.success(request, _("The agent has been asked. Its answer will appear here."))
        return redirect(_job_url(job))

    title, intro = method.name or name, method.description
    return form_page(request, form, save, title=title, subject=job, intro=intro, submit=_("Run"))


@require_POST
def control_step(request: HttpRequest, pk: int, index: int) -> HttpResponse:
    actor, case = viewer.open_row(request, Case.objects.select_related("job"), pk)
    address = schedule.StepAddress(case.job.job_id, case.case_id, index)
    verb = request.POST.get("do")
    if verb == "execute":
        is_offline = case.job.agent.online is False
        later = _("Its agent is offline. The step will run as soon as it is back.")
        with reporting(request, later if is_offline else _("The step will run now.")):
            schedule.run_now(actor, address)
    elif verb == "cancel":
        with reporting(request, _("The step is cancelled.")):
            schedule.cancel(actor, address)
    elif verb == "reschedule":
        spec = FieldSpec(name="at", type="datetime", required=True)
        form = AnswerForm([spec], request.POST, stem="time")
        if not form.is_valid():
            messages.error(request, " ".join(map(str, form.errors["time_0"])))
        elif (at := read_time(form.answers()["at"])) < timezone.now():
            messages.error(request, _("That time has passed. To run it now, press Execute now."))
        else:
            with reporting(request, _("The step is rescheduled.")):
                schedule.reschedule(actor, address, at)
    return back(request, _job_url(case.job))


@require_POST
def pause_schedule(request: HttpRequest) -> HttpResponse:
    schedule.set_paused(viewer.actor_of(request), "pause" in request.POST)
    return back(request, reverse("admin:overview"))


def _job_url(job: Job) -> str:
    return reverse("admin:cases_job_change", args=[job.pk])
