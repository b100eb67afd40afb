from datetime import timedelta

import pytest
from django.utils import timezone

from tests.support.office import ALL_METHODS, Office
from tests.support.receiver import Receiver

pytest_plugins = ["tests.support.live", "tests.support.browsing"]


@pytest.fixture
def office(db):
    return Office("acme")


@pytest.fixture
def bot(office):
    return office.bot


@pytest.fixture
def puller(bot):
    """The bot, registered as a pull agent with every kind of method."""
    assert bot.put("/v1/agents/bot", ALL_METHODS).ok
    return bot


@pytest.fixture
def reviewer(office):
    return office.reviewer


@pytest.fixture
def manager(office):
    return office.manager


@pytest.fixture
def travel(time_machine):
    """Moves this process's clock forward. It keeps ticking."""
    return lambda **amount: time_machine.move_to(timezone.now() + timedelta(**amount), tick=True)


@pytest.fixture
def receiver(settings):
    settings.SUPERVAIZE_OUTBOUND_ALLOW = ["127.0.0.1"]
    server = Receiver()
    yield server
    server.close()
