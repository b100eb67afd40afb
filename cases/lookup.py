"""Finding jobs, cases and steps by the ids that callers use."""

from cases.models import Case, Job, JobQuerySet, Step
from supervaize.protocol import limits
from supervaize.protocol.errors import Conflict, JobStopped, NotFound
from supervaize.workspaces.access import Actor


def find_job(actor: Actor, job_id: str, *, lock: bool = False) -> Job:
    jobs = _locked() if lock else Job.objects.select_related("agent")
    try:
        job = jobs.visible_to(actor).get(job_id=job_id)
    except Job.DoesNotExist:
        raise NotFound(f"There is no job {job_id!r}.") from None
    job.workspace = actor.workspace
    return job


def lock_job(pk: int) -> Job:
    return _locked().select_related("workspace").get(pk=pk)


def find_case(job: Job, case_id: str) -> Case:
    try:
        return job.cases.get(case_id=case_id)
    except Case.DoesNotExist:
        raise NotFound(f"Job {job.job_id!r} has no case {case_id!r}.") from None


def find_step(case: Case, index: int) -> Step:
    step = case.steps.filter(index=index).first() if index <= 2 * limits.STEP_INDEX else None
    if step is None:
        raise NotFound(f"Case {case.case_id!r} has no step {index}.")
    return step


def require_not_stopped(job: Job) -> None:
    if job.stopped_at:
        raise JobStopped(f"Job {job.job_id!r} was stopped: {job.stop_reason}")


def require_open(job: Job) -> None:
    require_not_stopped(job)
    if not job.is_open:
        raise Conflict(f"Job {job.job_id!r} has ended as {job.status}.", code="job_ended")


def _locked() -> JobQuerySet:
    return Job.objects.select_related("agent").select_for_update(no_key=True, of=("self",))
