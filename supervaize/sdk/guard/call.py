"""The three steps of a guarded call: ask, wait, and redeem and run.

The decorator, the frameworks' tools and the MCP gateway arrange these, and repeat none.
"""

import inspect
import math
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

from supervaize.protocol.approvals import Action, RequestRecord
from supervaize.protocol.errors import Conflict, Frozen, Invalid
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.sdk.client import asking, results, sync
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.results import ActionFailed, EditRefused
from supervaize.sdk.client.rounds import Rounds
from supervaize.sdk.client.wire import storable_text
from supervaize.sdk.guard import acting
from supervaize.sdk.runtime.running import skipped_on_replay

_AVAILABLE = RedemptionStatus.AVAILABLE
_key: ContextVar[str] = ContextVar("idempotency_key")


def idempotency_key() -> str:
    """The key that a guarded function passes to the system that it acts on."""
    try:
        return _key.get()
    except LookupError:
        raise RuntimeError("Only a function under @requires_approval has this key.") from None


class Callee(Protocol):
    """What is to run, with its arguments. `Invocation` is that for a Python function."""

    shown: dict[str, Any]

    def schema(self) -> dict[str, Any]: ...

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Any]: ...

    def recorded(self, result: Any) -> Any: ...


class GuardedCall(Rounds):
    def __init__(
        self,
        account: Account,
        callee: Callee,
        keys: dict[str, Any],
        *,
        ask_again: bool,
        revises: bool = True,
        acts: bool = True,
    ) -> None:
        """A call that `acts` goes from `ask` to `run` with no pause, or else calls `give_up`."""
        super().__init__(account.link, keys, ask_again=ask_again, revises=revises)
        # Whether another call has redeemed the approval, so that this one waits for its outcome.
        self.has_joined = self.has_redeemed = False
        # The round that `run` last went by, which is a later one if its first was withdrawn.
        self.approval: RequestRecord | None = None
        self._account, self._callee = account, callee
        # An agent's method can be unwound at any request, and is then replayed from its start.
        self._redeems_on_asking = acts and not self._link.running
        self._redeemed: tuple[acting.Attempt, str] | None = None

    def give_up(self) -> None:
        """Say that an approval which the asking redeemed will not run after all."""
        if self._redeemed:
            self._redeemed[0].disown()
            self._redeemed = None

    async def wait(self, asked: RequestRecord, timeout: float | None) -> RequestRecord:
        """The request once it is over. Raises ApprovalPending after `timeout` seconds."""
        # A replay was given the answer that its first run got, which may be out of date.
        if asked.status == RequestStatus.PENDING or self._link.running:
            return await asking.wait(self._link, self._id, timeout, asked)
        return asked

    async def as_it_stands(self, asked: RequestRecord) -> RequestRecord:
        """The round that was asked, without waiting. A replay was given its first run's copy."""
        return await asking.read(self._link, self._id, asked.round) if self._link.running else asked

    async def run(
        self, request: RequestRecord, timeout: float | None, *, waits: bool = True
    ) -> Any:
        """Run what was approved, or give the result of the call that did. Raises for a refusal.

        It waits out a freeze, and asks again for an approval that was withdrawn. Those raise
        ApprovalPending after `timeout` seconds, or at once unless it `waits`.
        """
        patience = timeout if waits else 0
        deadline = time.monotonic() + (math.inf if patience is None else patience)
        while self._redeemed or request.withdrawn or request.redemption == _AVAILABLE:
            if self._redeemed:
                (attempt, key), self._redeemed, self.approval = self._redeemed, None, request
                return await self._run(attempt, self._callee.shown, key)
            if request.withdrawn:
                request = await self.wait(await self.ask(), patience)
                continue
            action = self._own_action(request)
            await self._refuse_unfit_edit(request, action.arguments)
            with skipped_on_replay(f"guard:{self._id}"):
                attempt = acting.Attempt(self._link, self._id)
                try:
                    redemption = await attempt.redeem(action, self._job_id)
                except BaseException as error:
                    await attempt.close(None)
                    if not isinstance(error, Conflict):
                        raise
                    request = await asking.read(self._link, self._id, request.round)
                    is_unspent = request.redemption == _AVAILABLE
                    if is_unspent and not isinstance(error, Frozen):
                        raise
                else:
                    return await self._run(attempt, action.arguments, redemption.idempotency_key)
            if is_unspent:
                request = await asking.wait_out_freeze(self._link, request, deadline)
        if request.redemption:
            self._own_action(request)
        if request.redemption == RedemptionStatus.REDEEMED:
            self.has_joined = True
            request = await acting.wait_for_outcome(self._link, request, timeout)
        return self._callee.recorded(self._result_of(request))

    def _own_action(self, request: RequestRecord) -> Action:
        self.approval = request
        return super()._own_action(request)

    async def _send(self, keys: dict[str, Any], replay_key: str | None) -> RequestRecord:
        if keys.get("arguments_schema") is None:
            keys = {**keys, "arguments_schema": self._callee.schema(), "fit_schema": True}
        if not (self._redeems_on_asking and self._can_run_as_asked()):
            return await super()._send(keys, replay_key)
        attempt = acting.Attempt(self._link, self._id)
        asked = await attempt.ask(keys, self._job_id)
        if asked.redeemed:
            self._redeemed = attempt, asked.redeemed.idempotency_key
        return asked

    def _can_run_as_asked(self) -> bool:
        try:
            self._callee.approved(self._callee.shown)
        except EditRefused:
            # Reviewers are told once it is approved, with nothing redeemed.
            return False
        return True

    async def _refuse_unfit_edit(self, request: RequestRecord, arguments: dict[str, Any]) -> None:
        try:
            self._callee.approved(arguments)
        except EditRefused as refusal:
            reason = storable_text(refusal.message, 300)
            await self._account.refuse_edit(self._id, request.revision, reason)
            raise

    async def _run(self, attempt: acting.Attempt, arguments: dict[str, Any], key: str) -> Any:
        try:
            # Only now, since the caller may have changed its objects during the redemption.
            call = self._callee.approved(arguments)
        except Invalid as refusal:
            await attempt.close("failed", f"It was not run. {refusal.message}")
            raise
        self.has_redeemed = True
        attempt.begin()
        key_token = _key.set(key)
        try:
            result = sync.call_back(call, key)
            if inspect.iscoroutine(result) and sync.is_blocking():
                result.close()
                raise TypeError("A sync function returned a coroutine, which was not run.")
            if inspect.isawaitable(result):
                result = await result
        except ActionFailed as failure:
            await attempt.close("failed", failure.message)
            raise
        except results.ToolErrored as error:
            await attempt.close("failed", error.message, tool_error=True)
            raise
        except BaseException:
            await attempt.close(None)
            raise
        finally:
            _key.reset(key_token)
        await attempt.close("succeeded", result)
        return result
