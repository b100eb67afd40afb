"""Arranging a member's cover."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import inboxes
from approvals.models import ApprovalRequest
from approvals.people import People, people_of
from supervaize.operations.approvals import cover, standing
from supervaize.protocol.errors import Forbidden, Invalid
from supervaize.protocol.members import NewCover
from supervaize.workbench import viewer
from supervaize.workbench.inputs import offer
from supervaize.workbench.pages.reviewing.inbox import open_requests
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces.models import Cover, Membership


def _moment(label: Any, **options: Any) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
    return forms.DateTimeField(label=label, widget=widget, **options)


class CoverForm(forms.Form):
    by = forms.ChoiceField(label=gettext_lazy("Who covers"))
    starts = _moment(
        gettext_lazy("From"), required=False, help_text=gettext_lazy("Leave it empty for now.")
    )
    until = _moment(gettext_lazy("Until"))

    def __init__(
        self, people: People, member: Membership, current: Cover | None, data: Any
    ) -> None:
        super().__init__(data)
        if current:
            self.initial = {
                "by": str(current.by),
                "starts": current.starts_at,
                "until": current.ends_at,
            }
        names = sorted(one.username for one in people if one.may_decide and one.id != member.pk)
        offer(self, "by", [("", ""), *zip(names, names, strict=True)])


def cover_of(member: Membership) -> Cover | None:
    covers = Cover.objects.select_related("by__user")
    return covers.filter(member=member, ends_at__gt=timezone.now()).first()


def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor, member = viewer.open_row(request, Membership.objects.select_related("user"), pk)
    if member != actor.membership:
        actor.require_manager("arrange another member's cover")
    done = redirect(
        "admin:account" if member == actor.membership else "admin:workspaces_membership_changelist"
    )
    current, people = cover_of(member), people_of(actor.workspace)
    if "remove" in request.POST:
        if current:
            cover.end_cover(actor, str(member))
        messages.success(request, _("The cover has ended."))
        return done
    form = CoverForm(people, member, current, posted(request))

    def save() -> HttpResponse:
        typed = form.cleaned_data
        new = NewCover.read({"by": typed["by"], "from": typed["starts"], "until": typed["until"]})
        try:
            saved = cover.set_cover(actor, str(member), new)
        except Forbidden as error:
            raise Invalid.at("by", error.message) from None
        messages.success(request, _("The cover is saved."))
        by, stranded = saved.by, standing.stranded_by(actor.workspace, people.during(saved))
        if count := sum(item.expires_at > saved.starts_at for item in stranded):
            words = _(
                "During this cover, too few people can decide %d waiting request(s), since the two "
                "count as one person. Choose somebody else, or ask a manager to reassign them."
            )
            messages.warning(request, words % count)
        waiting = inboxes.waiting_for(people.by_id[member.pk], people, open_requests(actor))
        if count := waiting.filter(ApprovalRequest.closed_to_newcomer(by.created_at)).count():
            words = _(
                "%(by)s joined after %(count)d waiting request(s) were asked, "
                "so cannot vote on those."
            )
            messages.warning(request, words % {"by": by, "count": count})
        return done

    intro = _(
        "Meanwhile they are told of, and may decide, what this member could. "
        "The two count as one person."
    )
    return form_page(
        request,
        form,
        save,
        title=_("Cover"),
        subject=member,
        intro=intro,
        submit=_("Save"),
        remove=current and _("End this cover"),
    )
