"""Metrics, the rate limit and key rotation."""

import pytest
from django.core.management import CommandError
from django.test import Client
from prometheus_client.parser import text_string_to_metric_families

from approvals.notifications import channels
from tests.support.clients import refund, scheduled
from tests.support.tenant import Tenant, command


def scrape(api):
    return Client().get("/metrics", headers={"Authorization": f"Bearer {api.key}"})


def test_metrics_need_a_member_and_count_only_their_workspace(tenant, puller, travel):
    viewer = tenant.member("viewer", "viewer")
    assert (Client().get("/metrics").status_code, scrape(puller).status_code) == (401, 403)
    Tenant("other").bot.ask()
    puller.ask()
    spent = puller.ask(action=refund())
    assert tenant.reviewer.decide(spent, "approved").ok
    assert puller.redeem(spent, refund()).ok
    assert puller.post(f"{puller.new_case()}/steps", [scheduled(seconds=0)] * 2).ok
    travel(seconds=1000)
    assert tenant.finish(tenant.claim(), error="Boom").ok
    values = {
        ".".join([sample.name.removeprefix("supervaize_"), *sample.labels.values()]): sample.value
        for family in text_string_to_metric_families(scrape(viewer).content.decode())
        for sample in family.samples
    }
    counts = ("pending_requests", "due_work", "unknown_outcomes", "failed_work.call")
    assert [values[name] for name in counts] == [1, 1, 1, 1]
    for age in ("oldest_pending_seconds", "oldest_due_seconds", "schedule_lateness_seconds"):
        assert values[age] >= 1000


def test_the_rate_limit_is_for_each_key_and_second(bot, reviewer, settings, time_machine):
    settings.SUPERVAIZE_RATE_LIMIT = 2
    time_machine.move_to("2030-01-01T00:00:00Z", tick=False)
    *allowed, refused = (bot.get("/v1/jobs") for _ in range(3))
    assert [reply.status for reply in (*allowed, reviewer.get("/v1/jobs"))] == [200] * 3
    assert (refused.refusal, refused.headers["Retry-After"]) == ((429, "rate_limited"), "1")
    time_machine.shift(1)
    assert bot.get("/v1/jobs").ok


def test_secrets_stay_readable_through_a_change_of_key(tenant, bot, settings):
    def secrets():
        return bot.get("/v1/agents/bot/webhook-secret").ok, command("audit", "key")

    channels.add_channel(tenant.operator, "Mail", "team@example.com")
    before, old = secrets(), settings.SECRET_KEY
    settings.SECRET_KEY = "another secret key"
    with pytest.raises(CommandError, match="SUPERVAIZE_OLD_SECRET_KEYS"):
        command("reencrypt")
    settings.SECRET_KEY_FALLBACKS = [old]
    assert secrets() == before
    assert command("reencrypt") == "Encrypted 3 secret(s) under the current key.\n"
    settings.SECRET_KEY_FALLBACKS = []
    assert secrets() == before
