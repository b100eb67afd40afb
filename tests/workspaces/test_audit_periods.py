import json
from datetime import UTC, datetime

import pytest
from django.core.management import CommandError

from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import export_format
from tests.support.live import all_at_once
from tests.support.tenant import Tenant, browser_of, command

QUARTER = ("--since", "2031-01-01", "--until", "2031-03-31")


@pytest.fixture
def history(tenant, bot, reviewer, travel, time_machine):
    days = {
        "before": (2030, 12, 31, 23),
        "first": (2031, 1, 1, 0),
        "last": (2031, 3, 31, 23),
        "after": (2031, 4, 1, 0),
    }
    for name, day in days.items():
        time_machine.move_to(datetime(*day, tzinfo=UTC))
        assert reviewer.decide(bot.ask(approval_request_id=name), "approved").ok


def subjects(lines):
    return list(dict.fromkeys(json.loads(line)["subject"] for line in lines[:-1]))


def test_a_quarter_verifies_and_says_where_it_starts(history, reviewer, tmp_path):
    lines = command("audit", "export", "acme", *QUARTER).splitlines()
    assert subjects(lines) == ["first", "last"]
    (tmp_path / "q1").write_text("\n".join(lines))
    start = json.loads(lines[0])["sequence"]
    assert f"starts at event {start}." in command("audit", "verify", tmp_path / "q1")
    for cut, fault in (
        (lines[1:], f"event {start} was removed"),
        (lines[:-2] + lines[-1:], "cut off"),
    ):
        with pytest.raises(Invalid, match=fault):
            export_format.verify(cut)
    assert len(command("audit", "export", "acme", "--csv", *QUARTER).splitlines()) == 3
    empty = command("audit", "export", "acme", "--until", "2001-01-01").splitlines()
    assert export_format.verify(empty).events == 0
    quiet = command(
        "audit", "export", "acme", "--since", "2031-03-31T23:30Z", "--until", "2031-03-31"
    )
    assert export_format.verify([quiet]).first_sequence == start + len(lines) - 1
    assert json.loads(quiet)["last_hash"] == json.loads(lines[-1])["last_hash"]


def test_the_api_and_the_page_export_the_same(history, reviewer):
    query, browser = "?since=2031-01-01&until=2031-03-31", browser_of(reviewer)
    key = {"Authorization": f"Bearer {reviewer.key}"}

    def fetched(address, **options):
        lines = (
            b"".join(browser.get(address + query, **options).streaming_content)
            .decode()
            .splitlines()
        )
        assert export_format.verify(lines)
        return subjects(lines)

    assert fetched("/v1/audit/export", headers=key) == ["first", "last"]
    browser.cookies["zone"] = "Europe/Helsinki"
    assert fetched("/admin/workspaces/auditevent/export/") == ["before", "first"]


@pytest.mark.parametrize("since", ["01/02/2031", "2031-02-30", "2031-01-01T10:00", "2032-01-01"])
def test_a_doubtful_period_is_refused(tenant, since):
    with pytest.raises(CommandError, match=r"since|until"):
        command("audit", "export", "acme", "--since", since, "--until", "2031-03-31")


def test_the_feed_is_the_export_for_members_only(tenant, bot):
    viewer, outsider = tenant.member("viewer", "viewer"), Tenant().manager
    exported = [json.loads(line) for line in command("audit", "export", "acme").splitlines()[:-1]]
    page = viewer.get("/v1/audit?after=1&limit=2")
    assert page["results"] + viewer.get(page["next"])["results"] == exported[1:5]
    assert {event["workspace"] for event in outsider.get("/v1/audit")["results"]} != {"acme"}
    assert [bot.get(path).status for path in ("/v1/audit", "/v1/audit/export")] == [403, 403]


def test_a_follower_skips_nothing_while_others_write(live):
    bot, manager, seen = live.bot, live.manager, []

    def follow():
        while sum(event["event"] == "request.asked" for event in seen) < 24:
            seen.extend(
                manager.get(f"/v1/audit?after={seen[-1]['sequence'] if seen else 0}")["results"]
            )

    all_at_once(follow, *[lambda: [bot.ask() for _ in range(6)]] * 4)
    assert [event["sequence"] for event in seen] == list(range(1, len(seen) + 1))
