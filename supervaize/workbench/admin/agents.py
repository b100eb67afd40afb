"""Agents: their list, and a page for each one's parameters."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import Count, OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from approvals.forms.answer import is_as_drawn
from approvals.forms.answer_field import as_typed
from cases import agents
from cases.models import Agent
from scheduling.models import Work
from supervaize.operations.jobs import recurrences
from supervaize.protocol.statuses import WorkStatus
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column, excerpt
from supervaize.workbench.pages.jobs import activity, controls, recurrence
from supervaize.workbench.pages.managing import freezing
from supervaize.workbench.responses import form_page, is_poll, page, posted
from supervaize.workbench.templatetags.workbench import badge, relative


class _SecretArea(forms.Textarea):
    """An input for a secret of any number of lines. Like a password's, it is never filled in."""

    def __init__(self) -> None:
        super().__init__(
            {"rows": 1, "class": "veiled", "autocomplete": "off", "spellcheck": "false"}
        )

    def format_value(self, value: Any) -> None:
        return None


class _ParameterField(forms.CharField):
    def to_python(self, value: Any) -> str:
        """One line without the space around it, or several, such as a PEM key, as they are."""
        text = as_typed(value)
        return text if "\n" in text.strip() else text.strip()


class ParameterForm(forms.Form):
    """An agent's parameters. A secret's value never reaches the page, even after an error."""

    def __init__(self, agent: Agent, data: Any) -> None:
        super().__init__(data)
        self._names = [parameter.name for parameter in agent.spec.parameters]
        self._secrets = agents.secret_parameter_names(agent)
        self._mask = agent.workspace.mask
        self._stored = stored = agents.parameter_values(agent)
        for parameter in agent.spec.parameters:
            name, note = parameter.name, parameter.description or ""
            is_kept = name in self._secrets and name in stored
            field = self.fields[f"value:{name}"] = _ParameterField(
                label=_("%s (required)") % name if parameter.is_required else name,
                required=parameter.is_required and not is_kept,
                widget=_SecretArea if name in self._secrets else forms.Textarea({"rows": 1}),
                initial=None if name in self._secrets else self._mask(stored.get(name)),
                help_text=note,
            )
            if is_kept:
                field.help_text = f"{note} {_('It is set. Leave this empty to keep it.')}"
            if is_kept and not parameter.is_required:
                label = _("Clear %s") % name
                self.fields[f"clear:{name}"] = forms.BooleanField(label=label, required=False)

    def clean(self) -> None:
        if self.errors and any(self.cleaned_data.get(f"value:{name}") for name in self._secrets):
            raise forms.ValidationError(_("Nothing was saved. Enter the secrets again too."))

    def changes(self) -> dict[str, str | None]:
        fields = {name: self[f"value:{name}"] for name in self._names}
        return {
            name: self._mask.unmasked(self.cleaned_data[field.name], self._stored.get(name)) or None
            for name, field in fields.items()
            if self._is_changed(name, field)
        }

    def _is_changed(self, name: str, field: forms.BoundField) -> bool:
        if name in self._secrets:
            return bool(self.cleaned_data[field.name] or self.cleaned_data.get(f"clear:{name}"))
        return not is_as_drawn(field)


@sensitive_post_parameters()
def agent_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    form = ParameterForm(agent, posted(request))

    def state() -> list[Any]:
        return [*Agent.objects.filter(pk=pk).values("encrypted_parameters")]

    @submissions.once(request, actor, state)
    def save() -> HttpResponse:
        agents.set_parameters(actor, agent, form.changes())
        messages.success(request, _("The parameters are saved."))
        return redirect(request.path)

    own = Work.objects.filter(workspace=agent.workspace_id, job__agent=agent)
    waiting = agent.work.calls().filter(status=WorkStatus.PENDING).select_related("job")
    freezes = list(actor.workspace.freezes.filter(Q(agent=None) | Q(agent=agent)))
    return form_page(
        request,
        form,
        save,
        template="agent_live" if is_poll(request) else "agent",
        title=excerpt(agent),
        agent=agent,
        version=submissions.version_shown(request, state),
        failing=(own.failing() | own.unresolved()).select_related("job").order_by("-pk")[:20],
        did=None if is_poll(request) else activity.context_for(request, agent),
        is_frozen=bool(freezes),
        has_own_freeze=any(freeze.agent_id for freeze in freezes),
        waiting=list(waiting.order_by("due_at")[:20]),
        recurring=[(item, recurrences.problem_of(item)) for item in agent.recurrences.all()],
    )


@require_POST
def replace_secret(request: HttpRequest, pk: int) -> HttpResponse:
    actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    with submissions.once(request, actor):
        secret = agents.replace_webhook_secret(actor, agent)
    intro = _("Calls and callbacks to this agent are signed with it from now on.")
    return page(request, "shown_once", title=_("New webhook secret"), secret=secret, intro=intro)


@admin.register(Agent)
class AgentAdmin(ScopedAdmin):
    list_display = ("called", "transport", "presence", "calls_waiting", "start")
    ordering = ("slug",)
    routes = {
        "change": ("<int:pk>/change/", agent_page),
        "start": ("<int:pk>/start/", controls.start),
        "freeze": ("<int:pk>/freeze/", freezing.freeze),
        "unfreeze": ("<int:pk>/unfreeze/", freezing.unfreeze),
        "secret": ("<int:pk>/webhook-secret/", replace_secret),
        "add_recurrence": ("<int:pk>/add-recurrence/", recurrence.add),
        "recurrence": ("<int:pk>/recurrences/<str:name>/", recurrence.show),
        "end_recurrence": ("<int:pk>/recurrences/<str:name>/end/", recurrence.delete),
    }

    called = column(_("Name"), excerpt)
    calls_waiting = column(_("Calls waiting"), lambda agent: int(agent.waiting or 0))

    def get_queryset(self, request: HttpRequest) -> Any:
        waiting = Work.objects.calls().filter(agent=OuterRef("pk"), due_at__isnull=False)
        count = waiting.values("agent").annotate(count=Count("pk")).values("count")
        return super().get_queryset(request).annotate(waiting=Subquery(count))

    def get_list_display(self, request: HttpRequest) -> Any:
        return self.list_display if viewer.actor_of(request).is_manager else self.list_display[:-1]

    @admin.display(description=_("Connection"))
    def presence(self, agent: Agent) -> str:
        if agent.online is None:
            return ""
        seen = relative(agent.last_seen_at) if agent.last_seen_at and not agent.online else ""
        return format_html("{} {}", badge("online" if agent.online else "offline"), seen)

    @admin.display(description=_("Action"))
    def start(self, agent: Agent) -> str:
        if not agent.spec.methods.job_start:
            return ""
        url = reverse("admin:cases_agent_start", args=[agent.pk])
        return format_html('<a class="btn small" href="{}">{}</a>', url, _("Start a job"))
