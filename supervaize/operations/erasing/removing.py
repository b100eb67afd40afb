"""Carrying out a plan, in short transactions. Each part does nothing if it is done already."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django.apps import apps
from django.db.models import Model, QuerySet

from approvals import erased_ids
from approvals.models import BudgetAccount, ErasedId, File
from approvals.summaries import Removal
from cases.models import Case, Job, Step
from scheduling.models import Occurrence, Work
from supervaize.db import availability, transactions
from supervaize.operations.erasing import finding, listings, rows
from supervaize.operations.erasing.hindrances import settled_jobs
from supervaize.operations.erasing.planning import Plan
from supervaize.operations.jobs import deleting
from supervaize.operations.jobs.starting import new_id
from supervaize.operations.models import Receipt
from supervaize.protocol.values import read_time
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import erasing, facts
from supervaize.workspaces.models import AuditEvent, Workspace

_EVENTS_AT_ONCE, _REQUESTS_AT_ONCE, _JOBS_AT_ONCE = 100, 25, 100


class _Settled:
    """Tells the jobs that are as they were at a plan's time from those that have gone on."""

    def __init__(self, plan: Plan) -> None:
        self._jobs = settled_jobs(read_time(plan.made_at))
        self.gone_on: set[str] = set()

    def lock(self, jobs: QuerySet[Any]) -> set[int]:
        """Lock these jobs, and return those that no one has set going again."""
        locked = Job.objects.filter(pk__in=jobs).order_by("pk").select_for_update(no_key=True)
        ids = dict(locked.values_list("pk", "job_id"))
        settled = set(self._jobs.filter(pk__in=ids).values_list("pk", flat=True))
        self.gone_on |= {job_id for pk, job_id in ids.items() if pk not in settled}
        return settled


def carry_out(actor: Actor, plan: Plan) -> set[str]:
    """Returns the ids of the jobs that went on after the plan was made, and so were left."""
    workspace = actor.workspace
    digest_of = erased_ids.hasher(workspace)
    # First, since an older event gets its amounts from its request.
    for keys in rows.batches(plan.events, _EVENTS_AT_ONCE):
        with availability.giving_way():
            erasing.erase(actor, keys, partial(_recall, workspace, digest_of))
    listings.remove(actor, plan.listed_values)
    settled = _Settled(plan)
    for ids in rows.batches(plan.requests, _REQUESTS_AT_ONCE):
        with availability.giving_way():
            _remove_requests(
                workspace, {one: plan.requests[one] for one in ids}, settled, digest_of
            )
    unspent = workspace.redemptions.filter(spends_id=False, request=None)
    for ids in rows.batches(plan.reused_ids):
        deleting.delete_rows(unspent.filter(approval_request_id__in=ids))
    for keys in rows.batches(plan.steps, _JOBS_AT_ONCE):
        _remove_steps(keys, settled)
    for keys in rows.batches(plan.cases, _JOBS_AT_ONCE):
        _remove_cases(keys, settled)
    for keys in rows.batches(plan.jobs, _JOBS_AT_ONCE):
        _remove_jobs(keys, settled)
    renamed = set(plan.renamed_jobs)
    for job in plan.blanked_jobs:
        _blank_job(job, settled, renames=job in renamed)
    for pk in plan.files:
        _remove_file(pk)
    for keys in rows.batches(plan.receipts):
        # Its key stays taken, or a repeat would be carried out anew.
        Receipt.objects.filter(pk__in=keys).update(packed=None, job_id="", fingerprint="")
    for model, some in ((Work, plan.work), (Occurrence, plan.occurrences)):
        for keys in rows.batches(some):
            deleting.delete_rows(model._base_manager.filter(pk__in=keys))
    workspace.policies.filter(pk__in=plan.refusals).update(refusal="", refused_at=None)
    _key_budget_accounts(workspace, digest_of)
    return settled.gone_on


def _key_budget_accounts(workspace: Workspace, digest_of: Callable[[str], str]) -> None:
    """Replace each holder's plain digest, by which a guess at an erased value could be checked."""
    plain = BudgetAccount.objects.filter(workspace=workspace, is_keyed=False)
    while left := list(plain.values_list("pk", flat=True)):
        for keys in rows.batches(left, _JOBS_AT_ONCE):
            with availability.giving_way(), transactions.atomic():
                # An ask locks several accounts, so waiting for one here could deadlock.
                accounts = list(plain.filter(pk__in=keys).select_for_update(skip_locked=True))
                for account in accounts:
                    account.holder, account.is_keyed = digest_of(account.holder), True
                BudgetAccount.objects.bulk_update(accounts, ["holder", "is_keyed"])
            if len(accounts) < len(keys):
                time.sleep(0.05)


def _recall(
    workspace: Workspace, digest_of: Callable[[str], str], link: AuditEvent
) -> tuple[str, dict[str, Any]]:
    """For an event from before 0.3.0, the subject and the amounts that a later one would keep."""
    if not link.event.startswith(facts.ABOUT_A_REQUEST):
        return facts.kept_subject(link.event, link.subject), {}
    named = {
        "approval_request_id": link.subject,
        "round__lte": link.details.get("round", 2**31 - 1),
    }
    # A pruned request's id may have been used again.
    request = workspace.requests.filter(**named, created_at__lte=link.at).order_by("round").last()
    if request is None:
        return f"pruned request {digest_of(link.subject)[:12]}", {}
    has_amounts = facts.may_gain_amounts(link.event) and request.totals
    return request.subject.kept, {"amounts": request.totals} if has_amounts else {}


@transactions.atomic()
def _remove_requests(
    workspace: Workspace,
    steps_by_id: dict[str, list[int]],
    settled: _Settled,
    digest_of: Callable[[str], str],
) -> None:
    rounds = workspace.requests.filter(approval_request_id__in=steps_by_id)
    locked = settled.lock(rounds.values("job"))
    # Whoever asks the next round, in any job, takes the last one's lock first.
    list(rounds.order_by("pk").select_for_update(no_key=True).values_list("pk"))
    read = list(rounds.values_list("approval_request_id", "job", "pk", "step"))
    ids = steps_by_id.keys() - {one for one, job, *_ in read if job not in locked}
    # Apart, since each kind has an index of its own.
    named = workspace.redemptions.filter(approval_request_id__in=ids)
    spent = {
        pk: one
        for kind in (True, False)
        for pk, one in named.filter(spends_id=kind).values_list("pk", "approval_request_id")
    }
    taken = (
        ErasedId(workspace=workspace, digest=digest_of(one), was_redeemed=one in spent.values())
        for one in sorted(ids)
    )
    ErasedId.objects.bulk_create(taken, ignore_conflicts=True)
    deleting.delete_requests([pk for one, _, pk, _ in read if one in ids], Removal.ERASED)
    workspace.redemptions.filter(pk__in=spent).delete()
    pruned = workspace.summaries.filter(removal=Removal.PRUNED, approval_request_id__in=ids)
    pruned.update(removal=Removal.ERASED, approval_request_id="")
    steps = [step for one, *_, step in read if one in ids]
    steps += [step for one in ids for step in steps_by_id[one]]
    Step.objects.filter(pk__in=steps).only("pk").delete()


def _remove_steps(keys: list[int], settled: _Settled) -> None:
    with availability.giving_way(), transactions.atomic():
        steps = Step.objects.filter(pk__in=keys)
        steps.filter(case__job__in=settled.lock(steps.values("case__job"))).only("pk").delete()


def _remove_cases(keys: list[int], settled: _Settled) -> None:
    with availability.giving_way(), transactions.atomic():
        cases = Case.objects.filter(pk__in=keys)
        going = list(
            cases.filter(job__in=settled.lock(cases.values("job")), requests=None).only("pk")
        )
        # Its id is free at once, so that no late report lands in a case that is half gone.
        for case in going:
            case.case_id = new_id("erased")
        Case.objects.bulk_update(going, ["case_id"])
    deleting.delete_rows(Step.objects.filter(case__in=going))
    deleting.delete_rows(Case.objects.filter(pk__in=[case.pk for case in going]))


def _remove_jobs(keys: list[int], settled: _Settled) -> None:
    with availability.giving_way(), transactions.atomic():
        locked = settled.lock(Job.objects.filter(pk__in=keys).values("pk"))
        going = list(Job.objects.filter(pk__in=locked, cases=None).only("pk"))
        for job in going:
            deleting.begin(job)
    deleting.delete_rows(Work.objects.filter(job__in=going))
    deleting.delete_rows(Job.objects.filter(pk__in=[job.pk for job in going]))


def _blank_job(pk: int, settled: _Settled, *, renames: bool) -> None:
    """Remove a job's own text, with its calls. Its cases are about somebody else."""
    with availability.giving_way(), transactions.atomic():
        job = Job.objects.filter(pk=pk)
        if not settled.lock(job.values("pk")):
            return
        job.update(
            **_blanks(Job, but="job_id"), **({"job_id": new_id("erased")} if renames else {})
        )
        for model in apps.get_models():
            if finding.written_columns(model) and finding.owners_of(model) == {"job": "jobs"}:
                model._base_manager.filter(job=pk).update(**_blanks(model))
    own = Work.objects.filter(job=pk, step=None, question=None, finished_at__isnull=False)
    deleting.delete_rows(own)


def _blanks(model: type[Model], *, but: str = "") -> dict[str, Any]:
    columns: Any = map(model._meta.get_field, set(finding.written_columns(model)) - {but})
    return {one.name: None if one.null else one.get_default() for one in columns}


@transactions.atomic()
def _remove_file(pk: int) -> None:
    # Uploading and attaching take this lock too.
    File.objects.filter(pk=pk).select_for_update(no_key=True).exists()
    File.objects.filter(pk=pk, requests=None).only("pk").delete()
