"""Taking what was written out of audit events. The database's triggers allow only this change."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.db.models import Case, F, QuerySet, TextField, Value, When

from supervaize.db import transactions
from supervaize.protocol.values import format_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import facts, hashing, listed_values, trail
from supervaize.workspaces.audit.listed_values import Path
from supervaize.workspaces.models import AuditEvent

# For an event from before 0.3.0: a subject that outlasts its own, and details to add.
Recall = Callable[[AuditEvent], tuple[str, dict[str, Any]]]


@transactions.atomic()
def erase(actor: Actor, keys: Sequence[int], recall: Recall) -> None:
    """Erase these events. One that is erased already stays as it is."""
    events = actor.workspace.audit_events.filter(pk__in=keys).order_by("pk")
    unsalted = events.filter(written_sha256=None).select_for_update(no_key=True)
    links = [_without_text(link, recall) for link in unsalted if _has_old_text(link)]
    _vouch_for(actor, links, hashing.VOUCHED)
    _leave_what_is_kept(events)


@transactions.atomic()
def trim(actor: Actor, paths: Mapping[int, list[Path]]) -> None:
    """Take only some of a policy's values out of the events with these sequences."""
    events = actor.workspace.audit_events.filter(sequence__in=paths)
    links = list(events.order_by("pk").select_for_update(no_key=True))
    _repeat_trimmed(actor, [link for link in links if link.written_sha256], paths)
    _trim_in_place(actor, [link for link in links if not link.written_sha256], paths)


def _repeat_trimmed(actor: Actor, links: list[AuditEvent], paths: Mapping[int, list[Path]]) -> None:
    """A salted event can only be erased whole, so a new one repeats the rest of it."""
    events = actor.workspace.audit_events
    repeats = events.filter(event=facts.REPEATING, salt__isnull=False)
    is_repeated = any(link.is_erased for link in links)
    standing_in = {one.details["repeats"]: one for one in repeats} if is_repeated else {}
    for link in links:
        whole = standing_in.get(link.sequence, link)
        details = listed_values.erased(whole.details, paths[link.sequence])
        if details != whole.details:
            _leave_what_is_kept(events.filter(pk=whole.pk))
            details |= {"repeats": link.sequence, "changed_at": format_time(link.at)}
            trail.record(actor, facts.REPEATING, link.subject, **details)


def _trim_in_place(actor: Actor, links: list[AuditEvent], paths: Mapping[int, list[Path]]) -> None:
    """An event from before 0.3.0 is changed where it stands, and vouched for."""
    changed = []
    for link in filter(_has_old_text, links):
        details = listed_values.erased(link.details, paths[link.sequence])
        if details != link.details:
            link.details = details
            changed.append(link)
    _vouch_for(actor, changed, hashing.TRIMMED)


def _has_old_text(link: AuditEvent) -> bool:
    return facts.has_old_text(link.event, link.details, is_erased=link.is_erased)


def _leave_what_is_kept(events: QuerySet[AuditEvent]) -> None:
    is_end_user = When(actor__startswith=f"{facts.END_USER}:", then=Value(facts.END_USER))
    events.filter(salt__isnull=False, kept_subject__isnull=False).update(
        salt=None,
        actor=Case(is_end_user, default=F("actor"), output_field=TextField()),
        subject=F("kept_subject"),
        details=F("kept_details"),
    )


def _vouch_for(actor: Actor, links: list[AuditEvent], key: str) -> None:
    """Store changed events from before 0.3.0, with a new event that vouches for them."""
    if not links:
        return
    for link in links:
        link.actor, link.vouched_by = facts.kept_name(link.actor), 0
    lines = (trail.as_line(actor.workspace, link) for link in links)
    said = {key: {str(line["sequence"]): hashing.digest(line) for line in lines}}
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
