"""Each text column is registered as written by agents or people, or is one of our own facts."""

import re

import pytest
from django.apps import apps

from supervaize.db.fields import ExactDecimalField
from supervaize.workspaces.written import WrittenField

OURS = ("cases", "approvals", "scheduling", "supervaize")
FACTS = re.compile(
    # Ciphertext and digests.
    r".*\.(encrypted_.*|.*hash|digest|fingerprint|sha256|rules_version|public_key|.*prefix|token)"
    # Members, teams and agents, and what they did.
    r"|(Team|Membership|Removal|Preferences|Identity|SlackLink|SlackMessage|Addressee)\..*|(Workspace|Agent)\.slug"
    r"|.*\.(actor|username|on_behalf_of|(approved|created|decided|frozen|reassigned|saved|settled|started)_by"
    r"|members|teams|escalate_to|agent_slugs)"
    r"|.*\.(barred|excluded|covering|stages|require_comment)"
    # States, limits and our own ids.
    r"|.*\.(event|.*status|job_instructions|public_id|file_id|failures|topics|method|destination)"
    r"|.*\.grant_id|Grant\.end_reason"
    # What outlasts erasing, and the keys of what an erasure has yet to remove.
    r"|AuditEvent\.(salt|written_sha256|kept_.*)|Summary\.(facts|removal)|Subtotal\..*|UnfinishedErasure\..*"
    r"|BudgetAccount\..*|Receipt\..*"
)


@pytest.mark.once
def test_no_text_column_is_forgotten():
    columns = [
        f"{model.__name__}.{field.name}"
        for model in apps.get_models()
        if model.__module__.startswith(OURS)
        for field in model._meta.concrete_fields
        if field.get_internal_type() in ("CharField", "TextField")
        and not (field.choices or isinstance(field, WrittenField | ExactDecimalField))
    ]
    assert len(columns) > 50
    assert [column for column in columns if not FACTS.fullmatch(column)] == []
