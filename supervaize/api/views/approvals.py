"""Routes for requests: asking, deciding and redeeming."""

from datetime import timedelta
from typing import Any, Literal

from django.utils import timezone
from pydantic import Field
from rest_framework.views import APIView

from approvals import records
from approvals.models import ApprovalRequest
from scheduling import wakeups
from supervaize.api.operation import created, operation
from supervaize.api.paging import InPeriod, Paged, each, page, page_of
from supervaize.api.waiting import NotYet, Wait, wait_for
from supervaize.db import transactions
from supervaize.db.serializer import Record
from supervaize.operations.approvals import (
    asking,
    cancelling,
    deciding,
    redeeming,
    requests,
    standing,
)
from supervaize.operations.jobs import deadlines
from supervaize.protocol.approvals import (
    ActionHeartbeat,
    Ask,
    Decision,
    Redeem,
    Redeemed,
    RefuseEdit,
    ReportOutcome,
    RequestRecord,
    Resolution,
)
from supervaize.protocol.jobs import Reason
from supervaize.protocol.statuses import RequestKind, RequestStatus
from supervaize.protocol.values import Name, Ordinal, Time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit.periods import Period

_RECHECK = {True: timedelta(seconds=10), False: timedelta(seconds=1)}


class RequestFilter(Paged, InPeriod):
    status: RequestStatus | None = None
    kind: RequestKind | None = None
    user_id: Name | None = None
    tenant_id: Name | None = None
    conversation_id: Name | None = None
    job_id: Name | None = None
    agent: Name | None = None
    action: Name | None = None
    stranded: bool | None = None
    run: bool | None = None
    tool_error_since: Time | None = None
    newest_first: bool = False


class WaitForRound(Wait):
    round: Ordinal | None = None
    until: Literal["decision", "outcome"] = Field("decision", alias="for")


def _redeemed(actor: Actor, request: ApprovalRequest, body: Ask) -> Record:
    """A locked request's record, after any redemption that the body asks for."""
    first = None
    if body.redeem and body.action:
        first = redeeming.redeem_as_asked(actor, request, body.redeem, body.action)
    record = records.request_record(request)
    if first is not None:
        record["redeemed"] = records.redeemed_record(request, first=first)
    return record


def _redeem_repeat(actor: Actor, answer: Record, body: Ask) -> Record:
    """A repeat stores nothing, and may name another job's request. So this locks it afresh."""
    if body.redeem is None:
        return answer
    with transactions.atomic():
        _, latest = requests.lock_request(actor, answer["approval_request_id"])
        return _redeemed(actor, latest, body) if latest.round == answer["round"] else answer


class Requests(APIView):
    @operation("list_requests", query=RequestFilter, returns=page_of(RequestRecord))
    def get(self, actor: Actor, query: RequestFilter) -> Any:
        """The latest round of each request, oldest first unless `newest_first` is set."""
        filters = query.filters(
            kind="kind",
            user_id="owner_user_id",
            tenant_id="owner_tenant_id",
            conversation_id="conversation_id",
            job_id="job__job_id",
            agent="agent__slug",
            action="action_name",
            run="run",
        )
        found = ApprovalRequest.objects.visible_to(actor).filter(is_latest=True, **filters)
        found = found.filter(Period.read(query.since, query.until).holds("created_at"))
        if query.tool_error_since:
            spent = actor.workspace.redemptions.filter(outcome_at__gte=query.tool_error_since)
            found = found.filter(pk__in=spent.filter(tool_error=True).values("request"))
        # The gateway looks for these before each tool call, and seldom finds any.
        if (query.conversation_id or query.tool_error_since) and not found.exists():
            return page(self.request, found.none(), query, "pk", list)
        deadlines.expire_overdue(found, most=query.limit)
        standing.catch_up(actor.workspace)
        found = found.filter(**query.filters(status="status", stranded="stranded"))
        if query.status == RequestStatus.PENDING:
            found = found.filter(expires_at__gt=timezone.now(), case__closed_at=None)
        order = "-pk" if query.newest_first else "pk"
        found = records.for_records(found)
        return page(self.request, found, query, order, each(records.request_record))

    @operation(
        "ask",
        body=Ask,
        needs_body=True,
        returns=RequestRecord,
        statuses=(200, 201),
        before=lambda actor, ask: asking.end_lapsed_round(actor, ask.approval_request_id),
        on_repeat=_redeem_repeat,
    )
    @transactions.atomic()
    def post(self, actor: Actor, body: Ask) -> Any:
        """Ask. With `redeem`, a request that is approved as it is sent is redeemed too."""
        request, is_new = asking.ask(actor, body)
        return created(
            _redeemed(actor, request, body) if is_new else records.request_record(request), is_new
        )


class OneRequest(APIView):
    @operation("get_request", query=WaitForRound, returns=RequestRecord)
    def get(self, actor: Actor, request_id: str, query: WaitForRound) -> Any:
        """Read a request. With `wait`, it answers as soon as that is no longer pending.

        With `for=outcome`, it waits on until the action has run, or never will.
        """

        def check() -> Any:
            request = requests.find_request(actor, request_id, query.round)
            record, topic = (
                records.request_record(request),
                wakeups.topic(ApprovalRequest, request.pk),
            )
            if request.is_pending:
                return NotYet(record, topic, request.expires_at)
            if query.until == "decision" or not request.may_yet_run:
                return record
            # Only the server's own outcomes wake a waiter. A frozen approval may lapse meanwhile.
            return NotYet(record, topic, timezone.now() + _RECHECK[request.run])

        return wait_for(self.request, query.seconds, check)


class Decide(APIView):
    @operation("decide", body=Decision, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: Decision) -> Any:
        """Vote as the key's member. Under a quorum, the request may stay pending."""
        return records.request_record(deciding.decide(actor, request_id, body))


class Resolve(APIView):
    @operation("resolve", body=Resolution, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: Resolution) -> Any:
        """Relay the answer of the end user who owns the request."""
        return records.request_record(deciding.resolve(actor, request_id, body))


class Cancel(APIView):
    @operation("cancel_request", body=Reason, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: Reason) -> Any:
        """Cancel a pending request, or revoke an approval that has not been redeemed."""
        return records.request_record(cancelling.cancel(actor, request_id, body.reason))


class RedeemApproval(APIView):
    # The attempt is its idempotency key, and a stored answer would say `first` twice.
    @operation("redeem", body=Redeem, returns=Redeemed, keyed=False)
    def post(self, actor: Actor, request_id: str, body: Redeem) -> Any:
        """Spend an approval. One attempt can, for the action as it was approved."""
        request, first = redeeming.redeem(actor, request_id, body)
        return records.redeemed_record(request, first=first)


class ReportRefusedEdit(APIView):
    @operation("refuse_edit", body=RefuseEdit, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: RefuseEdit) -> Any:
        """Tell reviewers that the action cannot run as it was edited. Nothing is redeemed."""
        return records.request_record(redeeming.refuse_edit(actor, request_id, body))


class RecordOutcome(APIView):
    def admits_ended_key(self, actor: Actor, request_id: str) -> bool:
        """Whether that key redeemed this approval, and no manager has settled it since."""
        redeemed = actor.workspace.redemptions.filter(key_prefix=actor.key_prefix, settled_by="")
        return redeemed.filter(approval_request_id=request_id).exists()

    @operation("record_outcome", body=ReportOutcome, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: ReportOutcome) -> Any:
        return records.request_record(redeeming.record_outcome(actor, request_id, body))


class ReportHeartbeat(APIView):
    @operation("action_heartbeat", body=ActionHeartbeat, returns=RequestRecord, keyed=False)
    def post(self, actor: Actor, request_id: str, body: ActionHeartbeat) -> Any:
        """Say every few seconds that a redeemed action still runs, so that later attempts wait."""
        return records.request_record(redeeming.note_heartbeat(actor, request_id, body))
