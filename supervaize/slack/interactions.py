"""`POST /slack/interactions`: a press of a button, or a dialog's comment."""

import html
import logging
from dataclasses import dataclass
from typing import Self

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from slack_sdk.signature import SignatureVerifier

from approvals.eligibility import Tally
from approvals.people import people_of
from scheduling.backoff import Undelivered
from supervaize.api.errors import as_api_error, json_error, json_response
from supervaize.db import transactions
from supervaize.operations.approvals import deciding, requests
from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import (
    Conflict,
    Forbidden,
    Invalid,
    NotFound,
    SupervaizeError,
    Unauthorized,
)
from supervaize.slack import blocks, linking, web_api
from supervaize.slack.models import SlackLink, SlackMessage
from supervaize.workspaces import masking
from supervaize.workspaces.access import Actor

logger = logging.getLogger(__name__)

# For each of up to two calls, since Slack wants its own request answered within three.
_CALL_SECONDS = 1.3


class _NotLinked(Forbidden):
    """A Slack user is no member yet. The message is our link for them, in Slack's markup."""


@dataclass(frozen=True)
class _Click:
    team_id: str
    user_id: str
    user_name: str
    token: str
    decision: str
    channel: str | None = None
    trigger_id: str | None = None
    # Given if it comes from the dialog.
    comment: str | None = None

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            sent = exact_json.parse(QueryDict(body)["payload"])
            user = sent["user"]
            team = user.get("team_id") or sent["team"]["id"]
            who = str(team)[:50], str(user["id"])[:50], str(user.get("username") or user["id"])
            if sent["type"] == "view_submission":
                view = sent["view"]
                comment = view["state"]["values"][blocks.COMMENT][blocks.COMMENT]["value"] or ""
                return cls(
                    *who, str(view["private_metadata"]), view["callback_id"], comment=comment
                )
            (action,) = sent["actions"]
            channel = (sent.get("channel") or {}).get("id")
            return cls(
                *who, str(action["value"]), action["action_id"], channel, sent.get("trigger_id")
            )
        except (AttributeError, KeyError, TypeError, ValueError):
            raise Invalid("This is no click on a message of ours.") from None


@csrf_exempt
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    if not settings.SUPERVAIZE_SLACK:
        return json_error(NotFound("No Slack app is set up."))
    verifier = SignatureVerifier(settings.SUPERVAIZE_SLACK["signing_secret"])
    is_plausible = len(request.headers.get("X-Slack-Request-Timestamp", "")) < 20
    if not (is_plausible and verifier.is_valid_request(request.body, request.headers)):
        return json_error(Unauthorized("Slack did not sign this, or did so over 5 minutes ago."))
    try:
        click = _Click.read(request.body)
    except Invalid as error:
        return json_error(error)
    try:
        _carry_out(click)
    except Exception as raised:  # noqa: BLE001 - as_api_error logs what it does not know
        return _explain(click, as_api_error(raised))
    return HttpResponse()


def _carry_out(click: _Click) -> None:
    sent = SlackMessage.objects.select_related("request__workspace", "member__user")
    message = sent.filter(token=click.token, user_id=click.user_id).first()
    if message is None:
        raise Forbidden(_("This message was not sent to you, or its request is gone."))
    request, workspace = message.request, message.request.workspace
    actor = _voter(click, message)
    requests.require_pending(request)
    if request.revision != message.revision:
        raise Conflict(_("The request was changed after this message. Read the newer one."))
    people = people_of(workspace)
    if Tally(request, people).has_voted(people.by_id[message.member_id or 0]):
        raise Conflict(_("Your vote is in already."))
    with masking.applied(workspace.mask):
        if not blocks.Content(request).is_decidable or click.decision not in (
            "approved",
            "rejected",
        ):
            raise Forbidden(_("This one must be read and decided on its page."))
        if click.comment is None and click.decision in request.require_comment:
            _ask_for_comment(click, message)
            return
    said = {"decision": click.decision, "revision": message.revision, "feedback": click.comment}
    decision = Decision.read(said)
    # A message shows no comments.
    transactions.retried(
        lambda: deciding.decide(actor, request.approval_request_id, decision, comments_seen=0)
    )


def _voter(click: _Click, message: SlackMessage) -> Actor:
    member, workspace = message.member, message.request.workspace
    if not workspace.decides_in_slack:
        raise Forbidden(_("A manager has switched deciding in Slack off."))
    if member is None:
        raise Forbidden(_("You are no longer a member of this workspace."))
    member.workspace = workspace
    link = SlackLink.objects.filter(member=member).first()
    if link is None:
        address = linking.address_for(member, click.team_id, click.user_id, click.user_name)
        words = _("First <%s|log in to confirm that this is you>, and then press the button again.")
        raise _NotLinked(words % address)
    if (link.team_id, link.user_id) != (click.team_id, click.user_id):
        raise Forbidden(_("This member is linked to another Slack user."))
    return Actor.member(member, "slack")


def _ask_for_comment(click: _Click, message: SlackMessage) -> None:
    dialog = blocks.comment_dialog(message, click.decision)
    try:
        web_api.call("views_open", seconds=_CALL_SECONDS, trigger_id=click.trigger_id, view=dialog)
    except Undelivered as fault:
        logger.warning("A dialog did not open. %s", fault)
        raise Conflict(_("It needs a comment, and the dialog did not open. Try again.")) from None


def _explain(click: _Click, error: SupervaizeError) -> HttpResponse:
    lead = _("Nothing was decided.")
    if click.comment is not None:
        cause = (
            _("Press the message's button again.")
            if isinstance(error, _NotLinked)
            else error.message
        )
        errors = {blocks.COMMENT: f"{lead} {cause}"}
        return json_response({"response_action": "errors", "errors": errors})
    cause = error.message if isinstance(error, _NotLinked) else html.escape(error.message, False)
    about = {"channel": click.channel or click.user_id, "user": click.user_id}
    try:
        web_api.call("chat_postEphemeral", seconds=_CALL_SECONDS, text=f"{lead} {cause}", **about)
    except Undelivered as fault:
        logger.warning("Could not say why a click decided nothing. %s", fault)
        # Slack then marks the button as having failed.
        return json_error(error)
    return HttpResponse()
