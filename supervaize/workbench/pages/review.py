"""The review page, and what a manager can do there."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals import eligibility
from approvals.models import ApprovalRequest, Vote
from approvals.requirements import Person, people_of
from scheduling.models import Work
from supervaize.operations.approvals import deciding, redeeming, requests
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict, Forbidden, Invalid, TooLarge
from supervaize.protocol.statuses import RequestStatus, WorkStatus
from supervaize.protocol.steps import DIALOG_KEY
from supervaize.workbench import text, viewer
from supervaize.workbench.pages import inbox
from supervaize.workbench.pages.review_form import ReviewForm
from supervaize.workbench.responses import form_page, is_poll, page, posted
from supervaize.workspaces.access import Actor

_STEPS_BEFORE = 8
_EARLIER = 5
_SMALL_INPUT = 600
_LONGEST_TITLE = 300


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


def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = _open(request, pk)
    if is_poll(request):
        if request.GET.get("seen") == _state_of(asked, asked.cast_votes()):
            return HttpResponse(status=204)
        edited = not request.GET.get("seen", "").startswith(f"{asked.revision}:")
        return page(request, "review_news", asked=asked, edited=edited)
    people = people_of(actor.workspace)
    me, form, status = people[str(actor.membership)], ReviewForm(asked, posted(request)), 200
    if "look" in request.POST:
        form.forget_errors()
    elif request.method == "POST" and form.is_valid():
        try:
            decided = deciding.decide(actor, asked.approval_request_id, form.decision())
        except (Conflict, Forbidden, Invalid, TooLarge) as error:
            asked = _open(request, pk)[1]
            form = ReviewForm(asked, request.POST)
            form.show(error)
            status = error.status if isinstance(error, Forbidden) else 200
        else:
            messages.success(request, _confirmation(decided))
            return redirect(_next_for(actor, me, asked) or "admin:index")
    votes = asked.cast_votes()
    context = {**_context_of(asked), **_voting_context(asked, votes, me, people)}
    return page(
        request,
        "review",
        status=status,
        title=Truncator(asked.title).chars(80),
        asked=asked,
        form=form,
        is_posted="revision" in request.POST,
        state=_state_of(asked, votes),
        next_request=_next_for(actor, me, asked),
        **context,
    )


def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = _open(request, pk)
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
    actor, asked = _open(request, pk)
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


def _open(request: HttpRequest, pk: int) -> tuple[Actor, ApprovalRequest]:
    actor, row = viewer.open_row(request, ApprovalRequest.objects.all(), pk)
    return actor, requests.find_request(actor, row.approval_request_id, row.round)


def _state_of(asked: ApprovalRequest, votes: list[Vote]) -> str:
    return f"{asked.revision}:{asked.status}:{len(votes)}"


def _next_for(actor: Actor, me: Person, current: ApprovalRequest) -> ApprovalRequest | None:
    waiting = eligibility.waiting_for(me, inbox.open_requests(actor)).exclude(pk=current.pk)
    later = waiting.filter(expires_at__gte=current.expires_at).values("pk")[:1]
    around = Q(pk__in=later) | Q(pk__in=waiting.values("pk")[:1])
    return ApprovalRequest.objects.filter(around).order_by("-expires_at").only("pk").first()


def _confirmation(decided: ApprovalRequest) -> str:
    title = text.revealed(Truncator(decided.title).chars(80))
    if decided.is_pending:
        return _("Your vote is counted, and more are needed: %s") % title
    if decided.status == RequestStatus.APPROVED and _changes(
        decided.proposed_arguments, decided.arguments
    ):
        return _("Approved, with changed values: %s") % title
    return {
        RequestStatus.APPROVED: _("Approved: %s"),
        RequestStatus.REJECTED: _("Rejected: %s"),
        RequestStatus.REQUEST_CHANGES: _("Sent back for changes: %s"),
        RequestStatus.ANSWERED: _("Answered: %s"),
    }[RequestStatus(decided.status)] % title


def _voting_context(
    asked: ApprovalRequest, votes: list[Vote], me: Person, people: dict[str, Person]
) -> dict[str, Any]:
    voters = eligibility.counted_voters(asked, votes, people)
    progress = eligibility.progress(asked, voters)
    refusal = eligibility.refusal(asked, me)
    return {
        "votes": votes,
        "progress": [
            item for item in progress if not item.requirement.is_open or item.requirement.quorum > 1
        ],
        "refusal": refusal,
        "has_voted": me in voters,
        "may_decide": asked.is_pending and not refusal and asked.expires_at > timezone.now(),
    }


def _context_of(asked: ApprovalRequest) -> dict[str, Any]:
    payload = dict(asked.payload or {})
    dialog = payload.pop(DIALOG_KEY) if isinstance(payload.get(DIALOG_KEY), dict) else None
    before = asked.case.steps.filter(index__lt=asked.step.index).order_by("-index")
    others = asked.workspace.requests.filter(pk__lt=asked.pk).order_by("-pk")
    same_id = asked.workspace.requests.filter(approval_request_id=asked.approval_request_id)
    rounds = list(same_id.filter(round__lt=asked.round).order_by("-round")[:_EARLIER])
    labels = {spec.name: spec for spec in asked.form_spec.answer.fields}
    failures = Work.objects.filter(question=asked.step_id).filter(
        Q(status=WorkStatus.FAILED) | (Q(status=WorkStatus.PENDING) & ~Q(error=""))
    )
    return {
        "payload": payload,
        "long_title": len(asked.title) > _LONGEST_TITLE,
        "question": asked.form_spec.question if asked.form_spec.question != asked.title else None,
        "job_input_is_small": len(exact_json.dumps(asked.job.fields)) < _SMALL_INPUT,
        "latest_round": None if asked.is_latest else same_id.get(is_latest=True),
        "dialog": dialog,
        "steps_before": list(before.defer("payload")[:_STEPS_BEFORE])[::-1],
        "edits": _changes(asked.proposed_arguments, asked.arguments),
        "rounds": rounds,
        "round_changes": _changes(rounds[0].arguments, asked.proposed_arguments) if rounds else [],
        "rejections": _rejections_of_same_action(asked, others),
        "answers": {
            _label(labels, name): _choice_label(labels, name, value)
            for name, value in (asked.fields or {}).items()
            if name not in asked.decision_fields
        },
        "failures": list(failures[:_EARLIER]),
        "external_url": asked.as_asked.get("approval_request_url"),
    }


def _changes(before: Any, after: Any) -> list[tuple[str, Any, Any]]:
    before, after = before or {}, after or {}
    return [
        (name, before.get(name), after.get(name))
        for name in {**before, **after}
        if not exact_json.same(before.get(name), after.get(name))
    ]


def _rejections_of_same_action(asked: ApprovalRequest, others: Any) -> list[ApprovalRequest]:
    """Recent rejections of this action under another id, as when an agent simply tries again."""
    if not asked.action_name:
        return []
    rejected = others.filter(action_name=asked.action_name, status=RequestStatus.REJECTED)
    rejected = rejected.exclude(approval_request_id=asked.approval_request_id)
    recent = rejected.defer("payload", "description", "form")[:100]
    return [item for item in recent if _is_alike(item, asked)][:_EARLIER]


def _is_alike(earlier: ApprovalRequest, asked: ApprovalRequest) -> bool:
    differing = _changes(earlier.proposed_arguments, asked.proposed_arguments)
    return earlier.case_id == asked.case_id or all(name in asked.editable for name, *_ in differing)


def _label(specs: dict[str, Any], name: str) -> str:
    label = specs[name].label or name
    is_shared = sum((spec.label or spec.name) == label for spec in specs.values()) > 1
    return f"{label} ({name})" if is_shared else str(label)


def _choice_label(specs: dict[str, Any], name: str, value: Any) -> Any:
    labels = {exact_json.fingerprint(key): label for key, label in specs[name].labelled_choices()}
    if labels and isinstance(value, list):
        return [labels.get(exact_json.fingerprint(item), item) for item in value]
    return labels.get(exact_json.fingerprint(value), value)
