import inspect
import uuid
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Conflict, Invalid
from supervaize.protocol.jobs import CaseRecord
from supervaize.protocol.steps import DIALOG_KEY, FORM_KEY, CaseNodeUpdate, Step
from supervaize.sdk.client import asking, files, sync
from supervaize.sdk.client.account import Account, link_of
from supervaize.sdk.client.connection import idempotent, path_of
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.results import ApprovalResult
from supervaize.sdk.client.sync import must_be_awaited, sync_version
from supervaize.sdk.runtime.running import skipped_on_replay

Update = CaseNodeUpdate | dict[str, Any]


class Case:
    """One unit of a job's work. `record` is what the server last said of it."""

    def __init__(self, link: Link, record: dict[str, Any]) -> None:
        self._link = link
        self._steps: dict[int, Step] = {}
        self.record = CaseRecord.model_validate(record)

    def __repr__(self) -> str:
        return f"Case({self.job_id!r}, {self.case_id!r})"

    @property
    def job_id(self) -> str:
        return self.record.job_id

    @property
    def case_id(self) -> str:
        return self.record.case_id

    id = case_id

    @property
    def updates(self) -> list[Step]:
        """The steps that this object has stored, or that `Case.get` loaded, in order."""
        return [self._steps[index] for index in sorted(self._steps)]

    @staticmethod
    @must_be_awaited
    async def start(
        job_id: str | None = None,
        account: Account | None = None,
        name: str | None = None,
        description: str | None = None,
        case_id: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> "Case":
        """Open a case, or find it again. In an agent's method, `job_id` may be left out."""
        link = link_of(account)
        job_id = job_id or (link.running.job_id if link.running else None)
        if job_id is None:
            raise Invalid.at("job_id", "Give a job's id. `Job.start` makes one.")
        replay_key = link.replay_key("case", job_id, str(case_id or ""))
        new = {
            "case_id": case_id or f"case_{replay_key or uuid.uuid4().hex}",
            "name": name or case_id,
            "description": description,
            "metadata": metadata,
        }
        headers = idempotent(replay_key) if replay_key else None
        path = path_of("v1", "jobs", job_id, "cases")
        return Case(link, await link.call("POST", path, new, headers=headers))

    @staticmethod
    @must_be_awaited
    async def get(job_id: str, case_id: str, account: Account | None = None) -> "Case":
        link = link_of(account)
        case = Case(link, await link.call("GET", path_of("v1", "jobs", job_id, "cases", case_id)))
        case._keep(await link.list_all(case._path("steps"), limit=limits.BATCH_STEPS))
        return case

    @must_be_awaited
    async def update(self, update: Update) -> Step:
        """Add a step, and return it as stored."""
        return self._keep([await self._add(await self._prepared(update))])[0]

    @must_be_awaited
    async def update_many(self, updates: Iterable[Update]) -> list[Step]:
        """Add up to 1,000 steps: all of them, or none."""
        steps = [await self._prepared(update) for update in updates]
        return self._keep(await self._add(steps)) if steps else []

    @must_be_awaited
    async def patch_step(self, index: int, update: Update) -> Step:
        """Replace a step, keeping its earlier version."""
        path, body = self._path("steps", index), _checked(update).as_json(omit=("index",))
        return self._keep([await self._link.overwrite("PUT", path, body)])[0]

    @must_be_awaited
    async def note(
        self, message: str, tags: list[str] | None = None, metadata: dict[str, Any] | None = None
    ) -> Step:
        payload = {"tags": tags or [], "metadata": metadata or {}} if tags or metadata else None
        return await self.update(CaseNodeUpdate(name="Note", message=message, payload=payload))

    @must_be_awaited
    async def request_human_input(self, update: Update, message: str | None = None) -> Step:
        """Ask, and carry on. The answer goes to the agent's `human_answer` method."""
        step = _checked(update)
        if not step.asks:
            raise Invalid.at("payload", f"To ask, it needs a {FORM_KEY} or a {DIALOG_KEY}.")
        return await self.update(step.model_copy(update={"message": message or step.message}))

    @must_be_awaited
    async def pause(
        self,
        approval_request_id: str | None = None,
        *,
        timeout: float | None = None,
        **request: Any,
    ) -> ApprovalResult:
        """Ask, and wait for the answer. Takes the keys of `POST /v1/approvals`."""
        place = {"job_id": self.job_id, "case_id": self.case_id}
        keys = {"approval_request_id": approval_request_id, **request, **place}
        asked = await asking.ask(self._link, keys)
        ended = await asking.wait(self._link, asked.approval_request_id, timeout, asked)
        return ApprovalResult.of(ended)

    @must_be_awaited
    async def once(self, key: str, function: Callable[[], Any]) -> Any:
        """Run `function` unless this case holds its result. Always returns the result's JSON."""
        step_id = f"once:{key}"
        if len(step_id) > limits.ID_LENGTH or "/" in key or not key.isprintable():
            step_id = f"once-sha256:{exact_json.fingerprint(key)}"
        stored = await self._link.list_all(self._path("steps"), step_id=step_id)
        if not stored:
            with skipped_on_replay(step_id):
                payload = {"result": await _run(function)}
                try:
                    stored = [
                        await self._add({"step_id": step_id, "name": key, "payload": payload})
                    ]
                except Conflict:
                    # Another run got there first, and its result is the one that counts.
                    stored = await self._link.list_all(self._path("steps"), step_id=step_id)
        return (self._keep(stored)[0].payload or {})["result"]

    @must_be_awaited
    async def close(
        self, case_result: dict[str, Any] | None = None, final_cost: Decimal | float | None = None
    ) -> "Case":
        closing = {"case_result": case_result or {}, "final_cost": final_cost}
        closed = await self._link.overwrite("POST", self._path("close"), closing)
        self.record = CaseRecord.model_validate(closed)
        return self

    @must_be_awaited
    async def cancel_scheduled_steps(self) -> list[Step]:
        """Cancel this case's pending scheduled steps, and return them."""
        return self._keep(await self._link.write_once("POST", self._path("cancel-scheduled"), {}))

    start_sync = staticmethod(sync_version(start.__func__))  # type: ignore[attr-defined]
    get_sync = staticmethod(sync_version(get.__func__))  # type: ignore[attr-defined]
    update_sync = sync_version(update)
    update_many_sync = sync_version(update_many)
    patch_step_sync = sync_version(patch_step)
    note_sync = sync_version(note)
    request_human_input_sync = sync_version(request_human_input)
    pause_sync = sync_version(pause)
    once_sync = sync_version(once)
    close_sync = sync_version(close)
    cancel_scheduled_steps_sync = sync_version(cancel_scheduled_steps)

    def _path(self, *rest: object) -> str:
        return path_of("v1", "jobs", self.job_id, "cases", self.case_id, *rest)

    async def _prepared(self, update: Update) -> dict[str, Any]:
        """A step as it is sent: with a replay key, and with its attachments uploaded."""
        step = _checked(update)
        kind = "question" if step.asks else "scheduled" if step.scheduled_at else "step"
        key = self._link.replay_key(kind, self.job_id, self.case_id, step.step_id or "")
        body = {"replay_key": key or uuid.uuid4().hex, **step.as_json()}
        if isinstance(form := (step.payload or {}).get(FORM_KEY), dict):
            body["payload"] = {
                **body["payload"],
                FORM_KEY: await files.with_uploads(self._link, form),
            }
        return body

    async def _add(self, body: Any) -> Any:
        steps = body if isinstance(body, list) else [body]
        if any(step.get("upsert") for step in steps):
            return await self._link.overwrite("POST", self._path("steps"), body)
        return await self._link.call("POST", self._path("steps"), body)

    def _keep(self, records: list[Any]) -> list[Step]:
        steps = [Step.model_validate(record) for record in records]
        self._steps.update((step.index, step) for step in steps)
        return steps


def _checked(update: Update) -> CaseNodeUpdate:
    return update if isinstance(update, CaseNodeUpdate) else CaseNodeUpdate.read(update)


async def _run(function: Callable[[], Any]) -> Any:
    result = sync.call_back(function)
    return await result if inspect.isawaitable(result) else result
