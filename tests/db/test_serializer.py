"""Records come from what the protocol declares, and a key that is forgotten is noticed."""

import pkgutil
from collections import Counter
from datetime import UTC, datetime
from importlib import import_module

import pytest
from django.core.exceptions import ImproperlyConfigured
from pydantic import BaseModel

from cases.models import Agent
from supervaize import protocol
from supervaize.db.serializer import Serializer
from supervaize.protocol.approvals import Ask, RequestRecord
from supervaize.protocol.base import Document
from supervaize.protocol.values import Cost, Time


class Named(Document):
    slug: str
    colour: str


def test_a_declared_key_needs_a_value():
    with pytest.raises(ImproperlyConfigured, match=r"Named\.colour has no value"):
        Serializer(Named, Agent)
    record = Serializer(Named, Agent, {"colour": "name"})(Agent(slug="bot", name="red"))
    assert record == {"slug": "bot", "colour": "red"}


def test_a_source_needs_a_declared_key():
    with pytest.raises(ImproperlyConfigured, match="Named declares no key 'size'"):
        Serializer(Named, Agent, {"colour": "name", "size": "name"})


def test_every_key_of_a_request_comes_back_in_its_record():
    # One comes back as its job's name, and the other as `redeemed`.
    assert set(Ask.model_fields) - set(RequestRecord.model_fields) == {"job_name", "redeem"}


def test_a_time_or_a_decimal_is_formatted_unless_it_was_stored_as_text():
    class Dated(Document):
        created_at: Time
        due_by: Time | None
        budget: Cost | None

    sources = {"due_by": lambda _: "2027-01-02T00:00:00Z", "budget": lambda _: "1.50"}
    record = Serializer(Dated, Agent, sources)(Agent(created_at=datetime(2027, 1, 1, tzinfo=UTC)))
    assert list(record.values()) == ["2027-01-01T00:00:00Z", "2027-01-02T00:00:00Z", "1.50"]


def test_no_two_protocol_models_share_a_name():
    """The OpenAPI schema names each by its class alone, and would describe only one."""
    found = pkgutil.iter_modules(protocol.__path__, "supervaize.protocol.")
    members = (vars(import_module(module.name)).values() for module in found)
    models = {one for values in members for one in values if isinstance(one, type(BaseModel))}
    assert len(models) > 50
    assert [
        name for name, uses in Counter(one.__name__ for one in models).items() if uses > 1
    ] == []
