"""A manager's pages for the groups of the single sign-on provider."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from supervaize.protocol.errors import Invalid
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.members import MemberForm, WithTeamsAdmin
from supervaize.workbench.admin.scoped import column, excerpt
from supervaize.workbench.responses import form_page, posted, reporting
from supervaize.workspaces import groups
from supervaize.workspaces.models import GroupMapping

_LIST = "admin:workspaces_groupmapping_changelist"


class GroupForm(MemberForm):
    group = forms.CharField(
        label=_("Group"), help_text=_("Exactly as the provider sends it. Letter case matters.")
    )
    field_order = ["group"]


def add(request: HttpRequest) -> HttpResponse:
    actor = viewer.manager_of(request)
    form = GroupForm(actor.workspace, posted(request))

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        group = form.cleaned_data["group"]
        if actor.workspace.group_mappings.filter(group=group).exists():
            raise Invalid.at("group", "This group is mapped already. Open it to change it.")
        groups.map_group(actor, group, form.cleaned_data["role"], form.team_names())
        return redirect(_LIST)

    return form_page(request, form, save, title=_("Map a group"), submit=_("Save"))


def group_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, mapping = viewer.open_row(request, GroupMapping.objects.all(), pk)
    actor.require_manager("map groups")

    def state() -> list[Any]:
        return [*GroupMapping.objects.filter(pk=pk).order_by("teams").values("role", "teams")]

    if "remove" in request.POST:
        with (
            reporting(request, _("The group is removed.")),
            submissions.once(request, actor, state),
        ):
            groups.unmap_group(actor, mapping.group)
        return redirect(_LIST)
    teams = [team.name for team in mapping.teams.all()]
    form = MemberForm(actor.workspace, posted(request), role=mapping.role, teams=teams)

    @submissions.once(request, actor, state)
    def save() -> HttpResponse:
        groups.map_group(actor, mapping.group, form.cleaned_data["role"], form.team_names())
        messages.success(request, _("Saved."))
        return redirect(_LIST)

    return form_page(
        request,
        form,
        save,
        title=mapping.group,
        submit=_("Save"),
        remove=_("Remove this group"),
        version=submissions.version_shown(request, state),
    )


@admin.register(GroupMapping)
class GroupAdmin(WithTeamsAdmin):
    for_managers = True
    intro = _(
        "People in these groups are members here. What you take away goes at once. "
        "What you add comes at their next sign-on."
    )
    list_display = ("name", "role", "in_teams")
    ordering = ("group",)
    buttons = ((_("Map a group"), "add"),)
    routes = {"change": ("<int:pk>/change/", group_page), "add": ("add/", add)}

    name = column(_("Group"), lambda mapping: excerpt(mapping.group))
