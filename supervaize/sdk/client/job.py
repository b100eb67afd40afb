import uuid
from typing import Any

from supervaize.protocol.jobs import JobInstructions, JobRecord, JobResponse
from supervaize.sdk.client.account import Account, link_of
from supervaize.sdk.client.connection import path_of
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.sync import must_be_awaited, sync_version


class Job:
    """A job. `record` is what the server last said of it."""

    def __init__(self, link: Link, record: dict[str, Any]) -> None:
        self._link = link
        self.record = JobRecord.model_validate(record)

    def __repr__(self) -> str:
        return f"Job({self.job_id!r}, {self.status})"

    @property
    def job_id(self) -> str:
        return self.record.job_id

    @property
    def status(self) -> str:
        return self.record.status

    @staticmethod
    @must_be_awaited
    async def start(
        job_id: str | None = None,
        account: Account | None = None,
        *,
        name: str | None = None,
        requested_by: str | None = None,
        job_instructions: JobInstructions | dict[str, Any] | None = None,
        agent: str | None = None,
    ) -> "Job":
        """Make a job that this code runs itself, or find it again by its id."""
        link = link_of(account)
        new = {
            "job_id": job_id or f"job_{link.replay_key('job') or uuid.uuid4().hex}",
            "name": name,
            "requested_by": requested_by,
            "job_instructions": job_instructions,
            "agent": agent or (link.running.call.agent if link.running else None),
        }
        return Job(link, await link.call("POST", "/v1/jobs", new))

    @staticmethod
    @must_be_awaited
    async def get(job_id: str, account: Account | None = None) -> "Job":
        link = link_of(account)
        return Job(link, await link.call("GET", path_of("v1", "jobs", job_id)))

    @must_be_awaited
    async def respond(self, response: JobResponse | None = None, **keys: Any) -> "Job":
        """Report on the job, with a JobResponse or with its keys."""
        return await self._post("respond", response or JobResponse.read(keys))

    @must_be_awaited
    async def stop(self, reason: str | None = None) -> "Job":
        return await self._post("stop", {"reason": reason})

    @must_be_awaited
    async def is_stopped(self) -> bool:
        found = await self._link.call("GET", path_of("v1", "jobs", self.job_id))
        self.record = JobRecord.model_validate(found)
        return self.record.stopped_at is not None

    start_sync = staticmethod(sync_version(start.__func__))  # type: ignore[attr-defined]
    get_sync = staticmethod(sync_version(get.__func__))  # type: ignore[attr-defined]
    respond_sync = sync_version(respond)
    stop_sync = sync_version(stop)
    is_stopped_sync = sync_version(is_stopped)

    async def _post(self, verb: str, body: Any) -> "Job":
        stored = await self._link.overwrite("POST", path_of("v1", "jobs", self.job_id, verb), body)
        self.record = JobRecord.model_validate(stored)
        return self
