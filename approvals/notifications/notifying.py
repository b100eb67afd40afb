"""Telling reviewers. A message links to the review page and can decide nothing."""

import logging
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from django.conf import settings
from django.utils.translation import gettext as _

from approvals.actions import summary
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, Channel, ChannelKind, Requirement
from approvals.notifications import chat, mail
from approvals.people import Person, people_of, read_people
from cases.models import Job
from scheduling import queue
from scheduling.models import CHAT, MAIL, Work, WorkKind
from supervaize.db import encryption
from supervaize.workspaces import masking
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.rules import Rules

logger = logging.getLogger(__name__)

SLACK = f"{CHAT}slack"
_TITLE_LENGTH = 110
_AMOUNT_LENGTH = 300


class Occasion(StrEnum):
    ASKED = "asked"
    EDITED = "edited"
    REMINDER = "reminder"
    ESCALATED = "escalated"
    STRANDED = "stranded"
    ALERT = "alert"
    TEST = "test"


def notify(
    tally: Tally, rules: Rules, occasion: Occasion, *, about: Sequence[Requirement] | None = None
) -> None:
    """Queue a message to each channel, and to each member whose vote is wanted.

    `about` narrows that to the people of some requirements.
    """
    request = tally.request
    if request.is_for_end_user:
        return
    teams = {name for item in about or tally.awaited for name in item.current_teams}
    persons = tally.wanted() if settings.SUPERVAIZE_SMTP else []
    if about:
        persons = [person for person in persons if tally.naming(person, about)]
    _queue(request, rules, teams, persons, occasion=occasion)


def tell_managers(tally: Tally, rules: Rules, occasion: Occasion) -> None:
    managers = [person for person in tally.people if person.is_manager]
    _queue(tally.request, rules, set(), managers, occasion=occasion)


def alert_managers(workspace: Workspace, subject: str, text: str) -> None:
    """Tell the managers, and the channels that are for no one team, of something urgent."""
    # Not from the cache, since the caller may be changing the rules.
    fresh = Rules(workspace.pk, "")
    managers = [person for person in fresh.get(read_people) if person.is_manager]
    _queue(None, fresh, set(), managers, occasion=Occasion.ALERT, subject=subject, text=text)


def update_slack(job: Job, request: ApprovalRequest) -> None:
    """Queue the work that brings a request's Slack messages in line with how it stands."""
    if settings.SUPERVAIZE_SLACK and job.workspace.decides_in_slack:
        work = queue.build(WorkKind.SLACK, job, question_id=request.step_id, destination=SLACK)
        queue.follow_up(work)


def update_all_slack(workspace: Workspace, at: datetime | None = None, after: int = 0) -> None:
    """Queue an update of each pending request's Slack messages, after members changed."""
    if settings.SUPERVAIZE_SLACK and workspace.decides_in_slack:
        about: Any = {"workspace": workspace, "destination": SLACK, "arguments": {"after": after}}
        queue.enqueue(queue.build(WorkKind.SLACK, None, at, **about))


def _read_channels(workspace: int) -> list[Channel]:
    return list(Channel.objects.filter(workspace=workspace).select_related("team"))


def comparable(address: str, kind: str) -> str:
    return address.casefold() if kind == ChannelKind.EMAIL else address.rstrip("/")


def address_of(channel: Channel) -> str:
    """What a channel has in common with another that reaches the same place."""
    try:
        return comparable(encryption.decrypt(channel.encrypted_address), channel.kind)
    except encryption.Undecryptable as error:
        # Its delivery fails in plain sight, which must not stop requests too.
        logger.error("The address of the channel %r cannot be read. %s", channel.name, error)
        return channel.encrypted_address


def _queue(
    request: ApprovalRequest | None,
    rules: Rules,
    teams: set[str],
    persons: list[Person],
    **message: str,
) -> None:
    persons = persons if settings.SUPERVAIZE_SMTP else []
    told = {
        address_of(item): item
        for item in reversed(rules.get(_read_channels))
        if item.team is None or item.team.name in teams
    }
    recipients: list[tuple[str, str, dict[str, object]]] = [
        (channel.name, channel.destination, {"channel": channel.pk})
        for channel in reversed(told.values())
    ]
    untold = {
        address.casefold(): address for address in sorted(one.email for one in persons if one.email)
    }
    recipients += [
        (address, MAIL, {"email": address}) for key, address in untold.items() if key not in told
    ]
    queue.follow_up(
        *(
            queue.build(
                WorkKind.NOTIFY,
                request.job if request else None,
                workspace_id=rules.workspace,
                question_id=request.step_id if request else None,
                target=name,
                destination=destination,
                arguments={**recipient, **message},
            )
            for name, destination, recipient in recipients
        )
    )


def deliver(work: Work) -> str | None:
    """Send one message. Returns why not, if there is no longer a reason to."""
    request = None
    if work.question_id is not None:
        request = ApprovalRequest.objects.select_related("agent").get(step=work.question_id)
        if not request.is_pending:
            return "The request was already over."
    address, kind = work.arguments.get("email"), ChannelKind.EMAIL.value
    occasion = Occasion(work.arguments["occasion"])
    if request and address and not _may_still_act(request, address, occasion):
        return "Nobody with this address may decide it any more."
    if address is None:
        channel = Channel.objects.filter(pk=work.arguments["channel"]).first()
        if channel is None:
            return "The channel was removed."
        address, kind = encryption.decrypt(channel.encrypted_address), channel.kind
    with masking.applied(work.workspace.mask):
        for_chat = kind == ChannelKind.CHAT
        if occasion == Occasion.ALERT:
            subject, body = _alert(work, for_chat=for_chat)
        else:
            subject, body = _message(request, occasion, for_chat=for_chat)
    if kind == ChannelKind.CHAT:
        chat.send(address, subject, body)
    elif "email" in work.arguments:
        mail.send_to_member(work, address, subject, body)
    else:
        mail.send(work.public_id, address, subject, body)
    return None


def _may_still_act(request: ApprovalRequest, address: str, occasion: Occasion) -> bool:
    tally = Tally(request, people_of(request.workspace))
    return any(
        person.is_manager if occasion == Occasion.STRANDED else tally.refusal(person) is None
        for person in tally.people.called(address)
        if person.email == address
    )


def _alert(work: Work, *, for_chat: bool) -> tuple[str, str]:
    subject, text = (_one_line(work.arguments[key]) for key in ("subject", "text"))
    if for_chat:
        subject, text = chat.neutralize_markup(subject), chat.neutralize_markup(text)
    return subject, f"{text}\n\n{settings.SUPERVAIZE_BASE_URL}/admin/w/{work.workspace}/"


def _message(
    request: ApprovalRequest | None, occasion: Occasion, *, for_chat: bool
) -> tuple[str, str]:
    if request is None:
        return _("Test from Supervaize"), _("This channel works. %s") % settings.SUPERVAIZE_BASE_URL
    lead = {
        Occasion.EDITED: _("Changed, please review again"),
        Occasion.REMINDER: _("Reminder"),
        Occasion.ESCALATED: _("Escalated"),
        Occasion.STRANDED: _("Stranded, please reassign"),
    }.get(occasion, _("Approval needed") if request.is_approval else _("Question"))
    title, agent = _one_line(request.title), _one_line(request.agent.name)
    if for_chat:
        title, agent = chat.neutralize_markup(title), chat.neutralize_markup(agent)
    amounts = [_one_line(said, _AMOUNT_LENGTH) for said in summary.amounts(request.argument_tree())]
    amounts = [chat.neutralize_markup(amount) for amount in amounts] if for_chat else amounts
    body = _("%(agent)s asks: %(title)s\nIt expires on %(time)s UTC.\n\nReview it: %(url)s") % {
        "agent": agent,
        "title": "\n".join([title, *amounts]),
        "time": f"{request.expires_at:%Y-%m-%d %H:%M}",
        "url": request.review_url,
    }
    return f"{lead}: {title}", body


def _one_line(text: str, length: int = _TITLE_LENGTH) -> str:
    start = masking.masked(text)[: 4 * length]
    printable = "".join(char if char.isprintable() else " " for char in start)
    # A mail reader would decode "=?" as the start of an encoded header.
    line = " ".join(printable.split()).replace("=?", "= ?")
    # Chats count combining marks, which Django's Truncator does not.
    return line if len(line) <= length else f"{line[: length - 1]}…"
