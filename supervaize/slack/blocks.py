"""A request as a Slack message. Agents' text goes only into plain-text blocks."""

import html
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from django.utils.translation import gettext as _

from approvals.actions import summary
from approvals.actions.diffs import label_of
from approvals.actions.tree import Node, Tree
from approvals.decisions import asked_fields
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest
from approvals.notifications import chat, mail
from supervaize.operations.approvals import comments
from supervaize.protocol import exact_json
from supervaize.protocol.statuses import RequestStatus
from supervaize.slack.models import SlackMessage
from supervaize.workspaces import hidden_characters
from supervaize.workspaces.masking import masked

Block = dict[str, Any]
COMMENT = "comment"
# A block holds 3,000 characters, and a message must be read at a glance.
_MOST_VALUES, _MOST_CHARACTERS, _TITLE_LENGTH = 20, 1500, 200
# Slack would show these as other characters.
_ENTITY = re.compile("&(?:amp|lt|gt);")


class Content:
    """What every member's message about a request says."""

    def __init__(self, request: ApprovalRequest) -> None:
        self.request = request

    @cached_property
    def _whole(self) -> list[Block] | None:
        """The blocks that show all that was asked, or None if a message cannot show it as it is."""
        request = self.request
        if not request.is_approval or asked_fields(request) or request.as_asked.get("attachments"):
            return None
        # It may be a warning, and it is for members' eyes on our own pages.
        if comments.comments_on(request).exists():
            return None
        # Only the pages warn that it may have been done after the backup.
        if request.workspace.policies_paused:
            return None
        trees = (request.argument_tree(), Tree(request.payload or {}))
        tables = [list(islice(_lines(tree.root), _MOST_VALUES + 1)) for tree in trees]
        if request.action_name:
            tables[0].insert(0, _("Action: %s") % masked(request.action_name))
        if request.run:
            tables[0].insert(0, _("To: %s") % masked(request.declaration.host))
        lines = [self._heading, *tables[0], *tables[1]]
        prose = [
            request.as_asked.get("needs_person", ""),
            request.description,
            request.form_spec.question or "",
        ]
        prose = [masked(text) for text in prose if text.strip() and text != request.title]
        text = "".join([*lines, *prose])
        if len(lines) > _MOST_VALUES or len(text) > _MOST_CHARACTERS or _ENTITY.search(text):
            return None
        # A value with a line break in it could pass for two.
        if re.search(r"[\t\n\r]", "".join(lines)) or hidden_characters.marked(text) != text:
            return None
        heading = _("If approved, the agent will run")
        heading = _("If approved, the server will send") if request.run else heading
        # Under headers, which no agent's text can pass for, and with the action by the buttons.
        parts = {
            _("Context"): [*prose, *tables[1]],
            heading: tables[0],
        }
        blocks = [_section(self._heading)]
        for header, own in parts.items():
            blocks += (
                [{"type": "header", "text": plain(header)}, _section("\n".join(own))] if own else []
            )
        return blocks

    @property
    def is_decidable(self) -> bool:
        return self._whole is not None

    @cached_property
    def _heading(self) -> str:
        named = {"agent": self.request.agent.name, "title": self.request.title}
        return str(masked(_("%(agent)s asks: %(title)s") % named))

    def message(self, sent: SlackMessage, tally: Tally) -> dict[str, Any]:
        """The `text` and `blocks` of one member's message, as the request stands."""
        request, heading = self.request, _one_line(self._heading)
        if sent.member and sent.member.has_lapsed:
            notice = mail.sign_on_to_read(request.workspace)
            return {"text": notice, "blocks": [_section(notice)]}
        is_current = sent.revision == request.revision
        blocks = list((is_current and sent.member_id and self._whole) or [_section(heading)])
        news = news_for(sent, tally)
        if news is None:
            blocks += self._call_to_decide(sent)
        else:
            blocks.append(_section(news))
        link = f"<{html.escape(request.review_url, quote=False)}|{_('Open the request')}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
        return {"text": chat.neutralize_markup(heading), "blocks": blocks}

    def _call_to_decide(self, sent: SlackMessage) -> list[Block]:
        request = self.request
        utc = f"{request.expires_at:%Y-%m-%d %H:%M} UTC"
        when = f"<!date^{int(request.expires_at.timestamp())}^{{date_short}} {{time}}|{utc}>"
        deadline = {
            "type": "context",
            "elements": [{"type": "mrkdwn", "text": _("Expires %s") % when}],
        }
        if not self.is_decidable:
            return [_section(_("This one must be read and decided on its page.")), deadline]
        edited = [
            _section(_("A reviewer has changed this since it was asked."))
        ] * request.is_edited
        buttons = [
            {
                "type": "button",
                "action_id": str(action),
                "style": style,
                "text": plain(label),
                "value": sent.token,
            }
            for action, style, label in (
                (RequestStatus.APPROVED, "primary", _("Approve")),
                (RequestStatus.REJECTED, "danger", _("Reject")),
            )
        ]
        return [*edited, deadline, {"type": "actions", "elements": buttons}]


def blank_message() -> dict[str, Any]:
    text = _("This request has been deleted.")
    return {"text": text, "blocks": [_section(text)]}


def comment_dialog(sent: SlackMessage, decision: str) -> Block:
    verb = _("Approve") if decision == RequestStatus.APPROVED else _("Reject")
    box = {"type": "plain_text_input", "action_id": COMMENT, "multiline": True}
    return {
        "type": "modal",
        "callback_id": decision,
        "private_metadata": sent.token,
        "title": plain(verb),
        "submit": plain(verb),
        "blocks": [
            _section(_one_line(masked(sent.request.title))),
            {
                "type": "input",
                "block_id": COMMENT,
                "label": plain(_("Your reason")),
                "element": box,
            },
        ],
    }


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def _section(text: str) -> Block:
    # Without `expand`, Slack may fold the text away and still show the buttons.
    return {"type": "section", "text": plain(text), "expand": True}


def _one_line(text: str) -> str:
    line = " ".join(hidden_characters.marked(text[: _TITLE_LENGTH + 1]).split()) or "-"
    return line if len(line) <= _TITLE_LENGTH else f"{line[: _TITLE_LENGTH - 1]}…"


def _lines(node: Node) -> Iterator[str]:
    if node.is_container and node.value:
        for key in node.value if isinstance(node.value, dict) else range(len(node.value)):
            yield from _lines(node.child(key))
    elif node.path:
        value = exact_json.dumps(node.value) if node.is_container else summary.in_words(node)
        yield masked(f"{label_of(node)}: {value}")


def news_for(sent: SlackMessage, tally: Tally) -> str | None:
    """What stands in place of the buttons. None while the request waits for this member."""
    request, person = tally.request, tally.people.by_id.get(sent.member_id or 0)
    if sent.revision != request.revision:
        return _("This was changed, so this message no longer counts.")
    if request.revoked_at and not request.redemption_or_none:
        return _("This was approved, and then revoked.")
    if not request.is_pending:
        ending = str(request.get_status_display())
        who = _one_line(", ".join(request.decided_by))
        return (
            _("%(ending)s: %(who)s") % {"ending": ending, "who": who}
            if request.decided_by
            else ending
        )
    if person and tally.is_wanted(person):
        return None
    if person and tally.has_voted(person):
        return _("Your vote is in. This waits for others.")
    return _("This no longer waits for you.")
