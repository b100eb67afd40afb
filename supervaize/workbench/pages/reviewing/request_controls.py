"""What a manager can do to a request: cancel or revoke it, and settle its outcome."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import requirements
from approvals.eligibility import bar_to
from approvals.models import ApprovalRequest
from approvals.people import People, people_of
from supervaize.db import transactions
from supervaize.operations.approvals import cancelling, reassigning, redeeming
from supervaize.protocol.errors import Forbidden, Invalid
from supervaize.protocol.members import Reassignment
from supervaize.workbench import submissions
from supervaize.workbench.inputs import offer, ticks
from supervaize.workbench.pages.reviewing.review import open_request
from supervaize.workbench.responses import form_page, posted


class ReasonForm(forms.Form):
    reason = forms.CharField(label=gettext_lazy("Reason"), required=False, max_length=1000)


class SettleForm(forms.Form):
    status = forms.ChoiceField(
        label=gettext_lazy("What happened?"),
        widget=forms.RadioSelect,
        choices=[
            ("succeeded", gettext_lazy("It was carried out")),
            ("failed", gettext_lazy("It was certainly not carried out")),
        ],
    )
    note = forms.CharField(label=gettext_lazy("How do you know?"), max_length=1000)


def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = open_request(request, pk)
    actor.require_manager("cancel a request")
    form = ReasonForm(posted(request))

    def save() -> HttpResponse:
        cancelling.cancel(actor, asked.approval_request_id, form.cleaned_data["reason"])
        return redirect(asked)

    if not asked.is_latest:
        return redirect(asked)
    title = _("Cancel this request") if asked.is_pending else _("Revoke this approval")
    too_late = _("This ends the server's tries. One that has been sent may still take effect.")
    said: dict[str, Any] = {
        "title": title,
        "subject": asked,
        "intro": asked.run and asked.redemption_or_none and too_late,
    }
    return form_page(request, form, save, submit=title, danger=True, **said)


def settle(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = open_request(request, pk)
    actor.require_manager("settle an outcome")
    form = SettleForm(posted(request))

    def save() -> HttpResponse:
        redeeming.settle_outcome(actor, asked.approval_request_id, **form.cleaned_data)
        return redirect(asked)

    intro = _(
        "The agent began this action and never said how it ended. Look where it takes effect."
    )
    title = _("Settle the outcome")
    return form_page(request, form, save, title=title, subject=asked, intro=intro, submit=title)


class ReassignForm(forms.Form):
    requirement = forms.TypedChoiceField(
        label=gettext_lazy("Instead of"), coerce=int, widget=forms.RadioSelect
    )
    teams = ticks(gettext_lazy("Teams"))
    users = ticks(gettext_lazy("Members"))
    reason = forms.CharField(label=gettext_lazy("Reason"), max_length=2000)

    def __init__(self, asked: ApprovalRequest, people: People, data: Any) -> None:
        super().__init__(data)
        unmet = [
            (index, _("%(count)d from %(who)s") % {"count": item.quorum, "who": item.people})
            for index, item in enumerate(requirements.listed(asked))
            if not item.met
        ]
        self.initial["requirement"] = unmet[0][0] if unmet else None
        bars = ((one.username, bar_to(asked, one)) for one in people if one.may_decide)
        causes = ((name, bar and bar.about_them) for name, bar in bars)
        offer(self, "requirement", unmet)
        offer(self, "teams", [(name, name) for name in people.teams.values()])
        offer(
            self,
            "users",
            [
                (name, f"{name} ({cause}, so cannot vote)" if cause else name)
                for name, cause in sorted(causes)
            ],
        )


def reassign(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = open_request(request, pk)
    actor.require_manager("reassign a request")
    if not asked.is_pending:
        return redirect(asked)
    people = people_of(actor.workspace)
    form = ReassignForm(asked, people, posted(request))

    def save() -> HttpResponse:
        typed = dict(form.cleaned_data)
        reviewers = {key: typed.pop(key) for key in ("teams", "users")}
        change = Reassignment.read({**typed, "reviewers": reviewers})

        @submissions.once(request, actor)
        def store() -> ApprovalRequest:
            return reassigning.reassign(actor, asked.approval_request_id, change)

        try:
            changed = transactions.retried(store)
        except Forbidden as error:
            raise Invalid.at("users", error.message) from None
        messages.success(request, _("It is reassigned."))
        named = people.named_by(requirements.listed(changed)[typed["requirement"]])
        for warning in reassigning.unable_to_vote(asked, (one for one in named if one.may_decide)):
            messages.warning(request, warning)
        return redirect(asked)

    intro = _(
        "These people replace those who are named now. How many must approve stays, "
        "and so does four-eyes. You gain no vote by it."
    )
    title = _("Reassign")
    return form_page(request, form, save, title=title, subject=asked, intro=intro, submit=title)
