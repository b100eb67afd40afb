import email
import email.policy
from datetime import timedelta

import pytest
from aiosmtpd.controller import Controller
from django.utils import timezone

from supervaize.workspaces import masking
from tests.databases import is_postgresql
from tests.support.bank import Bank
from tests.support.pages import Page, url
from tests.support.postgres import free_port
from tests.support.receiver import Receiver
from tests.support.tenant import ALL_METHODS, Tenant, browser_of

pytest_plugins = ["tests.support.live", "tests.support.browsing", "tests.support.tls"]
# Tests that use one of these go to one xdist worker, so that it is started once.
_SHARED = ("chromium", "site")
# These start a browser, an installation, or a program from the docs or a release.
_SLOW = {"chromium", "own_site", "run"}
_SLOW_PATHS = (
    "tests/api/test_bad_input.py",
    "tests/api/test_ids.py",
    "tests/api/test_sizes.py",
    "tests/approvals/actions/test_money.py",
    "tests/approvals/actions/test_schemas.py",
    "tests/approvals/declarations/",
    "tests/approvals/policies/test_as_code.py",
    "tests/approvals/policies/test_checking.py",
    "tests/approvals/policies/test_texts.py",
    "tests/approvals/test_chat_formats.py",
    "tests/approvals/test_files.py",
    "tests/approvals/test_form_schema.py",
    "tests/approvals/test_forms.py",
    "tests/approvals/test_mail_servers.py",
    "tests/approvals/test_notifications.py",
    "tests/commands/",
    "tests/compat/",
    "tests/operations/approvals/test_absences.py",
    "tests/operations/approvals/test_lapsing.py::test_it_holds_at_once",
    "tests/operations/approvals/test_stages.py::test_the_sandbox",
    "tests/operations/erasing/test_erasing.py::test_the_next_erasure",
    "tests/operations/erasing/test_installed.py",
    "tests/operations/jobs/test_recurrences.py",
    "tests/scheduling/test_cron.py",
    "tests/scheduling/test_methods.py",
    "tests/scheduling/test_webhooks.py",
    "tests/sdk/test_frozen.py",
    "tests/sdk/test_server_runs.py",
    "tests/sdk/test_guarded_schema.py",
    "tests/sdk/test_guarded_types.py",
    "tests/server/test_crashes.py::test_a_pull_agent",
    "tests/server/test_settings.py",
    "tests/slack/",
    "tests/test_patterns.py",
    "tests/upgrade/test_upgrade.py",
    "tests/upgrade/test_members.py",
    "tests/workbench/logins/",
    "tests/workbench/test_addresses.py",
    "tests/workbench/test_bounded_work.py",
    "tests/workbench/test_comments.py",
    "tests/workbench/test_declaration_pages.py",
    "tests/workbench/test_editing.py",
    "tests/workbench/test_every_page.py",
    "tests/workbench/test_exact_edits.py::test_one_line",
    "tests/workbench/test_exact_edits.py::test_editing_json",
    "tests/workbench/test_finding.py",
    "tests/workbench/test_inbox.py",
    "tests/workbench/test_incidents.py",
    "tests/workbench/test_jobs_pages.py",
    "tests/workbench/test_management_pages.py",
    "tests/workbench/test_managing.py",
    "tests/workbench/test_policy_form.py",
    "tests/workbench/test_policy_pages.py",
    "tests/workbench/test_reading.py",
    "tests/workbench/test_reviews.py",
    "tests/workbench/test_text.py",
)
# The quick suite runs these on both databases, since locks and constraints decide them.
_BOTH_DATABASES = (
    "tests/db/",
    "tests/operations/approvals/test_asking.py",
    "tests/operations/approvals/test_grants.py::test_the_count_is_exact",
    "tests/operations/approvals/test_redeeming",
    "tests/operations/approvals/test_statements.py",
    "tests/operations/approvals/test_voting.py",
    "tests/operations/test_changing_rules.py",
    "tests/operations/work/test_actions.py::test_it_is_sent_once",
    "tests/operations/test_freezing.py::test_no_redemption",
    "tests/operations/test_races.py",
    "tests/sdk/test_attempts.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    if not is_postgresql():
        items[:] = [item for item in items if not item.get_closest_marker("postgresql")]
    for item in items:
        has_own_target = item.get_closest_marker("compat")
        has_slow_path = item.nodeid.startswith(_SLOW_PATHS) and not has_own_target
        if has_slow_path or not _SLOW.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        needs_both = item.nodeid.startswith(_BOTH_DATABASES) or item.get_closest_marker(
            "postgresql"
        )
        has_own_target = has_own_target or item.nodeid.startswith(
            ("tests/faults", "tests/packaging")
        )
        if not (needs_both or has_own_target):
            item.add_marker(pytest.mark.sqlite_first)
        if shared := next((name for name in _SHARED if name in item.fixturenames), None):
            item.add_marker(pytest.mark.xdist_group(shared))


@pytest.fixture(scope="session")
def django_db_setup():
    """Nothing to do: `tests.databases` has given this process a migrated database."""


@pytest.fixture
def no_secrets():
    """For a test that draws part of a page by itself."""
    with masking.applied(masking.NOTHING):
        yield


@pytest.fixture
def tenant(db):
    return Tenant("acme")


@pytest.fixture
def bot(tenant):
    return tenant.bot


@pytest.fixture
def puller(bot):
    """The bot, registered as a pull agent with every kind of method."""
    assert bot.put("/v1/agents/bot", ALL_METHODS).ok
    return bot


@pytest.fixture
def reviewer(tenant):
    return tenant.reviewer


@pytest.fixture
def manager(tenant):
    return tenant.manager


@pytest.fixture
def review(tenant, reviewer):
    """Opens a request's page, as the reviewer unless another member is given."""

    def open_request(request, member=reviewer):
        return Page(browser_of(member), tenant.request_row(request).get_absolute_url())

    return open_request


@pytest.fixture
def open_page(manager):
    """Opens a page by its route's name, as the manager unless another member is given."""
    return lambda *route, query="", member=manager: Page(browser_of(member), url(*route) + query)


@pytest.fixture
def travel(time_machine, monkeypatch):
    """Moves this process's clock forward, and the database's with it. It keeps ticking."""
    monkeypatch.setattr("supervaize.db.clock._read", timezone.now)
    monkeypatch.setattr("supervaize.db.clock._reading", None)
    return lambda **amount: time_machine.move_to(timezone.now() + timedelta(**amount), tick=True)


@pytest.fixture
def receiver(settings):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = ["127.0.0.1"]
    server = Receiver()
    yield server
    server.close()


@pytest.fixture
def bank(settings):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = ["127.0.0.1"]
    server = Bank()
    yield server
    server.close()


@pytest.fixture
def mailbox(settings):
    letters = []

    class Handler:
        async def handle_DATA(self, server, session, envelope):
            letter = email.message_from_bytes(envelope.content, policy=email.policy.default)
            letter.recipients = envelope.rcpt_tos
            letters.append(letter)
            return "250 OK"

    server = Controller(Handler(), hostname="127.0.0.1", port=free_port())
    server.start()
    settings.SUPERVAIZE_SMTP = {"host": "127.0.0.1", "port": server.port}
    yield letters
    server.stop()
