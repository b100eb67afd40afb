"""Changing a declared action, and withdrawing what was asked under it and can no longer run."""

from django.db.models import Q

from approvals.declarations import editing
from approvals.models import Declaration
from cases import lookup
from scheduling.models import OUTSTANDING, WorkKind
from supervaize.db import availability, transactions
from supervaize.operations.approvals import ending, requests, sending
from supervaize.protocol.declarations import Declare
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.access import Actor


def declare(actor: Actor, name: str, said: Declare) -> tuple[Declaration, bool]:
    """Create or replace a declaration. Returns it, and whether it is new."""
    saved, before = editing.save(actor, name, said)
    withdraw_unsent(actor, name)
    return saved, before is None


def delete(actor: Actor, name: str) -> Declaration:
    deleted = editing.delete(actor, name)
    withdraw_unsent(actor, name)
    return deleted


def withdraw_unsent(actor: Actor, name: str) -> None:
    """End the requests that a later revision has overtaken, each under its own job's lock.

    Call it outside a transaction. If it is cut short, the gate still keeps them from being sent.
    """
    queued = actor.workspace.work.filter(kind=WorkKind.ACTION, status__in=OUTSTANDING)
    unsent = actor.workspace.requests.filter(
        Q(status=RequestStatus.PENDING) | Q(step__in=queued.values("question")),
        run=True,
        action_name=name,
    )
    for revision, agent in set(unsent.values_list("declaration_revision", "agent__slug")):
        cause = editing.find_declaration(actor, name, revision).why_it_no_longer_runs(agent)
        overtaken = unsent.filter(declaration_revision=revision, agent__slug=agent)
        for place in overtaken.values_list("job", "approval_request_id", "round") if cause else ():
            with availability.giving_way():
                _withdraw(actor, *place, cause or "")


@transactions.atomic()
def _withdraw(actor: Actor, job_pk: int, request_id: str, round: int, cause: str) -> None:
    job = lookup.lock_job(job_pk)
    request = requests.lock_in_job(actor, job, request_id, round)
    if request.is_pending:
        ending.end_request(actor, job, request, RequestStatus.CANCELLED, feedback=cause)
        return
    if request.is_redeemable:
        ending.withdraw(actor, request, cause)
    sending.halt(request, cause)
