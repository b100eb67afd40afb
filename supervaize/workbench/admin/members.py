"""A manager's pages for members, teams and invitations."""

from dataclasses import replace
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from approvals.people import people_of
from supervaize.operations.approvals import departures, standing
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column
from supervaize.workbench.inputs import offer, ticks
from supervaize.workbench.pages.accounts.account import email_field
from supervaize.workbench.pages.reviewing import cover
from supervaize.workbench.responses import form_page, page, posted, reporting
from supervaize.workbench.templatetags.workbench import relative
from supervaize.workspaces import invitations, keys, members
from supervaize.workspaces.models import Membership, Role, Team, Workspace

_LIST = "admin:workspaces_membership_changelist"


class MemberForm(forms.Form):
    role = forms.ChoiceField(
        label=_("Role"),
        widget=forms.RadioSelect,
        initial=Role.REVIEWER,
        choices=[
            (Role.VIEWER, _("Viewer: reads, comments on requests, and exports the audit trail")),
            (Role.REVIEWER, _("Reviewer: also approves, edits, rejects and answers requests")),
            (
                Role.MANAGER,
                _(
                    "Manager: also rejects or reassigns any request, runs jobs, freezes agents, "
                    "and manages members, keys and policies"
                ),
            ),
        ],
    )
    teams = ticks(_("Teams"))
    new_team = forms.CharField(label=_("A new team"), required=False, max_length=200)

    def __init__(self, workspace: Workspace, data: Any, **initial: Any) -> None:
        super().__init__(data, initial=initial)
        offer(self, "teams", workspace.teams.values_list("name", "name"))

    def team_names(self) -> list[str]:
        return [
            name for name in (*self.cleaned_data["teams"], self.cleaned_data["new_team"]) if name
        ]


class MemberChangeForm(MemberForm):
    email = email_field()
    forget = ticks(
        _("Forget these other names"),
        _("Tick one only if it is somebody else's. Members who share a name count as one person."),
    )
    field_order = ["email"]


class InviteForm(MemberForm):
    invitee = forms.CharField(
        label=_("Who is it for?"),
        help_text=_("Give their email address, so that they cannot join twice."),
        max_length=200,
    )
    field_order = ["invitee"]


def invite(request: HttpRequest) -> HttpResponse:
    actor = viewer.manager_of(request)
    form = InviteForm(actor.workspace, posted(request))

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        typed = form.cleaned_data
        token = invitations.invite(actor, typed["invitee"], typed["role"], form.team_names())
        return page(
            request,
            "shown_once",
            title=_("Invitation"),
            secret=settings.SUPERVAIZE_BASE_URL + reverse("admin:join", args=[token]),
            intro=_("Send this link to your colleague. It works once, for 7 days."),
        )

    return form_page(request, form, save, title=_("Invite a member"), submit=_("Make a link"))


def member_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, member = viewer.open_row(request, Membership.objects.select_related("user"), pk)
    actor.require_manager("manage members")
    is_self = member == actor.membership

    def state() -> list[Any]:
        return [
            *Membership.objects.filter(pk=pk).order_by("teams").values("role", "teams", "own_email")
        ]

    if "remove" in request.POST:
        ticked = request.POST.getlist("revoke")
        with (
            reporting(request, _("%s is no longer a member.") % member),
            submissions.once(request, actor, state),
        ):
            for key in keys.agent_keys_made_by(member).filter(prefix__in=ticked):
                keys.revoke_key(actor, key)
            members.remove_member(actor, member)
        return redirect("admin:index" if is_self else _LIST)
    teams = [team.name for team in member.teams.all()]
    form = MemberChangeForm(
        actor.workspace, posted(request), role=member.role, teams=teams, email=member.email
    )
    offer(form, "forget", zip(member.former_names, member.former_names, strict=True))
    if is_self or not member.former_names:
        del form.fields["forget"]
    people = people_of(actor.workspace)
    context: dict[str, Any] = {
        "title": str(member),
        "submit": _("Save"),
        "remove": _("Remove this member and their own keys"),
        "member": member,
        "twins": [people.by_id[key].username for key in people.by_id[pk].same_as - {pk}],
        "groups": sorted(
            {name for one in member.user.identities.all() for name in one.groups or ()}
        ),
        "version": submissions.version_shown(request, state),
        "left": departures.departure_of(member),
    }

    def save() -> HttpResponse:
        role, names = form.cleaned_data["role"], form.team_names()
        changed = replace(people.by_id[pk], teams=frozenset(names), may_decide=role != Role.VIEWER)
        strands = list(standing.stranded_by(actor.workspace, people.changed({pk: changed})))
        if strands and request.POST.get("strands") != str(len(strands)):
            return page(request, "member", form=form, strands=strands, **context)
        with submissions.once(request, actor, state):
            if "email" in request.POST:
                members.set_email(actor, member, form.cleaned_data["email"])
            if forgotten := form.cleaned_data.get("forget"):
                members.forget_names(actor, member, forgotten)
            members.set_member(actor, member.user, role, names)
        messages.success(request, _("Saved."))
        return redirect("admin:index" if is_self and role != Role.MANAGER else _LIST)

    return form_page(request, form, save, template="member", **context)


@require_POST
def withdraw(request: HttpRequest, pk: int) -> HttpResponse:
    with reporting(request, _("The invitation is withdrawn.")):
        invitations.withdraw(viewer.actor_of(request), pk)
    return redirect(_LIST)


@require_POST
def let_back(request: HttpRequest, pk: int) -> HttpResponse:
    with reporting(request, _("Their groups can make them a member at their next sign-on.")):
        members.lift_removal(viewer.actor_of(request), pk)
    return redirect(_LIST)


def remove_team(request: HttpRequest, pk: int) -> HttpResponse:
    actor, team = viewer.open_row(request, Team.objects.all(), pk)
    actor.require_manager("manage teams")

    def save() -> HttpResponse:
        members.remove_team(actor, team)
        return redirect(_LIST)

    intro = _("Its channels go with it. Requests and policies that name it will find nobody in it.")
    title, form = _("Remove this team"), forms.Form(posted(request))
    people = people_of(actor.workspace)
    left = people.changed({one.id: replace(one, teams=one.teams - {team.name}) for one in people})
    return form_page(
        request,
        form,
        save,
        template="team",
        title=title,
        subject=team,
        intro=intro,
        submit=title,
        danger=True,
        strands=list(standing.stranded_by(actor.workspace, left)),
    )


class WithTeamsAdmin(ScopedAdmin):
    in_teams = column(_("Teams"), lambda row: ", ".join(team.name for team in row.teams.all()))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).prefetch_related("teams")


@admin.register(Membership)
class MemberAdmin(WithTeamsAdmin):
    for_managers = True
    list_display = ("__str__", "role", "access", "in_teams", "email")
    list_select_related = ("user",)
    ordering = ("user__username",)
    search_fields = ("user__username", "user__email", "own_email", "role", "teams__name")
    change_list_template = "workbench/member_list.html"
    buttons = ((_("Invite a member"), "invite"),)
    routes = {
        "change": ("<int:pk>/change/", member_page),
        "cover": ("<int:pk>/cover/", cover.show),
        "invite": ("invite/", invite),
        "withdraw": ("invitations/<int:pk>/withdraw/", withdraw),
        "let_back": ("removals/<int:pk>/lift/", let_back),
        "remove_team": ("teams/<int:pk>/remove/", remove_team),
    }

    email = column(_("Email"), lambda member: member.email)

    def get_search_results(
        self, request: HttpRequest, queryset: Any, term: str
    ) -> tuple[Any, bool]:
        # A member of several teams would be listed once for each.
        return super().get_search_results(request, queryset, term)[0], True

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        workspace = viewer.actor_of(request).workspace
        people = people_of(workspace)
        context = {
            "teams": workspace.teams.all(),
            "invitations": invitations.valid().filter(workspace=workspace),
            "removals": workspace.removals.select_related("user").order_by("-pk"),
            "twins": [
                sorted(people.by_id[key].username for key in one.same_as)
                for one in people
                if len(one.same_as) > 1 and one.id == one.identity
            ],
        }
        return super().changelist_view(request, context)

    @admin.display(description=_("Access"))
    def access(self, member: Membership) -> str:
        if not member.is_mapped:
            return str(_("Invited"))
        if member.confirmed_at is None:
            return str(_("Groups, once they sign on again"))
        return format_html(str(_("Groups, confirmed {}")), relative(member.confirmed_at))
