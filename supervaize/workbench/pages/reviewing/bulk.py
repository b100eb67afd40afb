"""Deciding several approvals: first a page that lists exactly what, then what happened."""

import re
from dataclasses import dataclass
from functools import cached_property

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import requirements
from approvals.actions.tree import size_of
from approvals.decisions import fields_to_fill_in
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest
from approvals.people import People, Person, people_of
from supervaize.db import transactions
from supervaize.operations.approvals import deciding, requests
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, NotFound, TooLarge
from supervaize.protocol.statuses import RequestStatus
from supervaize.workbench import drafts, viewer
from supervaize.workbench.pages.reviewing import deciders
from supervaize.workbench.pages.reviewing.request_details import Details
from supervaize.workbench.responses import page, posted
from supervaize.workspaces.access import Actor

_MOST = 100
# Values in one request's arguments and payload. A larger one gets a page to itself.
_LARGEST = 2000
_SELECTION = re.compile(r"(\d{1,18}):(\d{1,9})", re.ASCII)


class BulkForm(forms.Form):
    decision = forms.ChoiceField(
        choices=[("approved", ""), ("rejected", "")], widget=forms.HiddenInput
    )
    # The inbox's search, filters and page, to go back to.
    query = forms.CharField(required=False, widget=forms.HiddenInput)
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

    @cached_property
    def details(self) -> Details:
        return Details(self.request)

    @property
    def needs_several(self) -> bool:
        return sum(needed.quorum for needed in requirements.listed(self.request)) > 1


def decide_many(request: HttpRequest) -> HttpResponse:
    data = posted(request) or drafts.take(request) or QueryDict()
    actor, form = viewer.actor_of(request), BulkForm(data)
    inbox_url = f"{reverse('admin:index')}?{QueryDict(data.get('query')).urlencode()}".rstrip("?")
    chosen = map(_SELECTION.fullmatch, data.getlist("selected"))
    revisions = {int(found[1]): int(found[2]) for found in chosen if found}
    if len(revisions) > _MOST:
        messages.warning(request, _("Tick at most %d requests at a time.") % _MOST)
        return redirect(inbox_url)
    rows = ApprovalRequest.objects.visible_to(actor).filter(pk__in=revisions)
    rows = (
        rows.select_related("agent", "workspace")
        .prefetch_related("votes", "requirements")
        .order_by("expires_at", "pk")
    )
    items = [Item(row, revisions[row.pk]) for row in rows]
    if not items or not form.is_valid():
        messages.warning(request, _("Tick at least one request first."))
        return redirect(inbox_url)
    said = {name: form.cleaned_data[name] for name in ("decision", "feedback")}
    approving = said["decision"] == "approved"
    people, confirmed = people_of(actor.workspace), "confirmed" in request.POST
    me = people.by_id[viewer.membership_of(request).pk]
    for item in items:
        if confirmed and _is_repeat(item, me, **said):
            continue
        item.skipped = _reason_to_skip(item, me, people, approving=approving)
        if confirmed and not item.skipped:
            _decide(actor, item, me, said)
    return page(
        request,
        "bulk_done" if confirmed else "bulk_confirm",
        title=_("Approve several") if approving else _("Reject several"),
        form=form,
        approving=approving,
        included=[item for item in items if not item.skipped],
        skipped=[item for item in items if item.skipped],
        inbox_url=inbox_url,
    )


def _is_repeat(item: Item, me: Person, decision: str, feedback: str) -> bool:
    """Whether this very vote stands already, as after a double click or a reload."""
    request = item.request
    return (
        request.revision == item.revision
        and request.status in (decision, RequestStatus.PENDING)
        and any(
            (vote.member_id, vote.decision, vote.revision) == (me.id, decision, item.revision)
            and (not feedback or vote.has_comment(feedback))
            for vote in request.cast_votes
        )
        and not deciders.waits_for(request, me)
    )


def _reason_to_skip(item: Item, me: Person, people: People, *, approving: bool) -> str | None:
    request = item.request
    try:
        requests.require_pending(request)
    except Conflict as error:
        return error.message
    if request.revision != item.revision:
        return _("It was changed after you ticked it.")
    if not request.is_approval or (approving and fields_to_fill_in(request)):
        return _("It has a form to fill in, so open it by itself.")
    if size_of([request.arguments, request.payload], _LARGEST) > _LARGEST:
        return _("It is too large to show with others, so open it by itself.")
    tally = Tally(request, people)
    return tally.refusal(me) if approving or not tally.may_reject(me) else None


def _decide(actor: Actor, item: Item, me: Person, said: dict[str, str]) -> None:
    request_id = item.request.approval_request_id
    try:
        decision = Decision.read({"revision": item.revision, **said})
        item.request = transactions.retried(lambda: deciding.decide(actor, request_id, decision))
    except (Conflict, Forbidden, Invalid, NotFound, TooLarge) as error:
        # A double click's two posts may run at the same time.
        item.request = ApprovalRequest.objects.get(pk=item.request.pk)
        item.skipped = None if _is_repeat(item, me, **said) else error.message
