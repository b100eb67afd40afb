import re
import socket

import pytest
import requests
from apprise.plugins import custom_json
from django.test import Client

from approvals.notifications import channels, chat
from scheduling import outbound
from scheduling.backoff import Undelivered
from supervaize.protocol.errors import Invalid
from tests.support.tenant import browser_of, delivered


def test_mail_is_short_plain_and_decides_nothing(tenant, bot, reviewer, mailbox):
    tenant.member("viewer", "viewer")
    request = bot.ask(
        title="Pay\r\nBcc: spy@example.com =?utf-8?q?x?=", description="word " * 40_000
    )
    tenant.run_due_work("notify")
    (letter,) = mailbox
    assert (letter.recipients, letter["Bcc"]) == (["reviewer@example.com"], None)
    assert letter["Subject"] == "Approval needed: Pay Bcc: spy@example.com = ?utf-8?q?x?="
    assert len(letter.get_content()) < 500
    links = re.findall(r"http\S+", letter.get_content())
    assert links == [bot.get(request)["review_url"]]
    for scanner, status in ((Client(), 302), (browser_of(reviewer), 200)):
        for visit in (scanner.get, scanner.head):
            assert visit(f"{links[0]}?decision=approved&revision=1").status_code == status
    assert bot.status(request) == "pending"


def test_reminder_and_escalation_happen_once_each(tenant, bot, mailbox, travel):
    tenant.member("ana", teams=["finance"])
    lead = tenant.member("lead", teams=["leads"])
    escalate = {"after_hours": 24, "teams": ["leads"]}
    request = bot.ask(reviewers={"teams": ["finance"]}, remind_after_hours=3, escalate=escalate)
    assert delivered(tenant, mailbox) == [("ana", "Approval needed")]
    travel(hours=3)
    assert delivered(tenant, mailbox) == [("ana", "Reminder")]
    assert lead.decide(request, "approved").status == 403
    travel(hours=21)
    assert delivered(tenant, mailbox) == [("lead", "Escalated")]
    travel(hours=24)
    assert delivered(tenant, mailbox) == []
    assert lead.decide(request, "approved").ok


def test_nothing_is_sent_after_a_decision(tenant, bot, mailbox, travel):
    lead = tenant.member("lead", teams=["leads"])
    request = bot.ask(remind_after_hours=3, escalate={"after_hours": 24, "teams": ["leads"]})
    assert lead.decide(request, "approved").ok
    travel(hours=30)
    assert delivered(tenant, mailbox) == []


def test_four_days_down_give_one_reminder(tenant, bot, mailbox, travel):
    tenant.policy("Nag", effect="review", remind_after_hours=1)
    bot.ask(expires_in_hours=200, remind_after_hours=2)
    delivered(tenant, mailbox)
    travel(days=4)
    assert delivered(tenant, mailbox) == [("manager", "Reminder")]


def test_chat_gets_inert_text_and_a_failure_is_retried(tenant, bot, receiver, travel):
    channels.add_channel(tenant.operator, "Ops", f"mmost://127.0.0.1:{receiver.port}/s3cret")
    bot.ask(title="@channel <!here> [pay](https://evil.example)")
    receiver.reply = (500, {}, b"")
    tenant.run_due_work("notify")
    work = tenant.workspace.work.get(kind="notify")
    assert (work.status, work.error) == ("pending", "The receiver answered HTTP 500.")
    receiver.reply = (200, {}, b"ok")
    travel(seconds=2)
    tenant.run_due_work("notify")
    text = receiver.received[-1].json()["text"]
    assert not re.search(r"@channel|<!|\]\(|://evil", text)
    assert "/admin/approvals/" in text
    assert tenant.workspace.work.get(kind="notify").status == "completed"
    stored = [
        tenant.workspace.channels.values(),
        tenant.workspace.work.values(),
        tenant.workspace.audit_events.values(),
    ]
    assert "s3cret" not in repr([list(rows) for rows in stored])


def test_a_teams_channel_hears_only_its_requests(tenant, bot, receiver):
    tenant.member("ana", teams=["finance"])
    url = f"json://127.0.0.1:{receiver.port}/"
    channels.add_channel(tenant.operator, "Finance", url, tenant.workspace.teams.get())
    bot.ask()
    bot.ask(reviewers={"teams": ["finance"]})
    tenant.run_due_work("notify")
    assert len(receiver.received) == 1


def test_chat_obeys_the_outbound_rules(tenant, receiver, settings):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = []
    channel = channels.add_channel(tenant.operator, "Ops", f"json://127.0.0.1:{receiver.port}/")
    work = channels.send_test(tenant.operator, channel)
    tenant.run_due_work("notify")
    work.refresh_from_db()
    assert (work.status, "SUPERVAIZE_OUTBOUND_ALLOW" in work.error) == ("failed", True)
    assert receiver.received == []


@pytest.mark.parametrize(
    "address", ["syslog://", "mailto://a:b@127.0.0.1", "nonsense://x", "no-at-sign"]
)
def test_an_address_that_would_pass_the_guard_is_refused(tenant, address):
    with pytest.raises(Invalid):
        channels.add_channel(tenant.operator, "Ops", address)


CHAT_URLS = [
    f"discord://{'1' * 24}/{'t' * 64}",
    "gchat://space/key/token",
    "json://hooks.example/",
    "mmost://chat.example/token",
    "ntfy://topic",
    "rocket://user:password@chat.example/#room",
    "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "tgram://123456789:abcdefg_hijklmnop/100",
    f"wxteams://{'a' * 80}",
    "workflows://flows.example:443/workflow/signature",
    f"zulip://bot@organisation/{'a' * 32}",
]


@pytest.mark.parametrize("url", CHAT_URLS, ids=lambda url: url.partition(":")[0])
def test_every_chat_service_is_reached_through_the_guard_alone(url, monkeypatch):
    def no_connection(*_):
        pytest.fail("The plugin went round the guard.")

    monkeypatch.setattr(socket, "getaddrinfo", no_connection)
    monkeypatch.setattr(outbound, "resolve", lambda host, port: ["127.0.0.1"])
    with pytest.raises(Undelivered, match="SUPERVAIZE_OUTBOUND_ALLOW"):
        chat.send(url, "Title", "Body")


def test_a_chat_message_leaves_the_libraries_as_they_are(receiver):
    def during(handler):
        seen.append((requests.Session.get_adapter.__module__, custom_json.requests))
        return 200, {}, b""

    seen, receiver.reply = [], during
    chat.send(f"json://127.0.0.1:{receiver.port}/", "Title", "Body")
    assert seen == [("requests.sessions", requests)]


def test_a_channel_that_cannot_be_decrypted_stops_no_request(
    tenant, bot, reviewer, mailbox, settings
):
    channels.add_channel(tenant.operator, "Mail", "team@example.com")
    settings.SECRET_KEY = "another key"
    assert bot.try_to_ask().status == 201
