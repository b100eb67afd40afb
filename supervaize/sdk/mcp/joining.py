"""Finding the request for a tool call: one that an identical call has made, or a new one.

Identical calls share a `conversation_id`. Each request's id derives from the one before, so two
gateways that ask at once make one request. It ends in a digest of the gateway's headers and
environment. Those may choose another account, or only be a new token for the same one.
"""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Conflict, Invalid, JobStopped
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.results import OutcomeUnknown
from supervaize.sdk.guard.call import GuardedCall
from supervaize.sdk.mcp import suspicion
from supervaize.sdk.mcp.options import Options
from supervaize.sdk.mcp.tool_run import ToolRun
from supervaize.sdk.mcp.upstream import named

_REFUSAL_STANDS = timedelta(hours=1)
_MOST_SKIPPED, _MOST_READ = 100, 20


async def join_or_ask(
    options: Options, run: ToolRun, server: Any, job: dict[str, str]
) -> tuple[GuardedCall, RequestRecord]:
    """Ask in `job`, unless there is a request to join."""
    account, keys = Account(), {**_keys(options, run, server), **job}

    def call_under(request_id: str) -> GuardedCall:
        return GuardedCall(
            account, run, {**keys, "approval_request_id": request_id}, ask_again=False
        )

    setting = exact_json.fingerprint(ascii([options.headers, sorted(options.environment.items())]))
    # However soon such a call ends, this one is a repeat of it.
    repeated = [await asyncio.shield(twin) for twin in run.twins]
    latest, rival = await _latest(account, keys["conversation_id"], ending := setting[:8])
    is_repeat = latest and latest.outcome and latest.approval_request_id in repeated
    if latest and not latest.withdrawn and (is_repeat or _answers_identical_calls(latest)):
        return call_under(latest.approval_request_id), latest
    keys["needs_person"] = await suspicion.after_an_error(account, keys["action"])
    if rival and not keys["needs_person"]:
        keys["needs_person"] = (
            "An identical call, under other headers or another environment, is "
            f"{rival.redemption or rival.status}: {rival.review_url}"
        )
    if latest and latest.withdrawn:
        return await _ask(call_under, latest.approval_request_id, keys)
    request_id = latest.approval_request_id if latest else ""
    for _ in range(_MOST_SKIPPED):
        digest = exact_json.fingerprint([keys["conversation_id"], request_id])
        request_id = f"mcp-{digest[:32]}{ending}"
        try:
            return await _ask(call_under, request_id, keys)
        except JobStopped:
            raise
        except Conflict as conflict:
            taken = conflict
        if latest is None:
            # The minute keeps clear of the long run of ids that pruning may have spent.
            request_id += str(time.time() // 60)
    raise taken


async def _latest(
    account: Account, conversation: str, ending: str
) -> tuple[RequestRecord | None, RequestRecord | None]:
    """The last request whose id ends so, and the last other one that is open or was just refused.

    Raises while any other may have taken effect unseen.
    """
    query = {"conversation_id": conversation, "newest_first": True, "limit": _MOST_READ}
    found = (await account.link.call("GET", "/v1/approvals", query=query))["results"]
    own, rivals = [], []
    for request in map(RequestRecord.model_validate, found):
        if request.approval_request_id.endswith(ending):
            own.append(request)
        elif request.redemption == RedemptionStatus.REDEEMED and request.outcome is None:
            raise OutcomeUnknown(
                "An identical call began under other headers or another environment, and has no "
                f"outcome yet. A manager can settle it at {request.review_url}"
            )
        elif _answers_identical_calls(request):
            rivals.append(request)
    return next(iter(own), None), next(iter(rivals), None)


async def _ask(
    call_under: Callable[[str], GuardedCall], request_id: str, keys: dict[str, Any]
) -> tuple[GuardedCall, RequestRecord]:
    try:
        return (call := call_under(request_id)), await call.ask()
    except Invalid as error:
        if any(path.startswith("arguments_schema") for path in error.fields):
            # We do not read the tool's schema, so the tool alone holds its arguments to it.
            del keys["arguments_schema"]
        elif reason := suspicion.for_loose_spelling(error, keys["action"]["arguments"]):
            keys |= {
                "fit_schema": True,
                "needs_person": f"{keys['needs_person'] or ''} {reason}".strip(),
            }
        else:
            raise
        return (call := call_under(request_id)), await call.ask()


def _answers_identical_calls(request: RequestRecord) -> bool:
    if request.status == RequestStatus.PENDING or request.redemption == RedemptionStatus.AVAILABLE:
        return True
    if request.redemption == RedemptionStatus.REDEEMED:
        # While it runs, and until a manager has settled an unknown outcome.
        return request.outcome is None
    if RequestStatus.EXPIRED in (request.status, request.redemption):
        return False
    refused_at = request.revoked_at or request.decided_at
    return bool(refused_at and datetime.now(UTC) < refused_at + _REFUSAL_STANDS)


def _keys(options: Options, run: ToolRun, server: Any) -> dict[str, Any]:
    name, client = run.exchange.tool, run.exchange.client
    description, schema = run.tool.get("description"), run.tool.get("inputSchema")
    # All that a reviewer relies on. The client's version is left out, since it may update itself.
    identity = [
        options.command,
        options.folder,
        options.url,
        dict.fromkeys(options.headers),
        _named(client, "name"),
    ]
    identity += [name, description, schema, run.shown]
    return {
        "action": {"name": name, "arguments": run.shown},
        "arguments_schema": schema,
        "editable": options.editable_in(name) or None,
        "conversation_id": f"mcp-{exact_json.fingerprint(identity)[:40]}",
        "payload": {
            "MCP server": f"{_named(server, 'name', 'version')} ({options.server_in_words})",
            **({"Its working directory": options.folder} if options.folder else {}),
            "MCP client": _named(client, "name", "version"),
            "The server's description of the tool": exact_json.escape_unstorable(
                str(description or "")
            ),
        },
    }


def _named(info: Any, *keys: str) -> str:
    return named(info, *keys) or "Unnamed"
