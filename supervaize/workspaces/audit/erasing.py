"""Taking what was written out of audit events. The database's triggers allow only this change."""

from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import Case, F, TextField, Value, When

from supervaize.db import transactions
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import facts, hashing, trail
from supervaize.workspaces.models import AuditEvent

# For an event from before 0.3.0: a subject that outlasts its own, and details to add.
Recall = Callable[[AuditEvent], tuple[str, dict[str, Any]]]


@transactions.atomic()
def erase(actor: Actor, keys: Sequence[int], recall: Recall) -> None:
    """Erase these events. One that is erased already stays as it is."""
    _vouch_for(actor, [_without_text(link, recall) for link in _lock_unsalted(actor, keys)])
    whole = actor.workspace.audit_events.filter(pk__in=keys, kept_subject__isnull=False)
    is_end_user = When(actor__startswith=f"{facts.END_USER}:", then=Value(facts.END_USER))
    whole.filter(salt__isnull=False).update(
        salt=None,
        actor=Case(is_end_user, default=F("actor"), output_field=TextField()),
        subject=F("kept_subject"),
        details=F("kept_details"),
    )


@transactions.atomic()
def erase_quotes(actor: Actor, keys: Sequence[int]) -> None:
    """Take only the quoted values of policies out of these events from before 0.3.0."""
    links = []
    for link in _lock_unsalted(actor, keys):
        if facts.quotes_in(notes := link.details[facts.NOTES]):
            link.details[facts.NOTES] = facts.without_quotes(notes)
            links.append(link)
    _vouch_for(actor, links)


def _lock_unsalted(actor: Actor, keys: Sequence[int]) -> list[AuditEvent]:
    """Those of these events that are from before 0.3.0, and still have their own text."""
    unsalted = actor.workspace.audit_events.filter(pk__in=keys, written_sha256=None)
    return [
        link
        for link in unsalted.order_by("pk").select_for_update(no_key=True)
        if not link.is_erased or facts.has_lost_only_quotes(link.details)
    ]


def _vouch_for(actor: Actor, links: list[AuditEvent]) -> None:
    """Store changed events from before 0.3.0, with a new event that vouches for them."""
    if not links:
        return
    for link in links:
        link.actor, link.vouched_by = facts.kept_name(link.actor), 0
    lines = (trail.as_line(actor.workspace, link) for link in links)
    said = {hashing.VOUCHED: {str(line["sequence"]): hashing.digest(line) for line in lines}}
    voucher = trail.record(actor, hashing.VOUCHING, actor.workspace.slug, **said)
    # After that event is stored, which the trigger looks for.
    transactions.before_commit(_store, (voucher, links), last=True)


def _without_text(link: AuditEvent, recall: Recall) -> AuditEvent:
    link.subject, added = recall(link)
    link.details = facts.kept_details(link.event, link.details) | added
    return link


def _store(batches: list[tuple[AuditEvent, list[AuditEvent]]]) -> None:
    for voucher, links in batches:
        for link in links:
            link.vouched_by = voucher.sequence
        AuditEvent.objects.bulk_update(links, ["actor", "subject", "details", "vouched_by"])
