"""Deciding several approvals: first a page that lists exactly what, then what happened."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions.tree import size_of
from approvals.decisions import fields_to_fill_in
from approvals.models import ApprovalRequest, Comment
from approvals.people import Person, people_of
from supervaize.db import transactions
from supervaize.operations.approvals import comments, deciding, requests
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
# A request's key, the revision that was shown, and the key of the last comment that was.
_SELECTION = re.compile(r"(\d{1,18}):(\d{1,9})(?::(\d{1,18}))?", re.ASCII)
_REFUSALS = (Conflict, Forbidden, Invalid, NotFound, TooLarge)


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
    comments_seen: int
    skipped: str | None = None
    needs_others: bool = False

    @cached_property
    def details(self) -> Details:
        return Details(self.request)

    @cached_property
    def comments(self) -> list[Comment]:
        return deciders.latest(comments.comments_on(self.request))

    @property
    def as_shown(self) -> str:
        return f"{self.request.pk}:{self.revision}:{self.comments[-1].pk if self.comments else 0}"


def decide_many(request: HttpRequest) -> HttpResponse:
    data = posted(request) or drafts.take(request) or QueryDict()
    actor, form = viewer.actor_of(request), BulkForm(data)
    inbox_url = f"{reverse('admin:index')}?{QueryDict(data.get('query')).urlencode()}".rstrip("?")
    chosen = map(_SELECTION.fullmatch, data.getlist("selected"))
    seen = {int(found[1]): (int(found[2]), int(found[3] or 0)) for found in chosen if found}
    if len(seen) > _MOST:
        messages.warning(request, _("Tick at most %d requests at a time.") % _MOST)
        return redirect(inbox_url)
    rows = ApprovalRequest.objects.visible_to(actor).filter(pk__in=seen)
    rows = (
        rows.select_related("agent", "workspace")
        .prefetch_related("votes", "requirements")
        .order_by("expires_at", "pk")
    )
    items = [Item(row, *seen[row.pk]) for row in rows]
    if not items or not form.is_valid():
        messages.warning(request, _("Tick at least one request first."))
        return redirect(inbox_url)
    said = {name: form.cleaned_data[name] for name in ("decision", "feedback")}
    approving = said["decision"] == "approved"
    me = people_of(actor.workspace).by_id[viewer.membership_of(request).pk]
    confirmed = "confirmed" in request.POST
    undecided = [item for item in items if not (confirmed and _is_repeat(item, me, **said))]
    for item in undecided:
        item.skipped = _reason_to_skip(actor, item, said["decision"])
    ready = [item for item in undecided if not item.skipped]
    confirmed = confirmed and _may_go_ahead(actor, form, ready)
    for item in ready if confirmed else ():
        _decide(actor, item, me, said)
    return page(
        request,
        "bulk_done" if confirmed else "bulk_confirm",
        title=_("Approve several") if approving else _("Reject several"),
        form=form,
        approving=approving,
        decision=said["decision"],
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


def _reason_to_skip(actor: Actor, item: Item, decision: str) -> str | None:
    """Why a request cannot be decided here, found by trying it. A comment can still be added."""
    request = item.request
    try:
        requests.require_pending(request)
        if request.revision != item.revision:
            return _("It was changed after you ticked it.")
        if not request.is_approval or (decision == "approved" and fields_to_fill_in(request)):
            return _("It has a form to fill in, so open it by itself.")
        if size_of([request.arguments, request.payload], _LARGEST) > _LARGEST:
            return _("It is too large to show with others, so open it by itself.")
        trial = Decision.read({"decision": decision, "revision": item.revision, "feedback": "-"})
        item.needs_others = deciding.preview(actor, request.approval_request_id, trial).is_pending
    except _REFUSALS as error:
        return error.message
    return None


def _may_go_ahead(actor: Actor, form: BulkForm, items: list[Item]) -> bool:
    """Whether a confirmation holds for all its requests. If not, the form says why."""
    decision, feedback = form.cleaned_data["decision"], form.cleaned_data["feedback"]
    if not feedback and any(decision in item.request.require_comment for item in items):
        form.add_error(None, _("Nothing was decided, since some of these need a comment."))
        form.add_error("feedback", _("Give your reason."))
    unseen = (comments.unseen_by(actor, item.request, item.comments_seen) for item in items)
    if decision == "approved" and any(found.exists() for found in unseen):
        said = _("Nothing was decided, since a colleague has just commented. Read that first.")
        form.add_error(None, said)
    return not form.errors


def _decide(actor: Actor, item: Item, me: Person, said: dict[str, str]) -> None:
    request_id = item.request.approval_request_id
    try:
        decision = Decision.read({"revision": item.revision, **said})
        item.request = transactions.retried(
            lambda: deciding.decide(
                replace(actor, in_bulk=True), request_id, decision, item.comments_seen
            )
        )
    except _REFUSALS as error:
        # A double click's two posts may run at the same time.
        item.request = ApprovalRequest.objects.get(pk=item.request.pk)
        item.skipped = None if _is_repeat(item, me, **said) else error.message
