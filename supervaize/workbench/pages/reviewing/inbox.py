"""The admin's home: what waits for me, soonest deadline first."""

import math
from dataclasses import dataclass
from datetime import timedelta

from django import forms
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from approvals import inboxes
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, RequestQuerySet
from approvals.people import People, Person, people_of
from supervaize.examples import DEMO_WORKSPACE, HOSTED_SAMPLES
from supervaize.protocol.statuses import RequestKind
from supervaize.workbench import search, viewer
from supervaize.workbench.responses import is_poll, page
from supervaize.workspaces.access import Actor

KINDS = [
    (RequestKind.APPROVAL.value, _("Approvals")),
    (RequestKind.CLARIFICATION.value, _("Questions")),
]
_SEARCHED = (
    "title",
    "approval_request_id",
    "action_name",
    "description",
    "arguments",
    "amounts",
    "payload",
    "agent__name",
)
_PAGE = 50
_MOST_COUNTED = 999
_URGENT = timedelta(hours=1)


class Filters(forms.Form):
    q = forms.CharField(label=_("Search"), required=False, max_length=200, widget=forms.SearchInput)
    kind = forms.ChoiceField(
        label=_("Kind"), required=False, choices=[("", _("All kinds")), *KINDS]
    )
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    everyone = forms.BooleanField(required=False, widget=forms.HiddenInput)
    page = forms.IntegerField(required=False, min_value=1, max_value=100_000)

    def clean_q(self) -> str:
        query: str = self.cleaned_data["q"]
        if len(query.split()) > search.MOST_WORDS:
            raise forms.ValidationError(_("Search for at most %d words.") % search.MOST_WORDS)
        return query


@dataclass(frozen=True)
class Row:
    request: ApprovalRequest
    votes: int
    quorum: int
    may_decide: bool
    stage: int | None
    covered: Person | None

    @property
    def is_urgent(self) -> bool:
        return self.request.expires_at - timezone.now() < _URGENT


def open_requests(actor: Actor) -> RequestQuerySet:
    pending = ApprovalRequest.objects.visible_to(actor).pending()
    return pending.filter(expires_at__gt=timezone.now()).order_by("expires_at", "pk")


def show(request: HttpRequest) -> HttpResponse:
    actor = viewer.actor_of(request)
    people = people_of(actor.workspace)
    me = people.by_id[viewer.membership_of(request).pk]
    agents = list(actor.workspace.agents.values_list("slug", "name"))
    filters = Filters(request.GET)
    filters.fields["agent"].choices = [("", _("All agents")), *agents]  # type: ignore[attr-defined]
    filters.is_valid()
    wanted = filters.cleaned_data
    mine = inboxes.waiting_for(me, people, open_requests(actor))
    everyone = wanted.get("everyone") or not me.may_decide
    listed = open_requests(actor) if everyone else mine
    if filters.errors:
        listed = listed.none()
    if wanted.get("kind"):
        listed = listed.filter(kind=wanted["kind"])
    if wanted.get("agent"):
        listed = listed.filter(agent__slug=wanted["agent"])
    number = wanted.get("page") or 1
    most = max(_MOST_COUNTED, number * _PAGE)
    listed = search.found(listed, wanted.get("q", ""), _SEARCHED, most=most + 1)
    # One query for the count and the page. Asked for a page alone, PostgreSQL may read every row.
    keys = list(listed.values_list("pk", flat=True)[: most + 1])
    total = len(keys)
    # A last page that has emptied gives way to the one before.
    number = max(min(number, math.ceil(total / _PAGE)), 1)
    is_filtered = filters.errors or any(wanted.get(name) for name in ("q", "kind", "agent"))
    count = mine[: _MOST_COUNTED + 1].count() if everyone or is_filtered else total
    shown = ApprovalRequest.objects.filter(pk__in=keys[(number - 1) * _PAGE : number * _PAGE])
    shown = shown.select_related("agent").prefetch_related("votes", "requirements")
    found = shown.defer("payload", "description", "form").order_by("expires_at", "pk")
    rows = [_row(item, me, people) for item in found]
    return page(
        request,
        "inbox_list" if is_poll(request) else "inbox",
        title=_("Inbox"),
        count=f"{_MOST_COUNTED}+" if count > _MOST_COUNTED else count,
        rows=rows,
        can_bulk=any(row.may_decide and row.request.is_approval for row in rows),
        filters=filters,
        everyone=everyone,
        is_filtered=is_filtered,
        first=(number - 1) * _PAGE + 1,
        last=(number - 1) * _PAGE + len(rows),
        total=f"{most}+" if total > most else total,
        others_wait=not everyone and open_requests(actor).exists(),
        is_new=not any(agents) or not actor.workspace.jobs.exists(),
        is_demo=_is_demo(actor),
        previous_page=number - 1,
        next_page=number + 1 if total > number * _PAGE else 0,
    )


def _is_demo(actor: Actor) -> bool:
    hosts_the_samples = set(HOSTED_SAMPLES) <= set(settings.SUPERVAIZE_AGENTS)
    return hosts_the_samples and actor.workspace.slug == DEMO_WORKSPACE


def _row(request: ApprovalRequest, me: Person, people: People) -> Row:
    tally = Tally(request, people)
    furthest = max(
        (item for item in tally.progress if item.is_reached),
        key=lambda item: (item.requirement.quorum - len(item.voters), item.requirement.quorum),
    )
    may_decide = tally.may_reject(me) and not tally.has_voted(me)
    covered = tally.stands_in_for(me) if may_decide and not tally.refusal(me) else None
    return Row(
        request,
        len(furthest.voters),
        furthest.requirement.quorum,
        may_decide,
        furthest.requirement.stage,
        covered,
    )
