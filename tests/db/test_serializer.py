"""Records come from what the protocol declares, and a key that is forgotten is noticed."""

import pytest
from django.core.exceptions import ImproperlyConfigured

from cases.models import Agent
from supervaize.db.serializer import Serializer
from supervaize.protocol.approvals import Ask, RequestRecord
from supervaize.protocol.base import Document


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
    assert set(Ask.model_fields) - set(RequestRecord.model_fields) == set()
