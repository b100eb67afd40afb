"""Deciding several approvals: first a page that lists exactly what, then what happened."""

import re
from dataclasses import dataclass

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import eligibility
from approvals.decisions import fields_to_fill_in
from approvals.models import ApprovalRequest
from approvals.requirements import Person, person_of
from supervaize.operations.approvals import deciding, requests
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, NotFound
from supervaize.workbench import viewer
from supervaize.workbench.responses import page
from supervaize.workspaces.access import Actor

_MOST = 100
_SELECTION = re.compile(r"(\d{1,18}):(\d{1,9})", re.ASCII)


class BulkForm(forms.Form):
    decision = forms.ChoiceField(
        choices=[("approved", ""), ("rejected", "")], widget=forms.HiddenInput
    )
    feedback = forms.CharField(
        label=gettext_lazy("Comment, for all of them"),
        required=False,
        widget=forms.Textarea({"rows": 2}),
    )


@dataclass
class Item:
    request: ApprovalRequest
    revision: int
    skipped: str | None = None

    @property
    def needs_several(self) -> bool:
        return any(needed.quorum > 1 for needed in self.request.required)


def decide_many(request: HttpRequest) -> HttpResponse:
    actor, form = viewer.actor_of(request), BulkForm(request.POST)
    chosen = (_SELECTION.fullmatch(value) for value in request.POST.getlist("selected")[:_MOST])
    revisions = {int(found[1]): int(found[2]) for found in chosen if found}
    rows = ApprovalRequest.objects.visible_to(actor).filter(pk__in=revisions)
    rows = rows.select_related("agent").order_by("expires_at", "pk")
    items = [Item(row, revisions[row.pk]) for row in rows]
    if not items or not form.is_valid():
        messages.warning(request, _("Tick at least one request first."))
        return redirect("admin:index")
    approving = form.cleaned_data["decision"] == "approved"
    me, confirmed = person_of(viewer.membership_of(request)), "confirmed" in request.POST
    for item in items:
        item.skipped = _reason_to_skip(item, me, approving=approving)
        if confirmed and not item.skipped:
            _decide(actor, item, form)
    return page(
        request,
        "bulk_done" if confirmed else "bulk_confirm",
        title=_("Approve several") if approving else _("Reject several"),
        form=form,
        approving=approving,
        included=[item for item in items if not item.skipped],
        skipped=[item for item in items if item.skipped],
    )


def _reason_to_skip(item: Item, me: Person, *, approving: bool) -> str | None:
    request = item.request
    try:
        requests.require_pending(request)
    except Conflict as error:
        return error.message
    if request.revision != item.revision:
        return _("It was changed after you ticked it.")
    if not request.is_approval or (approving and fields_to_fill_in(request)):
        return _("It has a form to fill in, so open it by itself.")
    return eligibility.refusal(request, me)


def _decide(actor: Actor, item: Item, form: BulkForm) -> None:
    decision = Decision(revision=item.revision, **form.cleaned_data)
    try:
        item.request = deciding.decide(actor, item.request.approval_request_id, decision)
    except (Conflict, Forbidden, Invalid, NotFound) as error:
        item.skipped = error.message
