"""Ending a webhook agent's calls when it reports on the job instead, after a 202.

Such a response names no call, so calls end only once there is one for each. In doubt a call is sent
again, rather than taken for done. The caller holds the job's lock.
"""

from cases.models import Job
from scheduling import queue
from scheduling.models import Work
from supervaize.protocol.statuses import MethodRole, WorkStatus


def record_job_response(job: Job) -> None:
    if work := next((work for work in _running_calls(job) if not has_job_response(work)), None):
        work.memo = {**work.memo, "responded": str(work.attempts)}
        work.save(update_fields=["memo"])
    finish_calls(job)


def finish_calls(job: Job) -> None:
    running = _running_calls(job)
    if all(map(has_job_response, running)):
        # One that still has a worker had its 202 overtaken by the response, and ends on that 202.
        for work in (work for work in running if not work.worker):
            work.reported_attempt = work.attempts
            queue.finish(work, WorkStatus.COMPLETED)


def has_job_response(work: Work) -> bool:
    return bool(work.memo.get("responded") == str(work.attempts))


def _running_calls(job: Job) -> list[Work]:
    running = job.work.calls().filter(status=WorkStatus.EXECUTING).order_by("-worker", "pk")
    return list(running.exclude(method=MethodRole.JOB_STATUS).select_for_update(no_key=True))
