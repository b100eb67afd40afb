"""Answering a repeated write with its first answer."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any

from django.db import connection
from django.http import HttpRequest

from supervaize.db import transactions, writes
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict
from supervaize.workspaces.access import Actor

Answer = tuple[Any, int]
# These belong to one call's own attempt. A stored `redeemed` would have a replay pay again.
_UNSTORED = ("redeem", "redeemed")


def once(
    request: HttpRequest,
    actor: Actor,
    body: Any,
    job_id: str,
    write: Callable[[], Answer],
    is_undone: Callable[[Any], bool],
) -> Answer:
    """Run a write, or give its stored answer if its key has been seen.

    An `Idempotency-Key` must come with the same content; a `Replay-Key` need not. A replay whose
    `Replay-Version` differs has something new to say, and is written if it can be. So is one whose
    stored answer `is_undone`.
    """
    replay_key = request.META.get("HTTP_REPLAY_KEY")
    key = replay_key or request.META.get("HTTP_IDEMPOTENCY_KEY")
    if not key:
        return write()
    route = [request.method, request.path.removesuffix("/")]
    digest = exact_json.fingerprint([actor.workspace.slug, actor.label, key, replay_key and route])
    content = request.META.get("HTTP_REPLAY_VERSION") if replay_key else _storable(body)
    fingerprint = exact_json.fingerprint([route, content])
    # Only a repeat that has the same content can supply what the answer echoed.
    sent = None if replay_key else body
    with transactions.atomic():
        receipt = Receipt.objects.select_for_update().filter(digest=digest).first()
        if receipt is None:
            receipt = Receipt(workspace=actor.workspace, digest=digest, fingerprint=fingerprint)
            _claim(receipt)
            return _store(receipt, job_id, sent, *write())
        if receipt.packed is None:
            raise Conflict("What was stored under this key has been erased.", code="erased")
        if receipt.fingerprint != fingerprint and not replay_key:
            raise Conflict("This Idempotency-Key was used for another request.", code="key_reused")
        stored, status = _stored_answer(receipt, sent), receipt.status
        if receipt.fingerprint != fingerprint or (replay_key and content and is_undone(stored)):
            receipt.fingerprint = fingerprint
            try:
                with transactions.atomic(savepoint=True):
                    return _store(receipt, job_id, sent, *write())
            except Conflict as error:
                # A case that the earlier run completed keeps that result.
                if error.code != "case_closed":
                    raise
    return stored, status


def _claim(receipt: Receipt) -> None:
    """Take a key. On PostgreSQL a duplicate waits here, on the unique index, and is run again."""
    writes.add(receipt)
    if connection.vendor == "postgresql":
        writes.send()


def _storable(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {key: item for key, item in value.items() if key not in _UNSTORED}


def _stored_answer(receipt: Receipt, sent: Any) -> Any:
    return _with_echoes(Receipt.unpacked(receipt.packed), sent)


def _store(receipt: Receipt, job_id: str, sent: Any, answer: Any, status: int) -> Answer:
    named = answer.get("job_id", "") if isinstance(answer, dict) else ""
    receipt.job_id, receipt.status = job_id or named, 200 if status == 201 else status
    receipt.pack(_without_echoes(_storable(answer), sent))
    writes.save(receipt, "fingerprint", "job_id", "packed", "status")
    return answer, status


def _without_echoes(answer: Any, sent: Any) -> Any:
    """A record, or a list of them, with the keys that echo the request only named."""
    if isinstance(answer, list):
        return [_without_echoes(*pair) for pair in _paired(answer, sent)]
    echoed = [
        key
        for key, value in (sent.items() if isinstance(sent, dict) else ())
        if key in answer and exact_json.dumps(answer[key]) == exact_json.dumps(value)
    ]
    return {"record": answer | dict.fromkeys(echoed), "echoed": echoed}


def _with_echoes(stored: Any, sent: Any) -> Any:
    if isinstance(stored, list):
        return [_with_echoes(*pair) for pair in _paired(stored, sent)]
    return stored["record"] | {key: sent.get(key) for key in stored["echoed"]}


def _paired(records: list[Any], sent: Any) -> Iterator[tuple[Any, Any]]:
    return zip(records, chain(sent if isinstance(sent, list) else (), repeat(None)), strict=False)
