"""Posting a request's messages, and keeping them in line with it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django.conf import settings
from django.core.cache import cache
from django.dispatch import receiver

from approvals.eligibility import Tally
from approvals.models import ApprovalRequest
from approvals.notifications import notifying
from approvals.people import Person, people_of
from scheduling import queue
from scheduling.backoff import Undelivered
from scheduling.calls import job_of
from scheduling.models import Work, WorkKind
from supervaize.db import transactions
from supervaize.operations.jobs import deleting
from supervaize.protocol import exact_json
from supervaize.slack import web_api
from supervaize.slack.blocks import Content, blank_message, news_for
from supervaize.slack.models import SlackLink, SlackMessage
from supervaize.workspaces import masking, rules
from supervaize.workspaces.models import Workspace

# One piece of work then hands on to another, and so keeps within its lease and its turn.
_SECONDS_AT_ONCE = 10
_LOOKUP_SECONDS = 600
_BATCH = 50
_Item = TypeVar("_Item")
# With these, one person cannot be reached, and the others still can.
_NO_RECIPIENT = (
    "channel_not_found",
    "user_not_found",
    "user_disabled",
    "cannot_dm_bot",
    "is_inactive",
)
_NOT_EDITABLE = ("message_not_found", "edit_window_closed", "cant_update_message")


class _Faults:
    """What went wrong for single members, kept until the others have been told."""

    def __init__(self) -> None:
        self.by_member: dict[int | None, Undelivered] = {}

    @contextmanager
    def of(self, member: int | None) -> Iterator[None]:
        try:
            yield
        except Undelivered as fault:
            # Slack has said when to come back, and would refuse the others too.
            if fault.retry_after:
                raise
            self.by_member[member] = fault

    def raise_passing(self) -> None:
        if passing := [fault for fault in self.by_member.values() if not fault.permanent]:
            raise passing[0]

    def raise_any(self) -> None:
        self.raise_passing()
        if self.by_member:
            raise next(iter(self.by_member.values()))


def deliver(work: Work) -> str | None:
    """Bring a request's Slack messages up to date. Returns the reason, if none is needed."""
    if settings.SUPERVAIZE_SLACK and "blank" in work.arguments:
        _blank(*work.arguments["blank"])
        return None
    if not (settings.SUPERVAIZE_SLACK and work.workspace.decides_in_slack):
        return "Deciding in Slack is switched off."
    if work.question_id is None:
        _update_some(work.workspace, work.arguments["after"])
        return None
    deadline, faults = time.monotonic() + _SECONDS_AT_ONCE, _Faults()
    with masking.applied(work.workspace.mask):
        # Again after any change, since another host may have sent an older state meanwhile.
        while _send_changes(request := _request_of(work), deadline, faults, work.attempts):
            if time.monotonic() > deadline:
                faults.raise_passing()
                with transactions.atomic():
                    notifying.update_slack(job_of(work), request)
                break
    faults.raise_any()
    return None


@receiver(rules.people_changed)
def _update_all(workspace: Workspace, **_: Any) -> None:
    notifying.update_all_slack(workspace)


@receiver(deleting.requests_going)
def _blank_all(keys: list[int], **_others: Any) -> None:
    """Queue the blanking of each message about requests that are pruned or erased."""
    posted = SlackMessage.objects.filter(request__in=keys).exclude(ts="")
    for workspace, *address in posted.values_list("request__workspace", "channel", "ts"):
        about: Any = {"workspace_id": workspace, "destination": notifying.SLACK}
        queue.enqueue(queue.build(WorkKind.SLACK, None, arguments={"blank": address}, **about))


def _blank(channel: str, ts: str) -> None:
    try:
        web_api.call("chat_update", channel=channel, ts=ts, parse="none", **blank_message())
    except web_api.Refused as refusal:
        if refusal.error not in ("message_not_found", "channel_not_found"):
            raise


@transactions.atomic()
def _update_some(workspace: Workspace, after: int) -> None:
    pending = workspace.requests.pending().filter(pk__gt=after).select_related("job__workspace")
    batch = list(pending.order_by("pk")[:_BATCH])
    for request in batch:
        notifying.update_slack(request.job, request)
    if len(batch) == _BATCH:
        notifying.update_all_slack(workspace, after=batch[-1].pk)


def _request_of(work: Work) -> ApprovalRequest:
    return ApprovalRequest.objects.select_related("agent", "workspace").get(step=work.question_id)


def _send_changes(request: ApprovalRequest, deadline: float, faults: _Faults, attempt: int) -> bool:
    """Send the messages that changed. Returns whether any did, or the time ran out."""
    tally, content = Tally(request, people_of(request.workspace)), Content(request)
    sent = SlackMessage.objects.filter(request=request).select_related("member").order_by("pk")
    told = {one.member_id for one in sent if one.revision == request.revision} | {*faults.by_member}
    wanted = tally.wanted() if request.is_pending and not request.is_for_end_user else []
    for person in _in_turn((one for one in wanted if one.id not in told), attempt):
        if time.monotonic() > deadline:
            break
        with faults.of(person.id):
            if user_id := _slack_user_of(person):
                named = {"request": request, "revision": request.revision, "member_id": person.id}
                SlackMessage.objects.get_or_create({"user_id": user_id}, **named)
    said_in = ((message, content.message(message, tally)) for message in sent.all())
    behind = [
        (message, said)
        for message, said in said_in
        if message.fingerprint != exact_json.fingerprint(said)
        and message.member_id not in faults.by_member
    ]
    for message, said in _in_turn(behind, attempt):
        with faults.of(message.member_id):
            _send(message, said, is_wanted=news_for(message, tally) is None)
            message.fingerprint = exact_json.fingerprint(said)
            message.save(update_fields=["channel", "ts", "fingerprint"])
        if time.monotonic() > deadline:
            break
    return bool(behind) or time.monotonic() > deadline


def _in_turn(items: Iterable[_Item], attempt: int) -> list[_Item]:
    """Begin each attempt with another, so that a recipient who uses up the time starves none."""
    listed = list(items)
    first = (attempt - 1) % max(len(listed), 1)
    return listed[first:] + listed[:first]


def _send(message: SlackMessage, said: dict[str, Any], *, is_wanted: bool) -> None:
    """Update a message. One that asks for a vote is posted, if there is none to update."""
    try:
        if message.ts:
            web_api.call(
                "chat_update", channel=message.channel, ts=message.ts, parse="none", **said
            )
        elif is_wanted:
            inert: Any = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
            posted = web_api.call("chat_postMessage", channel=message.user_id, **inert, **said)
            message.channel, message.ts = posted["channel"], posted["ts"]
    except web_api.Refused as refusal:
        if message.ts and refusal.error in (*_NOT_EDITABLE, *_NO_RECIPIENT):
            message.ts = ""
            _send(message, said, is_wanted=is_wanted)
        elif refusal.error not in _NO_RECIPIENT:
            raise


def _slack_user_of(person: Person) -> str:
    """A member's Slack user: the linked one, or else the one with their email, or empty."""
    if link := SlackLink.objects.filter(member=person.id).first():
        return link.user_id
    key = f"slack:{exact_json.fingerprint(person.email)}"
    return (
        str(cache.get_or_set(key, lambda: _look_up(person.email), _LOOKUP_SECONDS))
        if person.email
        else ""
    )


def _look_up(email: str) -> str:
    try:
        return str(web_api.call("users_lookupByEmail", email=email)["user"]["id"])
    except web_api.Refused as refusal:
        if refusal.error != "users_not_found":
            raise
        return ""
