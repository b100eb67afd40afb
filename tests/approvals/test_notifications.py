import re

import pytest
from django.test import Client

from approvals.notifications import channels
from supervaize.protocol.errors import Invalid
from tests.support.tenant import browser_of


def delivered(office, mailbox):
    office.work_off("remind", "escalate", "notify")
    told = sorted(
        (letter["To"].partition("@")[0], letter["Subject"].partition(":")[0]) for letter in mailbox
    )
    mailbox.clear()
    return told


def test_mail_is_short_plain_and_decides_nothing(office, bot, reviewer, mailbox):
    office.member("viewer", "viewer")
    request = bot.ask(
        title="Pay\r\nBcc: spy@example.com =?utf-8?q?x?=", description="word " * 40_000
    )
    office.work_off("notify")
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


def test_reminder_and_escalation_happen_once_each(office, bot, mailbox, travel):
    office.member("ana", teams=["finance"])
    lead = office.member("lead", teams=["leads"])
    escalate = {"after_hours": 24, "teams": ["leads"]}
    request = bot.ask(reviewers={"teams": ["finance"]}, remind_after_hours=3, escalate=escalate)
    assert delivered(office, mailbox) == [("ana", "Approval needed")]
    travel(hours=3)
    assert delivered(office, mailbox) == [("ana", "Reminder")]
    assert lead.decide(request, "approved").status == 403
    travel(hours=21)
    assert delivered(office, mailbox) == [("lead", "Escalated")]
    travel(hours=24)
    assert delivered(office, mailbox) == []
    assert lead.decide(request, "approved").ok


def test_nothing_is_sent_after_a_decision(office, bot, mailbox, travel):
    lead = office.member("lead", teams=["leads"])
    request = bot.ask(remind_after_hours=3, escalate={"after_hours": 24, "teams": ["leads"]})
    assert lead.decide(request, "approved").ok
    travel(hours=30)
    assert delivered(office, mailbox) == []


def test_four_days_down_give_one_reminder(office, bot, mailbox, travel):
    office.policy("Nag", effect="review", remind_after_hours=1)
    bot.ask(expires_in_hours=200, remind_after_hours=2)
    delivered(office, mailbox)
    travel(days=4)
    assert delivered(office, mailbox) == [("manager", "Reminder")]


def test_chat_gets_inert_text_and_a_failure_is_retried(office, bot, receiver, travel):
    channels.add_channel(office.operator, "Ops", f"mmost://127.0.0.1:{receiver.port}/s3cret")
    bot.ask(title="@channel <!here> [pay](https://evil.example)")
    receiver.reply = (500, {}, b"")
    office.work_off("notify")
    work = office.workspace.work.get(kind="notify")
    assert (work.status, work.error) == ("pending", "The receiver answered HTTP 500.")
    receiver.reply = (200, {}, b"ok")
    travel(seconds=2)
    office.work_off("notify")
    text = receiver.received[-1].json()["text"]
    assert not re.search(r"@channel|<!|\]\(|://evil", text)
    assert "/admin/approvals/" in text
    assert office.workspace.work.get(kind="notify").status == "completed"
    stored = [
        office.workspace.channels.values(),
        office.workspace.work.values(),
        office.workspace.audit_events.values(),
    ]
    assert "s3cret" not in repr([list(rows) for rows in stored])


def test_a_teams_channel_hears_only_its_requests(office, bot, receiver):
    office.member("ana", teams=["finance"])
    url = f"json://127.0.0.1:{receiver.port}/"
    channels.add_channel(office.operator, "Finance", url, office.workspace.teams.get())
    bot.ask()
    bot.ask(reviewers={"teams": ["finance"]})
    office.work_off("notify")
    assert len(receiver.received) == 1


def test_chat_obeys_the_outbound_rules(office, receiver, settings):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = []
    channel = channels.add_channel(office.operator, "Ops", f"json://127.0.0.1:{receiver.port}/")
    work = channels.send_test(office.operator, channel)
    office.work_off("notify")
    work.refresh_from_db()
    assert (work.status, "SUPERVAIZE_OUTBOUND_ALLOW" in work.error) == ("failed", True)
    assert receiver.received == []


@pytest.mark.parametrize(
    "address", ["syslog://", "mailto://a:b@127.0.0.1", "nonsense://x", "no-at-sign"]
)
def test_an_address_that_would_pass_the_guard_is_refused(office, address):
    with pytest.raises(Invalid):
        channels.add_channel(office.operator, "Ops", address)
