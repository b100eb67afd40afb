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
from supervaize.workbench.inputs import date_field, offer
from supervaize.workbench.pages.reviewing.inbox import open_requests
from supervaize.workbench.responses import form_page, posted
from supervaize.workbench.text import local_time
from supervaize.workspaces.models import Cover, Membership


class CoverForm(forms.Form):
    by = forms.ChoiceField(label=gettext_lazy("Who covers"))
    starts = date_field(
        gettext_lazy("From"), with_time=True, help_text=gettext_lazy("Leave it empty for now.")
    )
    until = date_field(gettext_lazy("Until"), with_time=True, required=True)

    def __init__(self, people: People, member: Membership, data: Any) -> None:
        super().__init__(data)
        names = sorted(one.username for one in people if one.may_decide and one.id != member.pk)
        offer(self, "by", [("", ""), *zip(names, names, strict=True)])


def covers_of(member: Membership) -> list[Cover]:
    """The running cover and the planned ones, in their order."""
    covers = member.covers.select_related("by__user").order_by("starts_at")
    return list(covers.filter(ends_at__gt=timezone.now()))


def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor, member = viewer.open_row(request, Membership.objects.select_related("user"), pk)
    if member != actor.membership:
        actor.require_manager("arrange another member's cover")
    done = redirect(
        "admin:account" if member == actor.membership else "admin:workspaces_membership_changelist"
    )
    before, people = covers_of(member), people_of(actor.workspace)
    if "end" in request.POST:
        for ended in (one for one in before if str(one.pk) == request.POST["end"]):
            cover.end_cover(actor, str(member), ended.pk)
        messages.success(request, _("The cover has ended."))
        return done
    form = CoverForm(people, member, posted(request))

    def save() -> HttpResponse:
        typed = form.cleaned_data
        new = NewCover.read({"by": typed["by"], "from": typed["starts"], "until": typed["until"]})
        try:
            saved = cover.set_cover(actor, str(member), new)
        except Forbidden as error:
            raise Invalid.at("by", error.message) from None
        messages.success(request, _("The cover is saved."))
        for replaced in {*before} - {*covers_of(member)}:
            words = _("It replaces the cover by %(by)s until %(until)s, which it overlapped.")
            messages.warning(
                request, words % {"by": replaced.by, "until": local_time(replaced.ends_at)}
            )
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
        template="cover",
        covers=before,
    )
