"""Answering a repeated write with its first answer."""

from collections.abc import Callable
from typing import Any

from django.db import transaction
from django.http import HttpRequest

from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict
from supervaize.workspaces.access import Actor

Answer = tuple[Any, int]


def once(
    request: HttpRequest, actor: Actor, body: Any, job_id: str, write: Callable[[], Answer]
) -> Answer:
    """Run a write, or give its stored answer if its key has been seen.

    An `Idempotency-Key` must come with the same content; a `Replay-Key` need not. A replay whose
    `Replay-Version` differs has something new to say, and is written if it can be.
    """
    replay_key = request.META.get("HTTP_REPLAY_KEY")
    key = replay_key or request.META.get("HTTP_IDEMPOTENCY_KEY")
    if not key:
        return write()
    route = [request.method, request.path.removesuffix("/")]
    digest = exact_json.fingerprint([actor.workspace.slug, actor.label, key, replay_key and route])
    content = request.META.get("HTTP_REPLAY_VERSION") if replay_key else body
    fingerprint = exact_json.fingerprint([route, content])
    with transaction.atomic():
        # A duplicate that arrives at the same moment waits here, on the unique index.
        receipt, created = Receipt.objects.select_for_update().get_or_create(
            digest=digest, defaults={"workspace": actor.workspace, "fingerprint": fingerprint}
        )
        if created:
            return _store(receipt, job_id, *write())
        if receipt.fingerprint != fingerprint:
            if not replay_key:
                cause = "This Idempotency-Key was used for another request."
                raise Conflict(cause, code="key_reused")
            receipt.fingerprint = fingerprint
            try:
                with transaction.atomic():
                    return _store(receipt, job_id, *write())
            except Conflict as error:
                # A case that the earlier run completed keeps that result.
                if error.code != "case_closed":
                    raise
    return exact_json.loads(receipt.body), receipt.status


def _store(receipt: Receipt, job_id: str, answer: Any, status: int) -> Answer:
    named = answer.get("job_id", "") if isinstance(answer, dict) else ""
    receipt.job_id, receipt.body = job_id or named, exact_json.dumps(answer)
    receipt.status = 200 if status == 201 else status
    receipt.save(update_fields=["fingerprint", "job_id", "body", "status"])
    return answer, status
