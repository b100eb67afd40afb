"""Asking a person."""

from collections.abc import Iterable
from contextlib import suppress

from django.db.models import Exists, QuerySet

from approvals import building, erased_ids, files, grants, inboxes, requirements
from approvals.declarations import applying
from approvals.eligibility import Tally
from approvals.models import ApprovalRequest, ErasedId, File, Redemption
from approvals.notifications import notifying
from approvals.people import read_people
from approvals.policies import matching, routing
from approvals.policies.budgets import StoredLedger
from cases import freezes, ledger, lookup
from cases.models import Case, Job, Step, StepType
from scheduling import queue
from scheduling.models import WorkKind
from supervaize.db import transactions, writes
from supervaize.db.prepared import Prepared
from supervaize.operations.approvals import ending, granting, reminders, requests, standing
from supervaize.operations.jobs import cases, deadlines, runs, starting
from supervaize.protocol.approvals import DEFAULT_REDEEM_HOURS, Ask
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.protocol.jobs import NewCase, NewJob
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import EntityStatus
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.rules import Rules


@transactions.atomic()
def ask(actor: Actor, asked: Ask, *, by_handover: bool = False) -> tuple[ApprovalRequest, bool]:
    """Ask a person, in a job and a case that are made if not given.

    Returns the request, and whether it is new.
    """
    actor.require_agent("ask")
    job, case = _lock_place(actor, asked)
    current = rules.relied_on(actor.workspace)
    if stored := find_repeat(actor, asked, job, case, current):
        return stored, False
    # Or the named agent's freeze and policies would pass it by.
    if job and asked.agent not in (None, job.agent.slug) and not by_handover:
        raise Invalid.at("agent", f"Job {job.job_id!r} belongs to {job.agent.slug!r}.")
    declared = current.get(applying.read_declarations).of(asked)
    request = building.build_request(asked, declared, by_handover=by_handover)
    request.answer_by_call = by_handover
    name = actor.workspace.mask.cut(request.title or "Request", 1000)
    writes.reserve_keys({Job: job is None, Case: case is None, Step: 1, ApprovalRequest: 1})
    if job is None:
        new = NewJob(agent=asked.agent, name=name, requested_by=asked.requested_by)
        job, _ = starting.create_job(actor, new, implicit=True)
    if asked.job_name and case:
        runs.go_on(job, case)
    lookup.require_open(job)
    case = case or cases.add_case(job, NewCase(name=name), implicit=True)
    create_request(actor, job, case, Step(), asked, request, current)
    ending.go_on_if_decided(job, [request])
    return request, True


def _lock_place(actor: Actor, asked: Ask) -> tuple[Job | None, Case | None]:
    if asked.job_id is None:
        return None, None
    if asked.job_name:
        return runs.lock_run(actor, asked.job_id, asked.job_name, asked.agent)
    job = deadlines.lock_job(actor, asked.job_id)
    return job, lookup.find_case(job, asked.case_id) if asked.case_id else None


def end_lapsed_round(actor: Actor, approval_request_id: str | None) -> None:
    """End a lapsed round under this id before it is asked again.

    It may belong to another job, so call this before locking one.
    """
    if approval_request_id:
        with suppress(NotFound):
            requests.find_request(actor, approval_request_id)


def find_repeat(
    actor: Actor, asked: Ask, job: Job | None, case: Case | None, current: Rules
) -> ApprovalRequest | None:
    """The stored request that this one repeats; None if it may be asked as new.

    Of two that ask under one id at once, a unique index fails the later, which is then retried.
    """
    request_id = asked.approval_request_id
    digest = erased_ids.digest_of(current, request_id) if request_id else ""
    if asked.round == 1 and not (
        request_id and _having_used(current.workspace, request_id, digest)
    ):
        return None
    rounds = actor.workspace.requests.filter(approval_request_id=request_id)
    if asked.round > 1:
        # The last round may be another job's, and be redeemed at this moment.
        rounds.filter(round=asked.round - 1).select_for_update(no_key=True).exists()
    latest = rounds.select_related("agent").filter(is_latest=True).first() if request_id else None
    if latest is None:
        spent = actor.workspace.redemptions.filter(spends_id=True, approval_request_id=request_id)
        if request_id and spent.exists():
            raise Conflict(f"{request_id!r} has been redeemed.", code="already_redeemed")
        # Last, since erasing takes the others away as it adds this.
        erased_ids.require_not_erased(actor.workspace, digest)
        if asked.round > 1:
            raise Conflict("No earlier round exists: ask for round 1.", code="wrong_round")
        return None
    if latest.agent.slug != (job.agent.slug if job else actor.own_agent_slug(asked.agent)):
        raise Conflict(f"Another agent uses the id {request_id!r}.")
    if asked.round > latest.round:
        _require_next_round(asked, latest)
        return None
    stored = rounds.filter(round=asked.round).first()
    if stored is None or stored.fingerprint != building.fingerprint(asked):
        if latest.action_name and latest.redemption_or_none:
            raise Conflict(
                f"Request {request_id!r} was asked with other content, and has been redeemed. "
                "Asking under another id could do it a second time."
            )
        raise Conflict(
            f"Request {request_id!r} was asked with other content. Ask as before, or use "
            f"another id. Once it is over, you can also ask for round {latest.round + 1}."
        )
    if not stored.action_name and not _is_same_place(stored, job, case):
        raise Conflict(
            f"Request {request_id!r} belongs to another case. "
            "To get its answer, call wait_for_resume; to ask anew, use another id.",
            code="asked_elsewhere",
        )
    if job and stored.job_id != job.pk:
        lookup.require_not_stopped(job)
    return stored


def unused_ids(actor: Actor, ids: Iterable[str]) -> set[str]:
    """Those under which a first round repeats nothing, so that it needs no `find_repeat`."""
    workspace, unused, column = actor.workspace, set(ids), "approval_request_id"
    for rows in (workspace.requests.all(), workspace.redemptions.filter(spends_id=True)):
        unused -= {*rows.filter(approval_request_id__in=unused).values_list(column, flat=True)}
    # Last, since erasing takes the others away as it adds these.
    current = rules.relied_on(workspace)
    by_digest = {erased_ids.digest_of(current, one): one for one in unused}
    erased = workspace.erased_ids.filter(digest__in=by_digest).values_list("digest", flat=True)
    return unused - {by_digest[digest] for digest in erased}


def require_still_unspent(actor: Actor, ids: set[str]) -> None:
    """Check `unused_ids` once they are stored. One may have been redeemed and pruned meanwhile."""
    spent = {"spends_id": True, "request": None, "approval_request_id__in": ids}
    if ids and actor.workspace.redemptions.filter(**spent).exists():
        raise transactions.Overtaken("One of these ids has just been redeemed.")


@Prepared
def _having_used(workspace: int, request_id: str, digest: str) -> QuerySet[Workspace]:
    """The workspace, if it has a request under this id, or what is left of one."""
    named = {"workspace": workspace, "approval_request_id": request_id}
    asked = Exists(ApprovalRequest.objects.filter(**named))
    spent = Exists(Redemption.objects.filter(spends_id=True, **named))
    erased = Exists(ErasedId.objects.filter(workspace=workspace, digest=digest))
    return Workspace.objects.filter(asked | spent | erased, pk=workspace).only("pk")


def create_request(
    actor: Actor,
    job: Job,
    case: Case,
    step: Step,
    asked: Ask,
    request: ApprovalRequest,
    current: Rules,
) -> None:
    """Store a built request as `step`, and apply policies to it.

    The caller holds the job's lock, found no repeat, and built it under the rules that it gives.
    It then calls `ending.go_on_if_decided`, once for a whole batch.
    """
    lookup.require_open(job)
    if case.closed_at:
        raise Conflict(f"Case {case.case_id!r} is closed, so it cannot ask.", code="case_closed")
    request.workspace, request.agent, request.job, request.case = (
        job.workspace,
        job.agent,
        job,
        case,
    )
    request.approval_request_id = asked.approval_request_id or starting.new_id("req")
    request.title = request.title or case.name
    request.note_amounts()
    _follow_earlier_rounds(request)
    people, policies = current.get(read_people), current.get(matching.read_policies)
    request.required, request.cast_votes = [], []
    requirements.add(request, requirements.resolve(asked, people), people)
    possible_agents = actor.agent_slugs if actor.agent_is_guessed else ()
    if request.run:
        _require_runnable(request, current, [job.agent.slug, *possible_agents])
    is_frozen = freezes.holding(current, job.agent.slug, *possible_agents) is not None
    verdict = routing.apply(
        request, policies, people, StoredLedger(current), possible_agents, is_frozen=is_frozen
    )
    if grant := grants.covering(request, verdict, people, is_frozen=is_frozen):
        request.grant_id = grant.public_id
        request.policy_redeem_hours = verdict.redeem_hours or DEFAULT_REDEEM_HOURS
    is_decided = bool(grant) or verdict.effect != Effect.REVIEW
    reviews = [] if is_decided else verdict.applied
    hours = routing.expiry_hours(reviews)
    request.expires_at = building.expiry_of(asked, request.created_at, hours)

    step.step_type, step.name = StepType.QUESTION, step.name or request.title
    writes.give_key(step)
    ledger.add_steps(job, case, [step])
    request.step = step
    attached = _attachments(actor, asked)
    if attached:
        request.as_asked["attachments"] = [files.file_record(file) for file in attached]
    writes.give_key(request)
    writes.add(request)
    request.note_as_new()
    requirements.store(request)
    if attached:
        request.files.add(*attached)
    _audit_asking(actor, request)
    if grant:
        granting.approve_under(grant, job, request)
        return
    if is_decided:
        ending.decide_by_policy(job, request, verdict)
        return
    case.status = job.status = EntityStatus.AWAITING
    writes.save(case, "status")
    writes.save(job, "status")
    tally = Tally(request, people, ())
    inboxes.add(tally)
    queue.follow_up(queue.build(WorkKind.EXPIRE, job, request.expires_at, question=step))
    reminders.plan(request, reviews, first_requirement=0)
    notifying.notify(tally, current, notifying.Occasion.ASKED)
    notifying.update_slack(job, request)
    standing.note_if_stranded(tally, current)


def _require_runnable(request: ApprovalRequest, current: Rules, agents: list[str]) -> None:
    declared = current.get(applying.read_declarations).named(request.action_name)
    applying.require_allowed(declared, agents)
    if request.by_handover:
        cause = "This agent's SDK acts on each approval itself. Ask with POST /v1/approvals."
        raise Invalid.at("run", cause)


def _attachments(actor: Actor, asked: Ask) -> list[File]:
    try:
        return files.find_files(actor, asked.attachments, lock=True) if asked.attachments else []
    except NotFound as error:
        raise Invalid.at("attachments", f"{error.message} Upload it to /v1/files first.") from None


def _is_same_place(stored: ApprovalRequest, job: Job | None, case: Case | None) -> bool:
    if case:
        return stored.case_id == case.pk
    return stored.case.implicit and (stored.job_id == job.pk if job else stored.job.implicit)


def _require_next_round(asked: Ask, latest: ApprovalRequest) -> None:
    if latest.action_name and latest.redemption_or_none:
        raise Conflict(f"{latest.approval_request_id!r} was redeemed.", code="already_redeemed")
    if asked.round != latest.round + 1:
        raise Conflict(f"The next round is {latest.round + 1}.", code="wrong_round")
    is_redeemable = latest.action_name and latest.is_redeemable
    if latest.is_pending or is_redeemable:
        state = "pending" if latest.is_pending else "redeemable"
        raise Conflict(f"Round {latest.round} is still {state}.", code="round_not_over")


def _follow_earlier_rounds(request: ApprovalRequest) -> None:
    """Take over as the latest round."""
    if request.round > 1:
        earlier = request.earlier_rounds()
        latest = earlier.get(is_latest=True)
        request.revision = latest.revision + 1
        ending.let_lapse(latest, "A new round was asked.")
        earlier.update(is_latest=False)


def _audit_asking(actor: Actor, request: ApprovalRequest) -> None:
    declared = {"declaration_revision": request.declaration_revision, "run": request.run}
    trail.record(
        actor,
        "request.asked",
        request.subject,
        round=request.round,
        revision=request.revision,
        job_id=request.job.job_id,
        case_id=request.case.case_id,
        kind=request.kind,
        title=request.title,
        action=request.action,
        amounts=request.totals,
        attachments=request.as_asked.get("attachments", []),
        content_sha256=request.fingerprint,
        requested_by=request.as_asked.get("requested_by"),
        requirements=[*map(requirements.as_audited, request.required)],
        require_comment=request.require_comment,
        policy_notes=request.policy_notes,
        policies=request.policies,
        expires_at=format_time(request.expires_at),
        **(declared if request.declaration_revision else {}),
    )
