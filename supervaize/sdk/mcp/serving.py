"""The gateway's process: its two transports, and its end."""

import asyncio
import logging
import os
import signal
from contextlib import AsyncExitStack
from typing import Any, NoReturn

from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.stdio import stdio_server

from supervaize.sdk.mcp import http
from supervaize.sdk.mcp.gateway import Gateway
from supervaize.sdk.mcp.notes import Notes
from supervaize.sdk.mcp.options import Options
from supervaize.sdk.mcp.upstream import Upstream

logger = logging.getLogger(__name__)


def run(options: Options) -> None:
    logging.basicConfig(format="supervaize-mcp: %(message)s")
    asyncio.run(_serve(options))


async def _serve(options: Options) -> NoReturn:
    async with stdio_server() as (from_client, to_client), AsyncExitStack() as stack:
        refusals: dict[Any, http.Refusal] = {}
        try:
            from_server, to_server = await _connect(options, refusals, stack)
        except OSError as error:
            logger.error("%s could not be started: %s", options.server_in_words, error.strerror)
            os._exit(1)
        notes = Notes(options)
        upstream = Upstream(to_server, to_client, refusals, notes.adapt)
        gateway = Gateway(options, upstream, notes, to_client)
        client = asyncio.create_task(gateway.serve(from_client))
        server = asyncio.create_task(upstream.listen(from_server))
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, client.cancel)
        await asyncio.wait([client, server], return_when=asyncio.FIRST_COMPLETED)
        ended = server if server.done() else client
        if fault := not ended.cancelled() and ended.exception():
            logger.error("The gateway failed.", exc_info=fault)
        elif ended is server:
            logger.error("%s has ended.", options.server_in_words)
        await gateway.close()
        await stack.aclose()
        # The thread that reads standard input cannot be stopped, and Python would wait for it.
        os._exit(int(bool(fault) or ended is server))


async def _connect(
    options: Options, refusals: dict[Any, http.Refusal], stack: AsyncExitStack
) -> Any:
    if options.url:
        transport = streamable_http_client(
            options.url,
            http_client=await stack.enter_async_context(http.Client(options.headers, refusals)),
            max_sse_event_size=None,
            keep_open_on_network_error=True,
        )
    else:
        program, *arguments = options.command
        server = StdioServerParameters(command=program, args=arguments, env=options.environment)
        transport = stdio_client(server)
    return await stack.enter_async_context(transport)
