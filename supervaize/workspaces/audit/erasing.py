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
    whole = actor.workspace.audit_events.erasable().filter(pk__in=keys).order_by("pk")
    unsalted = whole.filter(written_sha256=None).select_for_update(no_key=True)
    if links := [_without_text(link, recall) for link in unsalted]:
        lines = (trail.as_line(actor.workspace, link) for link in links)
        vouched = {str(line["sequence"]): hashing.digest(line) for line in lines}
        said = {hashing.VOUCHED: vouched}
        voucher = trail.record(actor, hashing.VOUCHING, actor.workspace.slug, **said)
        # After that event is stored, which the trigger looks for.
        transactions.before_commit(_store, (voucher, links), last=True)
    is_end_user = When(actor__startswith=f"{facts.END_USER}:", then=Value(facts.END_USER))
    whole.filter(salt__isnull=False).update(
        salt=None,
        actor=Case(is_end_user, default=F("actor"), output_field=TextField()),
        subject=F("kept_subject"),
        details=F("kept_details"),
    )


def _without_text(link: AuditEvent, recall: Recall) -> AuditEvent:
    link.subject, added = recall(link)
    link.details = facts.kept_details(link.event, link.details) | added
    link.actor, link.vouched_by = facts.kept_name(link.actor), 0
    return link


def _store(batches: list[tuple[AuditEvent, list[AuditEvent]]]) -> None:
    for voucher, links in batches:
        for link in links:
            link.vouched_by = voucher.sequence
        AuditEvent.objects.bulk_update(links, ["actor", "subject", "details", "vouched_by"])
