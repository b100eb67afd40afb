"""The review page: reading a request, confirming an edit, and deciding."""

from django.contrib import messages
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.utils.translation import gettext as _

from approvals import files, inboxes
from approvals.actions import sums
from approvals.actions.diffs import changes
from approvals.models import ApprovalRequest
from approvals.people import People, Person, people_of, read_people
from cases.models import Case
from scheduling.models import Work
from supervaize.db import transactions
from supervaize.operations.approvals import comments, deciding, requests
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    SupervaizeError,
    TooLarge,
)
from supervaize.protocol.statuses import RequestStatus, WorkStatus
from supervaize.workbench import drafts, text, viewer
from supervaize.workbench.pages.reviewing import deciders, inbox
from supervaize.workbench.pages.reviewing.request_details import Details, answers_tree
from supervaize.workbench.pages.reviewing.review_form import (
    ReviewForm,
    answers_so_far,
    whole_number,
)
from supervaize.workbench.responses import is_poll, page, posted
from supervaize.workbench.text import shortened
from supervaize.workspaces import rules, written
from supervaize.workspaces.access import Actor
from supervaize.workspaces.rules import Rules

_STEPS_BEFORE = 8
_FAILURES = 5
_SMALL_INPUT = 600
# Buttons that draw the page again, with what was typed, and decide nothing.
_REDRAWING = ("look", "add_row", "comment")
_SHOWN_AS_NEWS = ("stale", "new_comment")


def show(request: HttpRequest, pk: int) -> HttpResponse:
    actor, asked = open_request(request, pk)
    if is_poll(request):
        return _news(request, actor, asked)
    current = rules.current(actor.workspace)
    me = current.get(read_people).by_id[viewer.membership_of(request).pk]
    data = posted(request) or drafts.take(request)
    form, error = ReviewForm(asked, data), None
    is_submitted = request.method == "POST" and not any(name in request.POST for name in _REDRAWING)
    if is_submitted and form.is_valid():
        try:
            return _submit(request, actor, me, asked, form)
        except (Conflict, Forbidden, Invalid, TooLarge) as raised:
            error, asked = raised, open_request(request, pk)[1]
            # A double click's two posts may run at the same time.
            if _is_repeat(form, me, asked):
                return _go_on(request, actor, me, asked, form)
    form.bring_up_to_date(asked)
    if not is_submitted:
        form.forget_errors()
    elif error and not (error.code in _SHOWN_AS_NEWS and asked.is_pending):
        form.show(error)
    remark = data.get("remark", "") if data else ""
    if "comment" in request.POST and deciders.add_comment(request, actor, asked, remark):
        messages.success(request, _("Your comment is added. Nothing was decided."))
        remark = ""
    return _review_page(request, actor, me, current, asked, form, error, is_submitted, remark)


def attachment(request: HttpRequest, pk: int, file_id: str) -> HttpResponse:
    _actor, asked = viewer.open_row(request, ApprovalRequest.objects.only("workspace"), pk)
    file = asked.files.filter(file_id=file_id).first()
    if file is None:
        raise NotFound(_("This request has no such file."))
    return files.as_response(file, inline="download" not in request.GET)


def open_request(request: HttpRequest, pk: int) -> tuple[Actor, ApprovalRequest]:
    actor, row = viewer.open_row(request, ApprovalRequest.objects.all(), pk)
    return actor, requests.find_request(actor, row.approval_request_id, row.round)


def _news(request: HttpRequest, actor: Actor, asked: ApprovalRequest) -> HttpResponse:
    """What has happened since an open page was drawn, if anything."""
    seen = request.GET.get("seen", "")
    unseen = comments.unseen_by(actor, asked, whole_number(request.GET, "comments_seen", 0))
    new = deciders.latest(unseen)
    if seen == _state_of(asked) and not new:
        return HttpResponse(status=204)
    edited = not seen.startswith(f"{asked.revision}:")
    return page(request, "review_news", asked=asked, edited=edited, comments=new)


def _submit(
    request: HttpRequest, actor: Actor, me: Person, asked: ApprovalRequest, form: ReviewForm
) -> HttpResponse:
    """Decide, unless that would change the request and the change has not been confirmed."""
    decision = form.decision()
    if _is_repeat(form, me, asked):
        return _go_on(request, actor, me, asked, form)
    if form.agrees and (decision.arguments or decision.fields):
        outcome = deciding.preview(actor, asked.approval_request_id, decision, form.comments_seen)
        # The button carries what its page showed, so it confirms nothing else.
        shown = exact_json.fingerprint([decision.revision, outcome.arguments, decision.fields])
        if outcome.revision != decision.revision and request.POST.get("confirmed") != shown:
            return _confirmation_page(request, me, asked, outcome, decision, shown)
    decided = transactions.retried(
        lambda: deciding.decide(actor, asked.approval_request_id, decision, form.comments_seen)
    )
    return _go_on(request, actor, me, decided, form)


def _is_repeat(form: ReviewForm, me: Person, asked: ApprovalRequest) -> bool:
    """Whether my vote stands: no later stage needs me, and nobody has ended it another way."""
    if deciders.waits_for(asked, me):
        return False
    mine = [vote for vote in asked.cast_votes if vote.member_id == me.id]
    return any(
        asked.status in (vote.decision, RequestStatus.PENDING) and form.repeats(asked, vote)
        for vote in mine
    )


def _go_on(
    request: HttpRequest, actor: Actor, me: Person, decided: ApprovalRequest, form: ReviewForm
) -> HttpResponse:
    """Say what was decided, and lead to the next request."""
    messages.success(request, _what_happened(decided, me))
    remark = request.POST.get("remark", "")
    if remark.strip() and deciders.add_comment(request, actor, decided, remark):
        messages.success(request, _("Your remark to colleagues is added too."))
    if not form.agrees and (typed := form.unsent()):
        is_passed_on = decided.status == RequestStatus.REQUEST_CHANGES
        said = (
            _("Added to your comment, as a suggestion: %s")
            if is_passed_on
            else _("Not sent with the rejection: %s")
        )
        messages.warning(request, said % shortened("; ".join(typed), 1000))
    return redirect(_next_for(actor, me, people_of(actor.workspace), decided) or "admin:index")


def _confirmation_page(
    request: HttpRequest,
    me: Person,
    asked: ApprovalRequest,
    outcome: ApprovalRequest,
    decision: Decision,
    shown: str,
) -> HttpResponse:
    votes = [vote for vote in asked.cast_votes if vote.revision == asked.revision]
    earlier = answers_so_far(votes, asked.revision)
    tree = outcome.argument_tree()
    return page(
        request,
        "review_confirm",
        title=_("Check your changes"),
        asked=asked,
        outcome=outcome,
        is_counted=deciders.counts_vote_of(outcome, me),
        tree=tree,
        changes=changes(asked.argument_tree(), tree),
        mismatches=list(sums.mismatches(asked.argument_tree(), tree)),
        answer_changes=[]
        if earlier is None
        else changes(answers_tree(asked, earlier), answers_tree(asked, decision.fields)),
        grant=decision.grant,
        voided=[vote.username for vote in votes],
        comment=request.POST.get("feedback"),
        carried=_carried(request.POST),
        shown=shown,
    )


def _carried(data: QueryDict) -> list[tuple[str, str]]:
    own = ("csrfmiddlewaretoken", "confirmed")
    return [(name, value) for name, values in data.lists() if name not in own for value in values]


def _review_page(
    request: HttpRequest,
    actor: Actor,
    me: Person,
    current: Rules,
    asked: ApprovalRequest,
    form: ReviewForm,
    error: SupervaizeError | None,
    is_submitted: bool,
    remark: str,
) -> HttpResponse:
    # The request came with only their ids, and each other column would be a query.
    asked.case = Case.objects.select_related("job__agent").get(pk=asked.case_id)
    asked.job, asked.agent = asked.case.job, asked.case.job.agent
    details = Details(asked)
    is_changed = asked.is_pending and form.seen_revision != asked.revision
    said = deciders.latest(comments.comments_on(asked))
    unseen = comments.unseen_by(actor, asked, form.comments_seen)
    same_id = asked.workspace.requests.filter(approval_request_id=asked.approval_request_id)
    before = asked.case.steps.filter(index__lt=asked.step.index).order_by("-index")
    failures = Work.objects.filter(question=asked.step_id).filter(
        Q(status=WorkStatus.FAILED) | (Q(status=WorkStatus.PENDING) & ~Q(error=""))
    )
    return page(
        request,
        "review",
        status=error.status if isinstance(error, Forbidden) else 200,
        title=text.shortened(asked.title, 80),
        asked=asked,
        details=details,
        form=form,
        holds_typing=form.holds_typing,
        comments=said,
        last_comment=said[-1].pk if said else 0,
        new_comments=deciders.latest(unseen) if form.decision_form.is_bound else [],
        is_submitted=is_submitted,
        is_changed=is_changed,
        changed_since=changes(form.seen_arguments, details.tree) if is_changed else [],
        state=_state_of(asked),
        next_request=_next_for(actor, me, current.get(read_people), asked),
        job_input_is_small=len(exact_json.dumps(asked.job.fields)) < _SMALL_INPUT,
        latest_round=None if asked.is_latest else same_id.get(is_latest=True),
        steps_before=list(before.defer("payload")[:_STEPS_BEFORE])[::-1],
        answers=answers_tree(asked, asked.fields).root,
        failures=list(failures[:_FAILURES]),
        **deciders.context(asked, me, current),
        remark=remark,
    )


def _state_of(asked: ApprovalRequest) -> str:
    return f"{asked.revision}:{asked.status}:{len(asked.cast_votes)}"


def _next_for(
    actor: Actor, me: Person, people: People, current: ApprovalRequest
) -> ApprovalRequest | None:
    waiting = inboxes.waiting_for(me, people, inbox.open_requests(actor)).exclude(pk=current.pk)
    later = waiting.filter(expires_at__gte=current.expires_at).values("pk")[:1]
    around = Q(pk__in=later) | Q(pk__in=waiting.values("pk")[:1])
    return ApprovalRequest.objects.filter(around).order_by("-expires_at").only("pk").first()


def _what_happened(decided: ApprovalRequest, me: Person) -> str:
    title = written.revealed(text.shortened(decided.title, 80))
    if decided.is_pending and not deciders.counts_vote_of(decided, me):
        said = _("Your change is saved. After the earlier stages, you must approve it again: %s")
        return said % title
    if decided.is_pending:
        return _("Your vote is counted, and more are needed: %s") % title
    if grant := getattr(decided, "grant_given", None):
        said = _("Approved, with the next %(count)d of these in this run: %(title)s")
        return said % {"count": grant.count, "title": title}
    if decided.status == RequestStatus.APPROVED and decided.is_edited:
        return _("Approved, with changed values: %s") % title
    return {
        RequestStatus.APPROVED: _("Approved: %s"),
        RequestStatus.REJECTED: _("Rejected: %s"),
        RequestStatus.REQUEST_CHANGES: _("Sent back for changes: %s"),
        RequestStatus.ANSWERED: _("Answered: %s"),
    }[RequestStatus(decided.status)] % title
