"""The job that a gateway's connection is. It begins with the first tool call."""

import asyncio
import logging
import uuid
from typing import Any

from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid, JobStopped, SupervaizeError
from supervaize.protocol.statuses import ENDED, EntityStatus
from supervaize.protocol.values import abridged
from supervaize.sdk.client.connection import idempotent, path_of
from supervaize.sdk.client.link import Link
from supervaize.sdk.client.wire import write_json
from supervaize.sdk.mcp.exchange import Exchange
from supervaize.sdk.mcp.options import Options
from supervaize.sdk.mcp.upstream import Upstream, named

logger = logging.getLogger(__name__)

_PATIENCE_SECONDS = 2
_LARGEST_ARGUMENTS = 10_000


class Timeline:
    def __init__(self, options: Options, upstream: Upstream) -> None:
        self._options, self._upstream, self._link = options, upstream, Link()
        self.job_id, self._name = f"mcp_{uuid.uuid4().hex}", ""
        self._stopped: JobStopped | None = None
        self._sending: asyncio.Task[None] | None = None
        self._is_overdue = False

    def keys(self, exchange: Exchange) -> dict[str, str]:
        """What puts a request into this job."""
        server = named(self._upstream.info, "name") or self._options.server_in_words
        client = named(exchange.client, "name") or "An MCP client"
        self._name = self._name or f"{abridged(client, 200)} with {abridged(server, 200)}"
        return {"job_id": self.job_id, "job_name": self._name}

    async def note(self, exchange: Exchange, message: str) -> None:
        """Add a call that has no request in this job. Raises JobStopped if the job was stopped.

        An outage delays only the note, since such a call needs nothing of Supervaize.
        """
        text = write_json(exchange.arguments).decode()
        step = {
            "job_name": self.keys(exchange)["job_name"],
            "name": exact_json.escape_unstorable(exchange.tool),
            "message": exact_json.escape_unstorable(message),
            "payload": exchange.arguments
            if _can_be_stored(text)
            else {"As JSON": abridged(text, _LARGEST_ARGUMENTS)},
        }
        is_away = self._is_overdue and self._sending and not self._sending.done()
        self._sending = asyncio.create_task(self._send(step, self._sending))
        _done, waiting = await asyncio.wait(
            [self._sending], timeout=0 if is_away else _PATIENCE_SECONDS
        )
        self._is_overdue = bool(waiting)
        if self._stopped:
            raise self._stopped

    def hear_of(self, error: SupervaizeError) -> None:
        """Remember a stop, so that it holds through an outage too."""
        if isinstance(error, JobStopped):
            self._stopped = error

    async def end(self) -> None:
        """Say that the connection is over. Its pending requests and its approvals stay."""
        if not self._name:
            return
        path = path_of("v1", "jobs", self.job_id)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await asyncio.gather(*filter(None, [self._sending]))
                job = await self._link.call("GET", path, retry_for=0)
                if not (job["stopped_at"] or job["status"] in ENDED):
                    ended = {"status": EntityStatus.COMPLETED, "message": "The client has left."}
                    await self._link.call("POST", f"{path}/respond", ended, retry_for=0)
        except (SupervaizeError, TimeoutError) as error:
            logger.warning("The job was not closed, so it will close by itself. %s", error)

    async def _send(self, step: dict[str, Any], earlier: asyncio.Task[None] | None) -> None:
        if earlier:
            await earlier
        path = path_of("v1", "runs", self.job_id, "steps")
        try:
            await self._link.call("POST", path, step, headers=idempotent())
        except JobStopped as error:
            self._stopped = error
        except SupervaizeError as error:
            logger.warning("A call of %r is missing from its job. %s", step["name"], error)


def _can_be_stored(arguments: str) -> bool:
    try:
        # A step holds them a few levels down.
        exact_json.parse(arguments, depth=limits.JSON_DEPTH // 2)
    except Invalid:
        return False
    return len(arguments) <= _LARGEST_ARGUMENTS
