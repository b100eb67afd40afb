"""Freezing an agent or the workspace, and the checklist that comes before unfreezing."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from cases.models import Agent
from supervaize.operations import freezing, restoring
from supervaize.workbench import viewer
from supervaize.workbench.pages.reviewing.request_controls import ReasonForm
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces.access import Actor

_SHOWN = 100


def freeze(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, agent, home = _target(request, pk)
    form = ReasonForm(posted(request))

    def save() -> HttpResponse:
        reason = form.cleaned_data["reason"] or _("No reason was given.")
        freezing.freeze(actor, agent.slug if agent else None, reason)
        return redirect(home)

    return form_page(
        request,
        form,
        save,
        title=_("Freeze this agent") if agent else _("Freeze every agent"),
        subject=agent or actor.workspace,
        intro=_(
            "From now on no approval is carried out, no policy approves, and no job or scheduled "
            "step starts. A payment that has begun is still recorded. Deadlines keep running. "
            "You can unfreeze at any time."
        ),
        submit=_("Freeze"),
        danger=True,
    )


def unfreeze(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, agent, home = _target(request, pk)
    slug = agent.slug if agent else None
    listed = freezing.checklist(actor, slug)
    if listed.freeze is None:
        messages.info(request, _("It has no freeze of its own to lift."))
        return redirect(home)

    def save() -> HttpResponse:
        count = len(freezing.unfreeze(actor, slug, revoke="revoke" in request.POST))
        said = ngettext("%d approval was withdrawn.", "%d approvals were withdrawn.", count) % count
        messages.success(request, _("It is unfrozen.") + (f" {said}" if count else ""))
        return redirect(home)

    return form_page(
        request,
        forms.Form(posted(request)),
        save,
        template="unfreeze",
        title=_("Unfreeze this agent") if agent else _("Unfreeze the workspace"),
        subject=agent or actor.workspace,
        listed=listed,
        unspent=list(listed.unspent.select_related("agent")[:_SHOWN]),
        # Each of these is dealt with on its own, so none is left out.
        going_ahead=list(listed.going_ahead),
        in_doubt=list(listed.in_doubt),
        set_aside=list(listed.set_aside),
        unspent_count=listed.unspent.count(),
    )


def resume_policies(request: HttpRequest) -> HttpResponse:
    actor = viewer.manager_of(request)
    if not actor.workspace.policies_paused:
        messages.info(request, _("Policies are not paused."))
        return redirect("admin:overview")

    def save() -> HttpResponse:
        restoring.resume_policies(actor)
        messages.success(request, _("Policies approve again."))
        return redirect("admin:overview")

    return form_page(
        request,
        forms.Form(posted(request)),
        save,
        title=_("Let policies approve again"),
        subject=actor.workspace,
        intro=_(
            "The backup that was restored knows nothing of the payments that were made after it. "
            "If an agent asks for one of those again, a policy would approve it a second time. "
            "Go on only when no agent can repeat one, and the pending requests have been checked. "
            "Reviewers are then no longer warned."
        ),
        submit=_("Resume policies"),
    )


def _target(request: HttpRequest, pk: int | None) -> tuple[Actor, Agent | None, str]:
    """The manager, the agent unless it is the whole workspace, and the page to return to."""
    if pk is None:
        return viewer.manager_of(request), None, reverse("admin:overview")
    _actor, agent = viewer.open_row(request, Agent.objects.all(), pk)
    return viewer.manager_of(request), agent, reverse("admin:cases_agent_change", args=[pk])
