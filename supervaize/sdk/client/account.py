import os
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from supervaize.protocol.approvals import Redeemed, RequestRecord
from supervaize.protocol.declarations import DeclarationRecord
from supervaize.protocol.erasures import ErasureRecord
from supervaize.protocol.files import FileRecord
from supervaize.protocol.freezing import FreezeRecord
from supervaize.protocol.grants import GrantRecord
from supervaize.protocol.members import CommentRecord, CoverRecord
from supervaize.protocol.policies import PolicyChanges, PolicyExport, TrialResult
from supervaize.protocol.recurrences import RecurrenceRecord
from supervaize.sdk.client import asking, files
from supervaize.sdk.client.asking import request_path
from supervaize.sdk.client.connection import idempotent, path_of
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.results import ApprovalResult
from supervaize.sdk.client.rounds import ServerRun
from supervaize.sdk.client.sync import must_be_awaited, sync_version
from supervaize.sdk.client.wire import plain

_ERASING_SECONDS = 3600


class Account:
    """A server and a key. Left out, they come from the running call, then the environment."""

    def __init__(self, api_url: str | None = None, api_key: str | None = None) -> None:
        self.link = Link(api_url, api_key)

    @must_be_awaited
    async def request_approval(
        self, approval_request_id: str | None = None, **request: Any
    ) -> RequestRecord:
        """Ask, without waiting. Takes the keys of `POST /v1/approvals`."""
        return await asking.ask(self.link, {"approval_request_id": approval_request_id, **request})

    @must_be_awaited
    async def get_approval_status(self, approval_request_id: str) -> RequestRecord:
        return await asking.read(self.link, approval_request_id)

    @must_be_awaited
    async def wait_for_resume(
        self, approval_request_id: str, timeout: float | None = None
    ) -> ApprovalResult:
        """Wait for a request to end.

        After `timeout` seconds it raises ApprovalPending, and the request stays pending.
        """
        return ApprovalResult.of(await asking.wait(self.link, approval_request_id, timeout))

    @must_be_awaited
    async def pause(
        self,
        approval_request_id: str | None = None,
        *,
        timeout: float | None = None,
        **request: Any,
    ) -> ApprovalResult:
        """Ask, and wait for the answer."""
        asked = await asking.ask(self.link, {"approval_request_id": approval_request_id, **request})
        ended = await asking.wait(self.link, asked.approval_request_id, timeout, asked)
        return ApprovalResult.of(ended)

    @must_be_awaited
    async def run(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        id: str,
        timeout: float | None = None,
        ask_again: bool = True,
        **request: Any,
    ) -> Any:
        """Ask for a declared action, and return the reply once the server has carried it out.

        It raises as a guarded function does. Another call under this id runs nothing again.
        """
        action = plain({"name": name, "arguments": arguments})
        keys = {**request, "approval_request_id": id, "action": action, "run": True}
        return await ServerRun(self.link, keys, ask_again=ask_again).result(timeout)

    @must_be_awaited
    async def declare_action(self, name: str, **declaration: Any) -> DeclarationRecord:
        """Declare an action, with a manager's key. Takes the keys of `PUT /v1/actions/{name}`."""
        saved = await self.link.call("PUT", path_of("v1", "actions", name), declaration)
        return DeclarationRecord.model_validate(saved)

    @must_be_awaited
    async def list_actions(self) -> list[DeclarationRecord]:
        found = await self.link.list_all("/v1/actions")
        return [DeclarationRecord.model_validate(declared) for declared in found]

    @must_be_awaited
    async def delete_action(self, name: str) -> None:
        await self.link.call("DELETE", path_of("v1", "actions", name))

    @must_be_awaited
    async def list_approvals(self, **filters: str | bool) -> list[RequestRecord]:
        """List requests by any filter of `GET /v1/approvals`, such as status or stranded."""
        found = await self.link.list_all("/v1/approvals", **filters)
        return [RequestRecord.model_validate(request) for request in found]

    @must_be_awaited
    async def decide(
        self, approval_request_id: str, decision: str | None = None, **keys: Any
    ) -> RequestRecord:
        """Vote, with a member's key. Takes feedback, fields, arguments, revision and grant."""
        return await self._post(approval_request_id, "decision", {"decision": decision, **keys})

    @must_be_awaited
    async def resolve(
        self, approval_request_id: str, *, user_id: str, tenant_id: str | None = None, **keys: Any
    ) -> RequestRecord:
        """Relay an end user's answer, with a key made with --answer-for-users."""
        owner = {"user_id": user_id, "tenant_id": tenant_id}
        return await self._post(approval_request_id, "resolve", {**owner, **keys})

    @must_be_awaited
    async def cancel_approval(
        self, approval_request_id: str, reason: str | None = None
    ) -> RequestRecord:
        """Withdraw a pending request, or revoke an approval that has not been redeemed."""
        path = request_path(approval_request_id, "cancel")
        return RequestRecord.model_validate(
            await self.link.write_once("POST", path, {"reason": reason})
        )

    @must_be_awaited
    async def redeem(
        self, approval_request_id: str, attempt: str, action: Any, job_id: str | None = None
    ) -> Redeemed:
        """Redeem an approval.

        With `job_id`, it is refused if that job was stopped, whichever job asked.
        """
        path = request_path(approval_request_id, "redeem")
        redemption = await self.link.call(
            "POST", path, {"attempt": attempt, "action": action, "job_id": job_id}
        )
        return Redeemed.model_validate(redemption)

    @must_be_awaited
    async def record_outcome(
        self,
        approval_request_id: str,
        attempt: str,
        status: str,
        result: Any = None,
        *,
        tool_error: bool = False,
    ) -> RequestRecord:
        path = request_path(approval_request_id, "outcome")
        outcome = {"attempt": attempt, "status": status, "result": result, "tool_error": tool_error}
        # Not through the link, which is silent once a call is interrupted: this must be known.
        return RequestRecord.model_validate(await self.link.connection.call("POST", path, outcome))

    @must_be_awaited
    async def refuse_edit(
        self, approval_request_id: str, revision: int, reason: str
    ) -> RequestRecord:
        """Tell reviewers why the action cannot run as it was edited. Nothing is redeemed."""
        return await self._post(
            approval_request_id, "refuse-edit", {"revision": revision, "reason": reason}
        )

    @must_be_awaited
    async def upload(self, path: str | os.PathLike[str], name: str | None = None) -> FileRecord:
        """Upload a file of up to 8 MiB, for a request's `attachments`."""
        return await files.upload(self.link, path, name)

    @must_be_awaited
    async def save_recurrence(
        self, agent: str, name: str, *, cron: str, time_zone: str, **rule: Any
    ) -> RecurrenceRecord:
        """Have an agent's job started by a cron rule. Saving the same rule again changes nothing.

        Also takes fields, job_instructions, overlap and enabled.
        """
        body = {"cron": cron, "time_zone": time_zone, **rule}
        saved = await self.link.call("PUT", _recurrences_path(agent, name), body)
        return RecurrenceRecord.model_validate(saved)

    @must_be_awaited
    async def get_recurrence(self, agent: str, name: str) -> RecurrenceRecord:
        found = await self.link.call("GET", _recurrences_path(agent, name))
        return RecurrenceRecord.model_validate(found)

    @must_be_awaited
    async def list_recurrences(self, agent: str) -> list[RecurrenceRecord]:
        found = await self.link.list_all(_recurrences_path(agent))
        return [RecurrenceRecord.model_validate(recurrence) for recurrence in found]

    @must_be_awaited
    async def delete_recurrence(self, agent: str, name: str) -> None:
        await self.link.write_once("DELETE", _recurrences_path(agent, name), None)

    @must_be_awaited
    async def reassign(
        self, approval_request_id: str, reviewers: Any, reason: str, requirement: int | None = None
    ) -> RequestRecord:
        """Replace who may meet one requirement, with a manager's key."""
        body = {"reviewers": reviewers, "reason": reason, "requirement": requirement}
        return await self._post(approval_request_id, "reassign", body)

    @must_be_awaited
    async def add_comment(self, approval_request_id: str, text: str) -> CommentRecord:
        """Say something to the other members, with a member's key."""
        path = request_path(approval_request_id, "comments")
        return CommentRecord.model_validate(
            await self.link.write_once("POST", path, {"text": text})
        )

    @must_be_awaited
    async def list_comments(self, approval_request_id: str) -> list[CommentRecord]:
        found = await self.link.list_all(request_path(approval_request_id, "comments"))
        return [CommentRecord.model_validate(comment) for comment in found]

    @must_be_awaited
    async def set_cover(
        self, username: str, *, by: str, until: datetime | str, starts: datetime | str | None = None
    ) -> CoverRecord:
        """For a time, let `by` decide what this member could."""
        path = path_of("v1", "members", username, "cover")
        body = {"by": by, "until": until, "from": starts}
        return CoverRecord.model_validate(await self.link.call("PUT", path, body))

    @must_be_awaited
    async def end_cover(self, username: str) -> None:
        await self.link.write_once("DELETE", path_of("v1", "members", username, "cover"), None)

    @must_be_awaited
    async def export_policies(self) -> dict[str, Any]:
        """Each policy's rule by its name, with a manager's key."""
        found = await self.link.call("GET", "/v1/policy-export")
        return PolicyExport.model_validate(found).policies

    @must_be_awaited
    async def apply_policies(
        self,
        policies: Mapping[str, Any],
        *,
        actions: Mapping[str, Any] | None = None,
        remove_others: bool = False,
        dry_run: bool = False,
    ) -> PolicyChanges:
        """Save all of these rules and declarations or none, with a manager's key."""
        body = {"policies": dict(policies), "remove_others": remove_others, "dry_run": dry_run}
        body |= {"actions": dict(actions)} if actions else {}
        changes = await self.link.call("PUT", "/v1/policies", body, headers=idempotent())
        return PolicyChanges.model_validate(changes)

    @must_be_awaited
    async def try_policies(
        self,
        agent: str,
        action: Any,
        *,
        arguments_schema: Mapping[str, Any] | None = None,
        policies: Mapping[str, Any] | None = None,
    ) -> TrialResult:
        """What the saved policies, or the given ones, would do with an action. Stores nothing."""
        body = {"agent": agent, "action": action, "arguments_schema": arguments_schema}
        found = await self.link.call("POST", "/v1/policy-trials", {**body, "policies": policies})
        return TrialResult.model_validate(found)

    @must_be_awaited
    async def freeze(self, agent: str | None = None, *, reason: str) -> FreezeRecord:
        """Hold an agent's approvals and calls, or else every agent's, with a manager's key."""
        path = path_of("v1", *(("agents", agent) if agent is not None else ()), "freeze")
        return FreezeRecord.model_validate(await self.link.call("POST", path, {"reason": reason}))

    @must_be_awaited
    async def unfreeze(
        self, agent: str | None = None, *, revoke: bool | None = None
    ) -> FreezeRecord:
        """Lift a freeze. `revoke` withdraws unspent approvals, by default after a restore."""
        path = path_of("v1", *(("agents", agent) if agent is not None else ()), "unfreeze")
        return FreezeRecord.model_validate(await self.link.call("POST", path, {"revoke": revoke}))

    @must_be_awaited
    async def resume_policies(self) -> FreezeRecord:
        """Let policies and grants approve again after a restore, with a manager's key."""
        return FreezeRecord.model_validate(await self.link.call("POST", "/v1/resume-policies", {}))

    @must_be_awaited
    async def erase(self, *, reason: str, **which: Any) -> ErasureRecord:
        """Erase, with a manager's key. Takes matching, requests or older_than_days, and dry_run."""
        erased = await self.link.call(
            "POST", "/v1/erasures", {"reason": reason, **which}, patience=_ERASING_SECONDS
        )
        return ErasureRecord.model_validate(erased)

    @must_be_awaited
    async def list_grants(self, job_id: str | None = None) -> list[GrantRecord]:
        """The grants that are in force."""
        found = await self.link.list_all("/v1/grants", job_id=job_id)
        return [GrantRecord.model_validate(grant) for grant in found]

    @must_be_awaited
    async def end_grant(self, grant_id: str) -> GrantRecord:
        ended = await self.link.write_once("DELETE", path_of("v1", "grants", grant_id), None)
        return GrantRecord.model_validate(ended)

    erase_sync = sync_version(erase)
    run_sync = sync_version(run)
    declare_action_sync = sync_version(declare_action)
    list_actions_sync = sync_version(list_actions)
    delete_action_sync = sync_version(delete_action)
    list_grants_sync = sync_version(list_grants)
    end_grant_sync = sync_version(end_grant)
    freeze_sync = sync_version(freeze)
    unfreeze_sync = sync_version(unfreeze)
    resume_policies_sync = sync_version(resume_policies)
    export_policies_sync = sync_version(export_policies)
    apply_policies_sync = sync_version(apply_policies)
    try_policies_sync = sync_version(try_policies)
    reassign_sync = sync_version(reassign)
    add_comment_sync = sync_version(add_comment)
    list_comments_sync = sync_version(list_comments)
    set_cover_sync = sync_version(set_cover)
    end_cover_sync = sync_version(end_cover)
    save_recurrence_sync = sync_version(save_recurrence)
    get_recurrence_sync = sync_version(get_recurrence)
    list_recurrences_sync = sync_version(list_recurrences)
    delete_recurrence_sync = sync_version(delete_recurrence)
    upload_sync = sync_version(upload)
    refuse_edit_sync = sync_version(refuse_edit)
    request_approval_sync = sync_version(request_approval)
    get_approval_status_sync = sync_version(get_approval_status)
    wait_for_resume_sync = sync_version(wait_for_resume)
    pause_sync = sync_version(pause)
    list_approvals_sync = sync_version(list_approvals)
    decide_sync = sync_version(decide)
    resolve_sync = sync_version(resolve)
    cancel_approval_sync = sync_version(cancel_approval)
    redeem_sync = sync_version(redeem)
    record_outcome_sync = sync_version(record_outcome)

    async def _post(self, request_id: str, verb: str, body: dict[str, Any]) -> RequestRecord:
        path = request_path(request_id, verb)
        answer = await self.link.call("POST", path, body, headers=idempotent())
        return RequestRecord.model_validate(answer)


def _recurrences_path(agent: str, *name: str) -> str:
    return path_of("v1", "agents", agent, "recurrences", *name)


def link_of(account: Account | None) -> Link:
    return (account.link if account else Link()).pinned()
