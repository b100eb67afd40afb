"""Switching Slack on, and a member's link to their Slack user."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from supervaize.slack import linking
from supervaize.workbench import viewer
from supervaize.workbench.responses import form_page, posted, reporting


@require_POST
def switch(request: HttpRequest) -> HttpResponse:
    is_on = "on" in request.POST
    said = _("New requests now go to Slack.") if is_on else _("Slack decides nothing from now on.")
    with reporting(request, said):
        linking.switch(viewer.actor_of(request), on=is_on)
    return redirect("admin:approvals_channel_changelist")


def link(request: HttpRequest) -> HttpResponse:
    actor = viewer.actor_of(request)
    proposed = linking.proposed(actor, request.GET.get("token", ""))

    def save() -> HttpResponse:
        linking.link(actor, proposed)
        messages.success(
            request, _("You are linked. Go back to Slack, and press the button again.")
        )
        return redirect("admin:account")

    intro = _(
        "The Slack user %(slack)s will approve and reject as %(member)s. Go on only if that is "
        "you, and you have just pressed a button in Slack yourself."
    ) % {"slack": proposed, "member": actor.membership}
    title, form = _("Link your Slack user"), forms.Form(posted(request))
    return form_page(request, form, save, title=title, intro=intro, submit=_("This is me"))


@require_POST
def unlink(request: HttpRequest) -> HttpResponse:
    with reporting(request, _("Slack no longer decides as you.")):
        linking.unlink(viewer.actor_of(request))
    return redirect("admin:account")
