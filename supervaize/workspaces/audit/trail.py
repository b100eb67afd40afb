"""Writing and exporting a workspace's audit trail, which is a hash chain."""

import secrets
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db.models import Max, Min
from django.utils import timezone

from supervaize.db import encryption, prepared, transactions, writes
from supervaize.protocol import exact_json
from supervaize.protocol.values import format_optional_time, format_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import export_format, facts, hashing
from supervaize.workspaces.audit.facts import Subject
from supervaize.workspaces.audit.periods import ALWAYS, Period
from supervaize.workspaces.models import AuditEvent, AuditHead, SigningKey, Workspace

# An event can hold a few MiB.
_EXPORT_CHUNK = 50


class _Check(NamedTuple):
    workspace: Workspace
    run: Callable[[AuditHead], None]


def record(actor: Actor, event: str, subject: str | Subject, /, **details: Any) -> AuditEvent:
    """Append an event when the transaction of the change that it describes commits."""
    if isinstance(subject, str):
        subject = Subject(subject, facts.kept_subject(event, subject))
    link = prepared.new(
        AuditEvent,
        workspace=actor.workspace,
        actor=actor.label,
        event=event,
        subject=subject.written,
        # Hash the spelling that will be read back: the float 1e-07 returns as 1E-7.
        details=exact_json.loads(exact_json.dumps(actor.workspace.mask.record(details))),
        salt=secrets.token_hex(16),
    )
    link.written_sha256 = hashing.written_digest(vars(link))
    if facts.is_erasable(event):
        link.kept_subject, link.kept_details = subject.kept, facts.kept_details(event, link.details)
    _at_commit(link)
    return link


def check_at_commit(workspace: Workspace, check: Callable[[AuditHead], None]) -> None:
    """Run `check` just before this transaction commits, when no other audited change can."""
    _at_commit(_Check(workspace, check))


def checks_at_commit() -> Iterator[Callable[[AuditHead], None]]:
    """The checks that this transaction has planned."""
    return (one.run for one in transactions.deferred_for(_append) if isinstance(one, _Check))


def _at_commit(entry: AuditEvent | _Check) -> None:
    transactions.before_commit(_append, entry, last=True)


def _append(entries: list[AuditEvent | _Check]) -> None:
    """Chain a transaction's events. The audit head is locked only from here to the commit."""
    by_workspace = attrgetter("workspace.pk")
    for _, group in groupby(sorted(entries, key=by_workspace), by_workspace):
        own = list(group)
        head, now = own[0].workspace.lock_audit_head(), timezone.now()
        for check in (item for item in own if isinstance(item, _Check)):
            check.run(head)
        links = [item for item in own if isinstance(item, AuditEvent)]
        for link in links:
            link.sequence, link.previous_hash, link.at = head.sequence + 1, head.hash, now
            link.hash = hashing.event_hash(as_line(link.workspace, link))
            head.sequence, head.hash = link.sequence, link.hash
        if links:
            writes.save(head, "sequence", "hash")
            writes.add(*links)


def export(workspace: Workspace, period: Period = ALWAYS) -> Iterator[str]:
    """The chain, or the unbroken part that covers a period, as JSON Lines with a signed seal."""
    key, in_order = signing_key(), workspace.audit_events.order_by("sequence")
    first, last_hash, about = 1, export_format.FIRST_PREVIOUS_HASH, dict[str, Any]()
    if period != ALWAYS:
        # By sequence, since hosts' clocks may put neighbouring events out of order.
        ends = in_order.filter(period.holds("at")).aggregate(Min("sequence"), Max("sequence"))
        first, last = ends["sequence__min"], ends["sequence__max"]
        if first is None:
            # It holds none, and still joins the period before to the one after.
            before = in_order.filter(at__lt=period.since).last() if period.since else None
            last, last_hash = (before.sequence, before.hash) if before else (0, last_hash)
            first = last + 1
        in_order = in_order.filter(sequence__lte=last)
        times = {name: format_optional_time(end) for name, end in vars(period).items()}
        about = {"first_sequence": first, **times}
    sequence, unvouched, erased, trimmed = first - 1, dict[int, int](), [], []
    while chunk := list(in_order.filter(sequence__gt=sequence)[:_EXPORT_CHUNK]):
        for link in chunk:
            line = as_line(workspace, link)
            yield exact_json.dumps(line) + "\n"
            trimmed += [hashing.digest(line)] if link.is_trimmed else []
            unvouched |= {link.sequence: link.vouched_by} if link.vouched_by else {}
        erased += [link.sequence for link in chunk if link.is_erased]
        sequence, last_hash = chunk[-1].sequence, chunk[-1].hash
    now, events = format_time(timezone.now()), sequence - first + 1
    about |= {"erased_sha256": hashing.digest(erased)} if erased else {}
    about |= {hashing.TRIMMED: hashing.digest(trimmed)} if trimmed else {}
    if later := {one: by for one, by in unvouched.items() if by > sequence}:
        about |= {"vouched_later": _vouched_later(workspace, later)}
    seal = export_format.seal(
        key, workspace=workspace.slug, events=events, last_hash=last_hash, exported_at=now, **about
    )
    yield exact_json.dumps(seal) + "\n"


def _vouched_later(workspace: Workspace, vouchers: dict[int, int]) -> str:
    """One digest of what the events after an export say of the erased ones in it."""
    said: dict[int, dict[str, str]] = {}
    for voucher in set(vouchers.values()):
        details = workspace.audit_events.get(sequence=voucher).details
        said[voucher] = details.get(hashing.VOUCHED) or details[hashing.TRIMMED]
    return hashing.digest([said[by].get(str(one)) for one, by in sorted(vouchers.items())])


def signing_key() -> Ed25519PrivateKey:
    fresh = encryption.encrypt(Ed25519PrivateKey.generate().private_bytes_raw().hex())
    stored, _ = SigningKey.objects.get_or_create(pk=1, defaults={"encrypted_private_key": fresh})
    private_key = bytes.fromhex(encryption.decrypt(stored.encrypted_private_key))
    return Ed25519PrivateKey.from_private_bytes(private_key)


def as_line(workspace: Workspace, link: AuditEvent) -> dict[str, Any]:
    line: dict[str, Any] = {
        "sequence": link.sequence,
        "workspace": workspace.slug,
        "at": format_time(link.at),
        "actor": link.actor,
        "event": link.event,
        "subject": link.subject,
        "details": link.details,
        "previous_hash": link.previous_hash,
        "hash": link.hash,
    }
    if link.written_sha256:
        line["written_sha256"] = link.written_sha256
    if link.is_erased:
        line["erased"] = True
    elif link.written_sha256:
        kept = {"subject": link.kept_subject, "details": link.kept_details}
        line |= {"salt": link.salt, "kept": None if link.kept_subject is None else kept}
    return line
