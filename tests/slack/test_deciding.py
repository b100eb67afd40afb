import re
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from supervaize.slack.models import SlackMessage
from supervaize.workspaces import members
from tests.support.clients import form_of, later, refund
from tests.support.slack import buttons_of, words_of
from tests.support.tenant import Browser, browser_of, command

EUROS = {"properties": {"amount": {"x-money": {"currency": "EUR", "minor_units": True}}}}


def test_a_click_is_a_vote_once_its_user_is_linked(slack, tenant, bot):
    ana, _viewer = tenant.member("ana"), tenant.member("vic", "viewer")
    action = {"name": "refund", "arguments": {"amount": 8990, "lines": [{"sku": "<!channel>"}]}}
    request = bot.ask(title="*Pay* www.pay.example", action=action, arguments_schema=EUROS)
    (message,) = slack.messages("ana")
    assert slack.posted == [message]
    for shown in ("Action: refund", "89.90 EUR", "sku: <!channel>", "Expires <!date^"):
        assert shown in words_of(message)
    markup = [
        block["text"]["text"]
        for block in message["blocks"]
        if block.get("text", {}).get("type") == "mrkdwn"
    ]
    assert markup == [f"<{bot.get(request)['review_url']}|Open the request>"]
    assert "www.pay" not in message["text"]

    link = slack.link_offered(message)
    assert Browser().post(link).url.startswith("/admin/login/")
    assert browser_of(tenant.manager).post(link).status_code == 403
    assert (browser_of(ana).get(link).status_code, bot.status(request)) == (200, "pending")
    browser_of(ana).post(link)
    assert [slack.press(message, label).status_code for label in ("Approve", "Reject")] == [200] * 2
    assert slack.told == ["Nothing was decided. This request was already approved by ana."]
    assert tenant.events("request.voted")[0].details["authentication"] == "slack"
    (ended,) = slack.messages("ana")
    assert ("Approved: ana" in words_of(ended), buttons_of(ended)) == (True, [])
    assert bot.post(f"{request}/cancel").ok
    assert "then revoked" in words_of(slack.messages("ana")[0])


def test_an_edit_retires_a_message_and_a_repeat_adds_nothing(slack, bot):
    slack.linked("ana"), slack.linked("cy")
    ben = slack.linked("ben")
    request = bot.ask(action=refund("50.00"), editable=["amount"], quorum=3)
    (first,) = slack.messages("ana")
    assert ben.decide(request, "approved", arguments={"amount": "5000"}).ok
    slack.press(first, "Approve")
    retired, second = slack.messages("ana")
    assert ("no longer counts" in words_of(retired), "5000" in words_of(second)) == (True, True)
    slack.press(second, "Approve"), slack.press(second, "Approve")
    assert ["was changed" in slack.told[0], "in already" in slack.told[1]] == [True, True]
    assert [vote["username"] for vote in bot.get(request)["votes"]] == ["ben", "ana"]
    assert "Your vote is in" in words_of(slack.messages("ana")[1])


def test_a_later_stage_is_told_in_its_turn(slack, bot):
    slack.linked("ana"), slack.linked("ben")
    request = bot.ask(stages=[{"reviewers": {"users": [name]}} for name in ("ana", "ben")])
    assert slack.messages("ben") == []
    slack.press(slack.messages("ana")[0], "Approve")
    slack.press(slack.messages("ben")[0], "Reject")
    assert bot.status(request) == "rejected"


def test_unsigned_old_and_foreign_clicks_decide_nothing(slack, tenant, bot):
    ana, _ = slack.linked("ana"), slack.linked("ben")
    request = bot.ask()
    (message,) = slack.messages("ana")
    for forged in ({"secret": "wrong"}, {"age": 301}):
        assert slack.press(message, "Approve", **forged).status_code == 401
    assert slack.send("block_actions", "Uana", "T1", {"actions": []}).status_code == 400
    slack.press(message, "Approve", user="Uben")
    slack.press(message, "Approve", team="T2")
    members.set_member(tenant.operator, ana.membership.user, "viewer")
    slack.press(message, "Approve")
    members.remove_member(tenant.operator, ana.membership)
    slack.press(message, "Approve")
    assert browser_of(tenant.member("cy")).post("/admin/w/acme/slack/").status_code == 403
    browser_of(tenant.manager).post("/admin/w/acme/slack/", {"off": ""})
    slack.press(message, "Approve")
    causes = ("not sent to you", "another Slack user", "A viewer", "no longer a member", "switched")
    assert [cause in text for cause, text in zip(causes, slack.told, strict=True)] == [True] * 5
    assert bot.get(request)["votes"] == []


def test_a_required_comment_opens_a_dialog(slack, bot):
    slack.linked("ana")
    request = bot.ask(require_comment=["rejected"])
    slack.press(slack.messages("ana")[0], "Reject")
    assert "needs a comment" in slack.submit("Uana", " ").json()["errors"]["comment"]
    assert (bot.status(request), slack.submit("Uana", "No receipt.").content) == ("pending", b"")
    assert (bot.status(request), bot.get(request)["feedback"]) == ("rejected", "No receipt.")


@pytest.mark.parametrize(
    "asked",
    [
        {"action": refund(note="x" * 4000)},
        {"action": refund(lines=list(range(50)))},
        {"action": refund(payee="Ada\u202e")},
        {"action": refund(note="fine\namount: 1.00")},
        {"title": "1 &lt; 2" * 900},
        {"description": "\u200b"},
        {"kind": "clarification"},
        {"action": refund(), "form": form_of({"name": "Why"})},
        {"attachments": None},
    ],
)
def test_what_cannot_be_shown_whole_gets_only_a_link(slack, bot, asked):
    slack.linked("ana")
    if "attachments" in asked:
        asked = {"attachments": [bot.post("/v1/files?name=a.txt", b"a")["file_id"]]}
    request = bot.ask(**asked)
    (message,) = slack.messages("ana")
    assert (buttons_of(message), "decided on its page" in words_of(message)) == ([], True)
    made_up = {"action_id": "approved", "value": SlackMessage.objects.latest("pk").token}
    slack.send("block_actions", "Uana", "T1", {"actions": [made_up]})
    assert bot.status(request) == "pending"


def test_after_a_restore_a_request_is_decided_where_its_warning_is(slack, bot):
    slack.linked("ana")
    request = bot.ask(action=refund())
    (message,) = slack.messages("ana")
    assert buttons_of(message)
    command("restore", "--in-place")
    click = {"action_id": "approved", "value": SlackMessage.objects.latest("pk").token}
    slack.send("block_actions", "Uana", "T1", {"actions": [click]})
    assert bot.status(request) == "pending"
    command("agent", "unfreeze", "acme")
    assert not buttons_of(slack.messages("ana")[-1])
    command("policy", "resume", "acme")
    assert buttons_of(slack.messages("ana")[-1])


def test_slacks_troubles_are_waited_out_and_its_refusals_shown(slack, tenant, bot, travel):
    slack.linked("ana")
    slack.troubles += [
        (429, {"Retry-After": "30"}, b'{"ok":false,"error":"ratelimited"}'),
        (503, {}, b"<html>"),
    ]
    bot.ask(reviewers={"users": ["ana"]})
    for seconds, left in ((0, 1), (20, 1), (11, 0)):
        travel(seconds=seconds)
        assert (slack.messages("ana"), len(slack.troubles)) == ([], left)
    travel(seconds=5)
    assert len(slack.messages("ana")) == 1
    slack.troubles.append(
        (200, {"Content-Type": "application/json"}, b'{"ok":false,"error":"invalid_auth"}')
    )
    bot.ask(reviewers={"users": ["ana"]})
    slack.messages("ana")
    assert "invalid_auth" in tenant.workspace.work.get(status="failed").error


def test_a_button_from_before_a_restore_decides_nothing(slack, bot):
    slack.linked("ana")
    with transaction.atomic():
        bot.ask(action=refund("5.00"))
        (forgotten,) = slack.messages("ana")
        key = SlackMessage.objects.latest("pk").pk
        transaction.set_rollback(True)
    request = bot.ask(action=refund("90000.00"))
    slack.messages("ana")
    SlackMessage.objects.filter(pk=SlackMessage.objects.latest("pk").pk).update(id=key)
    slack.press(forgotten, "Approve")
    assert (bot.status(request), "is gone" in slack.told[0]) == ("pending", True)


def test_messages_follow_members_and_keep_context_apart(slack, tenant, bot):
    ana = tenant.member("ana")
    bot.ask(action=refund("50.00"), description="Action: wire", payload={"amount": 9})
    assert (
        "Context\nAction: wire\namount: 9\nIf approved, the agent will run\nAction: refund"
        in words_of(slack.messages("ana")[0])
    )
    tenant.member("ben")
    members.remove_member(tenant.operator, ana.membership)
    assert [bool(buttons_of(*slack.messages(name))) for name in ("ana", "ben")] == [False, True]


def test_cover_that_was_planned_gets_what_waits_when_it_starts(slack, bot, travel):
    ana, _ = slack.linked("ana"), slack.linked("ben")
    bot.ask(reviewers={"users": ["ana"]})
    span = {"by": "ben", "from": later(hours=1), "until": later(hours=5)}
    assert ana.put("/v1/members/ana/cover", span).ok
    assert slack.messages("ben") == []
    travel(hours=2)
    assert len(slack.messages("ben")) == 1


def refusal(error):
    return 200, {"Content-Type": "application/json"}, b'{"ok":false,"error":"%b"}' % error.encode()


@pytest.mark.parametrize("error", ["rate_limited", "team_added_to_org"])
def test_a_passing_refusal_is_tried_again(slack, tenant, bot, travel, error):
    for name in ("ana", "ben", "cy"):
        slack.linked(name)
    slack.troubles += [refusal(error)] * 3
    bot.ask(reviewers={"users": ["ana", "ben", "cy"]})
    assert slack.messages("ana") == []
    travel(seconds=5)
    assert [len(slack.messages(name)) for name in ("ana", "ben", "cy")] == [1, 1, 1]
    assert not tenant.workspace.work.filter(status="failed").exists()


@pytest.mark.parametrize(
    "error", ["is_inactive", "edit_window_closed", "internal_error", "one_that_we_do_not_know"]
)
def test_one_members_failure_silences_no_other(slack, tenant, bot, error):
    ana, _ = slack.linked("ana"), slack.linked("ben")
    request = bot.ask(stages=[{"reviewers": {"users": [name]}} for name in ("ana", "ben")])
    assert len(slack.messages("ana")) == 1
    assert ana.decide(request, "approved").ok
    slack.troubles.append(refusal(error))
    assert (len(slack.messages("ben")), slack.troubles) == (1, [])
    assert tenant.workspace.work.filter(status="failed").exists() == error.startswith("one_")


def test_a_message_that_cannot_be_edited_is_posted_again_when_a_vote_is_wanted(slack, tenant, bot):
    ana, ben = slack.linked("ana", teams=["a"]), slack.linked("ben", teams=["a"])
    request = bot.ask(reviewers={"teams": ["a"]})
    assert len(slack.messages("ana")) == 1
    members.set_member(tenant.operator, ana.membership.user, "reviewer", [])
    assert buttons_of(slack.messages("ana")[0]) == []
    members.set_member(tenant.operator, ana.membership.user, "reviewer", ["a"])
    slack.troubles.append(refusal("edit_window_closed"))
    slack.press(slack.messages("ana")[1], "Approve")
    assert ben.get(request)["decided_by"] == ["ana"]


def test_a_leavers_click_decides_nothing(slack, tenant, bot, travel, settings):
    settings.SUPERVAIZE_SESSION_HOURS = 12
    ana = slack.linked("ana")
    own = tenant.workspace.memberships.filter(pk=ana.membership.pk)
    own.update(is_mapped=True, confirmed_at=timezone.now() - timedelta(hours=13))
    request = bot.ask()
    slack.press(slack.messages("ana")[0], "Approve")
    assert (bot.status(request), "Sign on at" in slack.told.pop()) == ("pending", True)


def test_after_30_days_a_leaver_is_told_only_to_sign_on(slack, tenant, bot):
    own = tenant.workspace.memberships.filter(pk=slack.linked("ana").membership.pk)
    own.update(is_mapped=True, confirmed_at=timezone.now() - timedelta(days=31))
    bot.ask(title="Refund Maria", action=refund("980"))
    (message,) = slack.messages("ana")
    assert ("Sign on to read it" in words_of(message), buttons_of(message)) == (True, [])
    assert not re.search("Maria|Refund|980", str([message["text"], message["blocks"]]))


@pytest.mark.parametrize(
    "removal",
    [("erase", "acme", "--matching", "Maria", "--reason", "Asked"), ("prune", "--older-than", 0)],
)
def test_its_messages_go_with_a_request(slack, tenant, bot, removal):
    slack.linked("ana")
    request = bot.ask(title="Refund Maria", action=refund("980"))
    slack.press(slack.messages("ana")[0], "Reject")
    assert ("Maria" in str(slack.messages("ana")), bot.get(request)["votes"][0]["via"]) == (
        True,
        "slack",
    )
    command(*removal)
    (message,) = slack.messages("ana")
    assert ("Maria" in str(message), "has been deleted" in words_of(message)) == (False, True)


def test_a_message_names_each_argument_and_gives_way_to_a_comment(slack, bot, manager):
    slack.linked("ana")
    schema = {"properties": {"amount": {"title": "Order number"}}}
    request = bot.ask(action=refund("980000"), arguments_schema=schema)
    (message,) = slack.messages("ana")
    assert "Order number (amount): 980000" in words_of(message)
    assert manager.post(f"{request}/comments", {"text": "DO NOT PAY"}).ok
    slack.press(message, "Approve")
    assert (bot.status(request), buttons_of(slack.messages("ana")[0])) == ("pending", [])
