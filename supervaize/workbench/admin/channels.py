"""A manager's pages for notification channels."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters

from approvals.models import Channel
from approvals.notifications import channels
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column, excerpt
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces.models import Team

_LIST = "admin:approvals_channel_changelist"


class ChannelForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=200)
    address = forms.CharField(
        label=_("Email address or chat URL"),
        help_text=_(
            "A Slack or Discord webhook's URL, or an apprise URL. A URL is not shown again."
        ),
        max_length=2000,
        widget=forms.TextInput({"autocomplete": "off"}),
    )
    team = forms.ModelChoiceField(
        Team.objects.none(), label=_("Tell it of"), required=False, empty_label=_("Every request")
    )


@sensitive_post_parameters()
def add(request: HttpRequest) -> HttpResponse:
    actor, form = viewer.manager_of(request), ChannelForm(posted(request))
    form.fields["team"].queryset = actor.workspace.teams.all()  # type: ignore[attr-defined]

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        channel = channels.add_channel(actor, **form.cleaned_data)
        return redirect("admin:approvals_channel_change", channel.pk)

    return form_page(request, form, save, title=_("Add a channel"), submit=_("Add"))


def channel_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, channel = viewer.open_row(request, Channel.objects.all(), pk)
    actor.require_manager("manage notification channels")

    def save() -> HttpResponse:
        if "remove" in request.POST:
            channels.remove_channel(actor, channel)
            messages.success(request, _("The channel is removed."))
            return redirect(_LIST)
        return redirect("admin:scheduling_work_change", channels.send_test(actor, channel).pk)

    return form_page(
        request,
        forms.Form(posted(request)),
        save,
        title=excerpt(channel.name),
        intro=_("To change its address, add a new channel and remove this one."),
        submit=_("Send a test"),
        remove=_("Remove this channel"),
    )


@admin.register(Channel)
class ChannelAdmin(ScopedAdmin):
    for_managers = True
    intro = (
        _("Members with an email address are told of what they can decide. Channels are told too.")
        if settings.SUPERVAIZE_SMTP
        else _("No email is sent until the operator sets SUPERVAIZE_EMAIL_URL. Chat works without.")
    )
    list_display = ("called", "kind", "destination", "audience")
    list_select_related = ("team",)
    ordering = ("name",)
    change_list_template = "workbench/channel_list.html"
    buttons = ((_("Add a channel"), "add"),)
    routes = {"change": ("<int:pk>/change/", channel_page), "add": ("add/", add)}

    called = column(_("Name"), lambda channel: excerpt(channel.name))
    destination = column(_("Sends to"), channels.describe_address)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"has_slack": bool(settings.SUPERVAIZE_SLACK)})

    @admin.display(description=_("Told of"))
    def audience(self, channel: Channel) -> str:
        return _("Requests for %s") % channel.team if channel.team else str(_("Every request"))
