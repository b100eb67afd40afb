"""What a manager can do to a request: cancel or revoke it, and settle its outcome."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from supervaize.operations.approvals import redeeming, requests
from supervaize.workbench.pages.review import open_request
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
        requests.cancel(actor, asked.approval_request_id, form.cleaned_data["reason"])
        return redirect(asked)

    if not asked.is_latest:
        return redirect(asked)
    title = _("Cancel this request") if asked.is_pending else _("Revoke this approval")
    return form_page(request, form, save, title=title, subject=asked, submit=title, danger=True)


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
