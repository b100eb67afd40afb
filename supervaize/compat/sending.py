"""Calls to agents that would run a repeated call twice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.utils import timezone

from approvals.models import ApprovalRequest
from cases import lookup
from cases.models import Job
from scheduling import outbound, queue
from scheduling.backoff import Undelivered
from scheduling.calls import job_of
from scheduling.models import Work, WorkQuerySet
from supervaize.db import transactions
from supervaize.operations.approvals import handover
from supervaize.operations.work import attempts
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.statuses import WorkStatus

SENT = "sent"


def send(
    method: str, url: str, headers: dict[str, str], body: Any = None, **options: Any
) -> outbound.Reply:
    content = b"" if body is None else exact_json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **headers}
    return outbound.send(method, url, headers=headers, body=content, **options)


def value_of(reply: outbound.Reply) -> Any:
    """The reply's JSON, or else its text."""
    text = reply.body.decode(errors="replace")
    try:
        return exact_json.parse(text)
    except Invalid:
        return exact_json.escape_unstorable(text) or None


def json_of(reply: outbound.Reply) -> dict[str, Any]:
    answer = value_of(reply)
    return answer if isinstance(answer, dict) else {}


@contextmanager
def locked_question(work: Work) -> Iterator[tuple[Job, ApprovalRequest]]:
    """A transaction over the request whose answer this call carries."""
    with transactions.atomic():
        # Nothing runs this again, so no change of policies may overtake it.
        job_of(work).workspace.lock_settings()
        job = lookup.lock_job(job_of(work).pk)
        yield job, handover.lock(job, job.requests.get(step=work.question_id))


def require_accepted(reply: outbound.Reply) -> None:
    """Raise unless the agent took the call.

    A refusal of the content is final; one of the key may end at the next registration.
    """
    if 400 <= reply.status < 500 and reply.status not in (401, 408, 429):
        detail = json_of(reply).get("detail", "")
        raise Undelivered(f"The agent refused it: HTTP {reply.status}. {detail}", permanent=True)
    reply.require_success()


def set_memo(seen: Work, key: str, value: str | None) -> None:
    with attempts.locked_work(seen) as work:
        work.memo = {name: text for name, text in {**work.memo, key: value}.items() if text}
        work.save(update_fields=["memo"])
    seen.memo = work.memo


def send_at_most_once(work: Work, post: Callable[[], outbound.Reply]) -> outbound.Reply:
    """Send a call that must not be repeated.

    It is marked as sent first, and the mark is removed only if the agent certainly did nothing.
    """
    if SENT in work.memo:
        raise give_up(work, "It was sent, but no answer came, so it may or may not have run.")
    set_memo(work, SENT, "yes")
    try:
        reply = post()
    except outbound.NotSent:
        set_memo(work, SENT, None)
        raise
    if 400 <= reply.status < 500:
        set_memo(work, SENT, None)
    require_accepted(reply)
    return reply


def give_up(work: Work, reason: str) -> Undelivered:
    """The failure that ends a call's retries. Only a manager's Retry sends it again."""
    set_memo(work, SENT, None)
    return Undelivered(reason, permanent=True)


@transactions.atomic()
def make_due_now(rows: WorkQuerySet) -> None:
    if waiting := list(rows.filter(status=WorkStatus.PENDING)):
        rows.filter(status=WorkStatus.PENDING).update(due_at=timezone.now())
        queue.wake_workers(waiting)
