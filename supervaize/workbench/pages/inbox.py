"""The admin's home: what waits for me, soonest deadline first."""

from dataclasses import dataclass
from datetime import timedelta

from django import forms
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals import eligibility
from approvals.models import ApprovalRequest, RequestQuerySet
from approvals.requirements import Person, people_of
from supervaize.protocol.statuses import RequestKind
from supervaize.workbench import viewer
from supervaize.workbench.responses import is_poll, page
from supervaize.workspaces.access import Actor

KINDS = [
    (RequestKind.APPROVAL.value, _("Approvals")),
    (RequestKind.CLARIFICATION.value, _("Questions")),
]
_PAGE = 50
_MOST_COUNTED = 999
_URGENT = timedelta(hours=1)


class Filters(forms.Form):
    q = forms.CharField(label=_("Search"), required=False, widget=forms.SearchInput)
    kind = forms.ChoiceField(
        label=_("Kind"), required=False, choices=[("", _("All kinds")), *KINDS]
    )
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    everyone = forms.BooleanField(required=False, widget=forms.HiddenInput)
    page = forms.IntegerField(required=False, min_value=1, max_value=100_000)


@dataclass(frozen=True)
class Row:
    request: ApprovalRequest
    votes: int
    quorum: int
    may_decide: bool

    @property
    def is_urgent(self) -> bool:
        return self.request.expires_at - timezone.now() < _URGENT


def open_requests(actor: Actor) -> RequestQuerySet:
    pending = ApprovalRequest.objects.visible_to(actor).pending()
    return pending.filter(expires_at__gt=timezone.now()).order_by("expires_at", "pk")


def show(request: HttpRequest) -> HttpResponse:
    actor = viewer.actor_of(request)
    people = people_of(actor.workspace)
    me = people[str(actor.membership)]
    agents = list(actor.workspace.agents.values_list("slug", "name"))
    filters = Filters(request.GET)
    filters.fields["agent"].choices = [("", _("All agents")), *agents]  # type: ignore[attr-defined]
    filters.is_valid()
    wanted = filters.cleaned_data
    mine = eligibility.waiting_for(me, open_requests(actor))
    everyone = wanted.get("everyone") or not me.may_decide
    listed = open_requests(actor) if everyone else mine
    if filters.errors:
        listed = listed.none()
    if words := wanted.get("q"):
        listed = listed.filter(
            Q(title__icontains=words)
            | Q(approval_request_id__icontains=words)
            | Q(description__icontains=words)
            | Q(arguments__icontains=words)
        )
    if wanted.get("kind"):
        listed = listed.filter(kind=wanted["kind"])
    if wanted.get("agent"):
        listed = listed.filter(agent__slug=wanted["agent"])
    number = wanted.get("page") or 1
    listed = listed.select_related("agent").prefetch_related("votes")
    listed = listed.defer("payload", "description", "form", "proposed_arguments")
    found = list(listed[(number - 1) * _PAGE : number * _PAGE + 1])
    count = mine[: _MOST_COUNTED + 1].count()
    rows = [_row(item, me, people) for item in found[:_PAGE]]
    return page(
        request,
        "inbox_list" if is_poll(request) else "inbox",
        title=_("Inbox"),
        count=f"{_MOST_COUNTED}+" if count > _MOST_COUNTED else count,
        rows=rows,
        can_bulk=any(row.may_decide and row.request.is_approval for row in rows),
        filters=filters,
        everyone=everyone,
        is_filtered=filters.errors or any(wanted.get(name) for name in ("q", "kind", "agent")),
        others_wait=not everyone and open_requests(actor).exists(),
        is_new=not any(agents) or not actor.workspace.jobs.exists(),
        previous_page=number - 1,
        next_page=number + 1 if len(found) > _PAGE else 0,
    )


def _row(request: ApprovalRequest, me: Person, people: dict[str, Person]) -> Row:
    voters = eligibility.counted_voters(request, request.votes.all(), people)
    furthest = max(
        eligibility.progress(request, voters),
        key=lambda item: (item.requirement.quorum - len(item.voters), item.requirement.quorum),
    )
    may_decide = eligibility.refusal(request, me) is None and me not in voters
    return Row(request, len(furthest.voters), furthest.requirement.quorum, may_decide)
