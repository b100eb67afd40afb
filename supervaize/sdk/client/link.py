"""Which server the SDK talks to, and on behalf of which agent call."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from supervaize.protocol.errors import Invalid
from supervaize.sdk.client.connection import Connection, connect, idempotent
from supervaize.sdk.client.wire import write_json
from supervaize.sdk.runtime.running import RunningCall, current_call


@dataclass(frozen=True, repr=False)
class Link:
    url: str | None = None
    key: str | None = None
    # Kept by a job or case, so that it still works in a thread that the method starts.
    made_in: RunningCall | None = None

    def pinned(self) -> "Link":
        return replace(self, made_in=current_call() or self.made_in)

    @property
    def running(self) -> RunningCall | None:
        running = current_call() or self.made_in
        return None if running is None or running.finished else running

    @property
    def connection(self) -> Connection:
        running = current_call() or self.made_in
        if running and not self.url and not self.key:
            return running.connection
        url = self.url or os.environ.get("SUPERVAIZE_URL")
        key = self.key or os.environ.get("SUPERVAIZE_API_KEY")
        if not url or not key:
            variable, argument = ("API_KEY", "api_key") if url else ("URL", "api_url")
            raise Invalid(f"Set SUPERVAIZE_{variable}, or pass {argument} to Account.")
        return connect(url, key)

    def replay_key(self, *place: str) -> str | None:
        return self.running.replay_key(*place) if self.running else None

    async def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        if running := current_call() or self.made_in:
            running.require_live()
        return await self.connection.call(method, path, body, **options)

    async def write_once(self, method: str, path: str, body: Any) -> Any:
        """A write with no id of its own, which neither a retry nor a replay may repeat."""
        headers = idempotent(self.replay_key(method, path))
        return await self.call(method, path, body, headers=headers)

    async def overwrite(self, method: str, path: str, body: Any) -> Any:
        """A write that replaces what stood. A replay repeats it only to say something else."""
        headers = idempotent(self.replay_key(method, path))
        if running := self.running:
            # A patch names its step in the path, and an upsert in the body.
            place = re.sub(r"/steps/\d+$", "/steps", path)
            headers["Replay-Version"] = running.replay_version(place, write_json(body))
        return await self.call(method, path, body, headers=headers)

    async def list_all(self, path: str, **query: Any) -> list[Any]:
        results: list[Any] = []
        while True:
            page = await self.call("GET", path, query=query)
            results += page["results"]
            if page["next"] is None:
                return results
            query["cursor"] = page["next_cursor"]
