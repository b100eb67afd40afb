"""A step that a call reports again in the same place, after an attempt at it has failed.

A true replay finds its step. A retry that has something else to say must not be answered with what
the failed attempt said. Whoever changes a step holds the job's lock.
"""

from typing import Any, NamedTuple

from cases import ledger, lookup
from cases.models import Case, Job, Step, StepContent
from supervaize.protocol import exact_json
from supervaize.protocol.statuses import WorkStatus
from supervaize.protocol.values import read_time
from supervaize.workspaces.access import Actor

# What a timeline shows of a step. Its payload often differs by no more than a clock.
_HEADLINE = ("name", "message", "error")


class Attempts(NamedTuple):
    failed: int
    current: int


def attempts_behind(job: Job, step: Step, content: dict[str, Any]) -> Attempts | None:
    """The two attempts, if a retry now reports other content than the last attempt did."""
    if exact_json.same(step.content(), content):
        return None
    report = _as_reported(step)
    if exact_json.same(report.content(), content):
        return None
    stored_at = getattr(report, "patched_at", None) or report.created_at
    running = job.work.calls().filter(status=WorkStatus.EXECUTING, attempts__gt=1)
    for call in running.only("attempts", "history"):
        since = [entry for entry in call.history if read_time(entry["at"]) >= stored_at]
        if any(entry.get("failed") for entry in since):
            return Attempts(step.attempt or since[0]["attempt"], call.attempts)
    return None


def supersede(
    job: Job, case: Case, step: Step, content: dict[str, Any], attempts: Attempts
) -> bool:
    """Make way for the retry's report. Returns whether that needs a step of its own.

    Under the same headline it becomes a version of the step, so that its cost counts once.
    """
    report = _as_reported(step)
    has_same_headline = all(getattr(report, name) == content[name] for name in _HEADLINE)
    if has_same_headline and report is not step:
        # A patch stands until the next: a retry that finds its payment made need not repeat it.
        step.earlier_versions.create(**content, attempt=attempts.current)
        return False
    step.attempt = attempts.failed
    if has_same_headline or step.step_id:
        ledger.replace_step(job, case, step, {**content, "attempt": attempts.current})
        return False
    step.replay_key = None
    step.save(update_fields=["attempt", "replay_key"])
    return True


def has_undone(actor: Actor, job_id: str, case_id: str, patched: list[dict[str, Any]]) -> bool:
    """Whether a retry has reported over any of these steps since they were patched."""
    attempts = {record["index"]: record.get("attempt") for record in patched}
    steps = lookup.find_case(lookup.find_job(actor, job_id), case_id).steps
    now = steps.filter(index__in=attempts).exclude(replay_key=None).values_list("index", "attempt")
    return any(attempt != attempts[index] for index, attempt in now)


def _as_reported(step: Step) -> StepContent:
    """What the latest attempt at the step reported, before any patch."""
    if not step.patched_at:
        return step
    versions = step.earlier_versions
    behind_a_patch = versions.filter(attempt__gt=step.attempt or 0).last()
    return behind_a_patch or versions.filter(attempt=step.attempt).first() or step
