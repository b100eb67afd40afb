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
    """An `Idempotency-Key` must come with the same content; a `Replay-Key` need not."""
    replay_key = request.META.get("HTTP_REPLAY_KEY")
    key = replay_key or request.META.get("HTTP_IDEMPOTENCY_KEY")
    if not key:
        return write()
    route = [request.method, request.path_info]
    digest = exact_json.fingerprint([actor.workspace.slug, actor.label, key, replay_key and route])
    fingerprint = exact_json.fingerprint([route, None if replay_key else body])
    with transaction.atomic():
        # A twin that arrives at the same moment waits here, on the unique index.
        receipt, created = Receipt.objects.get_or_create(
            digest=digest, defaults={"workspace": actor.workspace, "fingerprint": fingerprint}
        )
        if created:
            answer, status = write()
            named = answer.get("job_id", "") if isinstance(answer, dict) else ""
            receipt.job_id, receipt.body = job_id or named, exact_json.dumps(answer)
            receipt.status = 200 if status == 201 else status
            receipt.save(update_fields=["job_id", "body", "status"])
            return answer, status
    if receipt.fingerprint != fingerprint:
        raise Conflict("This Idempotency-Key was used for another request.", code="key_reused")
    return exact_json.loads(receipt.body), receipt.status
