"""An erasure from start to end, for the command, the API and the page."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.utils import timezone

from approvals import erased_ids
from supervaize.db import scrubbing, transactions
from supervaize.operations.erasing import finding, removing
from supervaize.operations.erasing.hindrances import Hindrances
from supervaize.operations.erasing.planning import Plan, Planner
from supervaize.operations.erasing.texts import Texts
from supervaize.operations.models import UnfinishedErasure
from supervaize.protocol import exact_json
from supervaize.protocol.erasures import Erase, ErasureRecord, LeftAlone
from supervaize.protocol.errors import Invalid
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.audit.listed_values import ERASED

_LISTED = 1000
# What a session holds for its next page.
_PASSING = ("draft", "_messages")
_WENT_ON = "It went on during the erasure, so some of what was counted stays. Erase it again later."


@dataclass(frozen=True)
class Erasure:
    order: Erase
    plan: Plan
    left: list[LeftAlone]

    @property
    def record(self) -> ErasureRecord:
        listed = {"open": self.left[:_LISTED], "open_count": len(self.left)}
        return ErasureRecord.model_validate(
            {"dry_run": self.order.dry_run, **self.plan.counts, **listed}
        )

    @property
    def fingerprint(self) -> str:
        """It differs if other requests, cases, steps, jobs, files or policies' values would go."""
        plan = self.plan
        jobs = [plan.jobs, plan.blanked_jobs]
        return exact_json.fingerprint(
            [[*plan.requests], plan.cases, *jobs, plan.files, plan.steps, plan.listed_values]
        )


def erase(actor: Actor, order: Erase) -> Erasure:
    """Erase what an order names, or with `dry_run` only plan it. Call it outside a transaction."""
    erasure = prepare(actor, order)
    if not order.dry_run:
        carry_out(actor, erasure)
    return erasure


def prepare(actor: Actor, order: Erase) -> Erasure:
    actor.require_manager("erase")
    actor.require_recent_sign_on("erase")
    _check_reason(order)
    days, workspace = order.older_than_days, actor.workspace
    stays = Hindrances(actor, None if days is None else timezone.now() - timedelta(days=days))
    if stays.cutoff:
        found = finding.by_age(workspace, stays.cutoff)
    elif order.requests:
        ids = _known(actor, order.requests)
        found = finding.Found(requests=ids, named=set(ids))
    else:
        found = finding.by_text(workspace, Texts(order.matching or ()))
    return Erasure(order, Planner(workspace, found, stays).make(), stays.left)


def carry_out(actor: Actor, erasure: Erasure) -> None:
    """Audit an erasure and do it, after any that a crash has left unfinished."""
    workspace, order = actor.workspace, erasure.order
    way = "text" if order.matching else "request" if order.requests else "age"
    said = {"reason": order.reason.strip(), "by": way, "older_than_days": order.older_than_days}
    unfinished = UnfinishedErasure.objects.filter(workspace=workspace)
    with transactions.atomic():
        if not erasure.plan.is_empty:
            unfinished.create(workspace=workspace, plan=asdict(erasure.plan))
        counts = {**erasure.plan.counts, "left_alone": len(erasure.left)}
        trail.record(actor, "erasure.made", workspace.slug, **said, **counts)
    if order.matching:
        _clear_sessions(actor, Texts(order.matching))
    plans = dict(unfinished.order_by("pk").values_list("pk", "plan"))
    for pk, plan in plans.items():
        gone_on = sorted(removing.carry_out(actor, Plan(**plan)))
        erasure.left.extend(LeftAlone(kind="job", id=one, reason=_WENT_ON) for one in gone_on)
        # It names what was erased. Its row stays until the files are clear of that too.
        unfinished.filter(pk=pk).update(plan={"made_at": plan["made_at"]})
    if plans:
        scrubbing.scrub()
        unfinished.filter(pk__in=plans).delete()


def _check_reason(order: Erase) -> None:
    if not order.reason.strip():
        raise Invalid.at("reason", "Say why, for the audit trail.")
    names = [one for one in order.matching or order.requests or () if any(map(str.isalnum, one))]
    if Texts(names).are_in(order.reason):
        cause = "The reason stays in the audit trail for good, so leave out what is being erased."
        raise Invalid.at("reason", cause)


def _known(actor: Actor, ids: Iterable[str]) -> set[str]:
    """These ids, unless one was never used. One that is erased already is no fault."""
    workspace, current, wanted = actor.workspace, rules.current(actor.workspace), set(ids)
    asked = workspace.audit_events.filter(event="request.asked").values_list("subject", flat=True)
    live = workspace.requests.values_list("approval_request_id", flat=True)
    known = set(live.filter(approval_request_id__in=wanted))
    known |= set(asked.filter(subject__in=wanted - known)) - {ERASED}
    for request_id in sorted(wanted - known):
        digest = erased_ids.digest_of(current, request_id)
        if not workspace.erased_ids.filter(digest=digest).exists():
            raise Invalid.at("requests", f"There is no request {request_id!r}.")
    return known


def _clear_sessions(actor: Actor, texts: Texts) -> None:
    """Drop the drafts and notices that hold a text from the members' sessions."""
    members = set(map(str, actor.workspace.memberships.values_list("user", flat=True)))
    for session in Session.objects.iterator():
        data = session.get_decoded()
        holding = [key for key in _PASSING if texts.are_in(data.get(key))]
        if holding and data.get("_auth_user_id") in members:
            kept = SessionStore().encode({key: data[key] for key in data if key not in holding})
            Session.objects.filter(pk=session.pk).update(session_data=kept)
