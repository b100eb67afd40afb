"""Routes for jobs."""

from typing import Any

from rest_framework.views import APIView

from cases.models import Job
from supervaize.api.operation import created, operation
from supervaize.api.paging import Paged, page, page_of
from supervaize.operations.jobs import (
    deadlines,
    methods,
    records,
    responding,
    runs,
    starting,
    stopping,
)
from supervaize.operations.work import failures
from supervaize.protocol.agents import CallRecord
from supervaize.protocol.jobs import (
    Dismissal,
    JobRecord,
    JobResponse,
    MethodInput,
    NewJob,
    Reason,
    RunStep,
    StartJob,
)
from supervaize.protocol.statuses import EntityStatus, MethodRole
from supervaize.workspaces.access import Actor


class JobFilter(Paged):
    status: EntityStatus | None = None
    agent: str | None = None


class Jobs(APIView):
    @operation("list_jobs", query=JobFilter, returns=page_of(JobRecord))
    def get(self, actor: Actor, query: JobFilter) -> Any:
        """List jobs, newest first."""
        found = Job.objects.visible_to(actor).select_related("agent")
        found = found.filter(**query.filters(status="status", agent="agent__slug"))
        return page(self.request, found, query, "-pk", records.job_records)

    @operation("create_job", body=NewJob, returns=JobRecord, statuses=(200, 201))
    def post(self, actor: Actor, body: NewJob) -> Any:
        """Make a job that the caller runs itself."""
        job, is_new = starting.create_job(actor, body)
        return created(records.job_record(job), is_new)


class RunSteps(APIView):
    @operation("add_run_step", body=RunStep, needs_body=True, returns=JobRecord)
    def post(self, actor: Actor, job_id: str, body: RunStep) -> Any:
        """Note a call that needs no approval, in a run. A stopped run refuses it."""
        return records.job_record(runs.add_step(actor, job_id, body))


class AgentJobs(APIView):
    @operation("start_job", body=StartJob, returns=JobRecord, statuses=(200, 201))
    def post(self, actor: Actor, slug: str, body: StartJob) -> Any:
        """Make a job, for which the server calls the agent's job_start."""
        job, is_new = starting.start_job(actor, slug, body)
        return created(records.job_record(job), is_new)


class OneJob(APIView):
    @operation("get_job", returns=JobRecord)
    def get(self, actor: Actor, job_id: str) -> Any:
        return records.job_record(deadlines.current_job(actor, job_id))


class Respond(APIView):
    @operation("respond", body=JobResponse, returns=JobRecord)
    def post(self, actor: Actor, job_id: str, body: JobResponse) -> Any:
        """Report on the job. An end takes effect once nothing is outstanding."""
        return records.job_record(responding.respond(actor, job_id, body))


class Dismiss(APIView):
    @operation("dismiss_job", body=Dismissal, returns=JobRecord)
    def post(self, actor: Actor, job_id: str, body: Dismissal) -> Any:
        """Say that a failed job needs no more attention. For managers."""
        return records.job_record(failures.dismiss_job(actor, job_id, body.note))


class Stop(APIView):
    @operation("stop_job", body=Reason, returns=JobRecord)
    def post(self, actor: Actor, job_id: str, body: Reason) -> Any:
        return records.job_record(stopping.stop_job(actor, job_id, body.reason))


class Poll(APIView):
    @operation("poll_job", returns=CallRecord, statuses=(202,))
    def post(self, actor: Actor, job_id: str) -> Any:
        """Have the agent's job_poll called."""
        return records.call_record(methods.call_method(actor, job_id, MethodRole.JOB_POLL))


class Status(APIView):
    @operation("ask_job_status", returns=CallRecord, statuses=(202,))
    def post(self, actor: Actor, job_id: str) -> Any:
        """Have the agent's job_status called. Its answer becomes the call's result."""
        return records.call_record(methods.call_method(actor, job_id, MethodRole.JOB_STATUS))


class CustomMethod(APIView):
    @operation("call_method", body=MethodInput, returns=CallRecord, statuses=(202,))
    def post(self, actor: Actor, job_id: str, name: str, body: MethodInput) -> Any:
        call = methods.call_method(actor, job_id, MethodRole.CUSTOM, name, body.fields)
        return records.call_record(call)
