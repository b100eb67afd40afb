"""Asking for one action under one id, in as many rounds as it takes, and reading how it ended."""

from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import Action, RequestRecord
from supervaize.protocol.errors import Conflict, NotFound
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.sdk.client import asking, results
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.results import ActionFailed, ApprovalResult, OutcomeUnknown

_REFUSALS: dict[str | None, type[results.NotApproved]] = {
    RequestStatus.REJECTED: results.ApprovalRejected,
    RequestStatus.REQUEST_CHANGES: results.ChangesRequested,
    RequestStatus.EXPIRED: results.ApprovalExpired,
    RequestStatus.CANCELLED: results.ApprovalCancelled,
    RedemptionStatus.REVOKED: results.ApprovalCancelled,
}


class Rounds:
    def __init__(
        self, link: Link, keys: dict[str, Any], *, ask_again: bool, revises: bool = True
    ) -> None:
        """With `revises`, new arguments after a send-back open the next round."""
        self._link, self._keys, self._ask_again, self._revises = link, keys, ask_again, revises
        self._id = str(keys["approval_request_id"])
        running = link.running
        self._job_id: str | None = keys.get("job_id") or (running.job_id if running else None)

    async def ask(self) -> RequestRecord:
        """Ask, or find the request that an earlier call under this id has made."""
        # With this key, a replay gets the round that it asked for, rather than opening another.
        replay_key = self._link.replay_key("guard", self._id)
        if replay_key is None and (first := await self._ask_first_round()):
            return first
        try:
            latest = await asking.read(self._link, self._id)
        except NotFound:
            latest = None
        round = latest.round + self._opens_next_round(latest) if latest else 1
        try:
            asked = await self._send({**self._keys, "round": round}, replay_key)
        # An attachment may be gone by the time of a later call, which needs it no more.
        except (Conflict, FileNotFoundError):
            if latest is None or round > latest.round or not self._stands(latest):
                raise
            return latest
        if not self._is_about(asked):
            raise Conflict(f"An earlier run asked {self._id!r} with other arguments.")
        return asked

    async def _send(self, keys: dict[str, Any], replay_key: str | None) -> RequestRecord:
        return await asking.ask(self._link, keys, replay_key=replay_key)

    async def _ask_first_round(self) -> RequestRecord | None:
        """Most ids are new, so try that before reading. None if a later round may follow it."""
        try:
            asked = await self._send(self._keys, None)
        except (Conflict, FileNotFoundError):
            return None
        is_usable = asked.redemption in (RedemptionStatus.AVAILABLE, RedemptionStatus.REDEEMED)
        return asked if is_usable or asked.status == RequestStatus.PENDING else None

    def _own_action(self, request: RequestRecord) -> Action:
        if request.action is None or request.action.name != self._keys["action"]["name"]:
            raise Conflict(f"{self._id!r} approves something else than this action.")
        return request.action

    def _is_about(self, request: RequestRecord) -> bool:
        actions = (request.proposed_action, request.action)
        return any(item and exact_json.same(dict(item), self._keys["action"]) for item in actions)

    def _stands(self, latest: RequestRecord) -> bool:
        """Whether the stored round answers this call, although it was worded otherwise."""
        return latest.status == RequestStatus.REJECTED or self._is_about(latest)

    def _opens_next_round(self, latest: RequestRecord) -> bool:
        ending = latest.redemption or latest.status
        if ending in (RequestStatus.CANCELLED, RedemptionStatus.REVOKED):
            # Nobody chose to start a run, as they do a job, so that is no reason to ask again.
            return "job_name" not in self._keys and self._job_id not in (None, latest.job_id)
        if ending == RequestStatus.REQUEST_CHANGES:
            return self._revises and not self._is_about(latest)
        return ending == RequestStatus.EXPIRED and (self._ask_again or latest.withdrawn)

    def _result_of(self, request: RequestRecord) -> Any:
        """The stored result of a request that is over. Raises unless its action succeeded."""
        if request.redemption != RedemptionStatus.REDEEMED:
            raise _REFUSALS[request.redemption or request.status](ApprovalResult.of(request))
        if request.outcome is None:
            raise OutcomeUnknown(
                f"{self._id!r} was redeemed, and its outcome is unknown, so it will not run again. "
                f"A manager can settle it at {request.review_url}"
            )
        if request.tool_error:
            raise results.ToolErrored(str(request.outcome.result))
        if request.outcome.status == "failed":
            cause = f" It said: {request.outcome.result}" if request.outcome.result else ""
            failure = ActionFailed(f"{self._id!r} has failed, so it will not run again.{cause}")
            failure.result = request.outcome.result
            raise failure
        return request.outcome.result


class ServerRun(Rounds):
    """A declared action that the server carries out."""

    async def result(self, timeout: float | None) -> Any:
        request = await self._has_run(await self.ask(), timeout)
        while request.withdrawn:
            request = await self._has_run(await self.ask(), timeout)
        if request.redemption:
            self._own_action(request)
        return self._result_of(request)

    async def _has_run(self, asked: RequestRecord, timeout: float | None) -> RequestRecord:
        if not asked.run:
            raise Conflict(f"{self._id!r} was asked without `run`, so the server does not run it.")
        try:
            return await asking.wait(self._link, self._id, timeout, asked, for_outcome=True)
        except results.ApprovalPending:
            request = await asking.read(self._link, self._id, asked.round)
            if await asking.is_held(self._link, request):
                raise results.ApprovalHeld(self._id, request.review_url) from None
            if request.status == RequestStatus.APPROVED:
                raise results.StillSending(self._id, request.review_url) from None
            raise
