"""Agents that the operator lists in SUPERVAIZE_AGENTS, run inside a worker."""

import importlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import httpx
from django.conf import settings
from django.core.handlers.wsgi import WSGIHandler

from scheduling.calls import call_body, job_of
from scheduling.models import Work
from supervaize import sdk
from supervaize.protocol import exact_json
from supervaize.protocol.agents import Call, CallResult
from supervaize.protocol.errors import Invalid
from supervaize.sdk.client.connection import Connection
from supervaize.sdk.client.wire import read_json, write_json
from supervaize.sdk.runtime.execution import execute
from supervaize.sdk.runtime.running import RunningCall
from supervaize.workspaces.access import Actor

# No HTTP header can set this key of the WSGI environment.
ACTOR_KEY = "supervaize.actor"
# Set late in a shutdown, when a guarded function that began might be cut off.
closing = threading.Event()


@cache
def hosted_agents() -> dict[tuple[str, str], sdk.Agent]:
    """Import the hosted agents, keyed by workspace slug and agent slug.

    That runs the operator's code, so fork first.
    """
    if settings.SUPERVAIZE_AGENTS and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    loaded = [_load(entry) for entry in settings.SUPERVAIZE_AGENTS]
    return {(workspace, agent.slug): agent for workspace, agent in loaded}


def deliver(work: Work, call: Call) -> CallResult:
    workspace = job_of(work).workspace
    agent = hosted_agents()[workspace.slug, call.agent]
    actor = Actor.agent(workspace, call.agent, answer_for_users=agent.answer_for_users)
    connection = Connection("http://localhost", "hosted", transport=_InProcess(actor))
    # Through JSON, so that the method sees the same types as it would anywhere else.
    received = Call.model_validate(read_json(exact_json.dumps(call_body(call))))
    running = RunningCall(received, connection, suspends=True, closing=closing)
    result = execute(agent, running)
    # One in a thread of its own outlasts the method, and is spared only while this runs.
    running.wait_for_actions()
    return CallResult.read(exact_json.loads(write_json(result)))


@cache
def api_handler() -> WSGIHandler:
    return WSGIHandler()


@cache
def _api_thread() -> ThreadPoolExecutor:
    """The thread that answers hosted agents' API calls.

    One thread means one database connection, however many threads or loops an agent uses.
    """
    return ThreadPoolExecutor(1, thread_name_prefix="hosted-api")


class _InProcess(httpx.BaseTransport):
    def __init__(self, actor: Actor) -> None:
        self._actor = actor

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return _api_thread().submit(self._respond, request).result()

    def _respond(self, request: httpx.Request) -> httpx.Response:
        def application(environ, start_response):  # type: ignore[no-untyped-def]
            # httpx hands over the decoded path; WSGI wants its UTF-8 bytes read as Latin-1.
            path = environ["PATH_INFO"].encode().decode("latin-1")
            environ.update(
                {
                    "PATH_INFO": path,
                    "RAW_URI": request.url.raw_path.decode(),
                    ACTOR_KEY: self._actor,
                }
            )
            return api_handler()(environ, start_response)

        response = httpx.WSGITransport(application).handle_request(request)
        response.read()
        return response


def _load(entry: str) -> tuple[str, sdk.Agent]:
    workspace, _, path = (part.strip() for part in entry.partition("="))
    module, _, attribute = path.partition(":")
    if not (workspace and module and attribute):
        raise Invalid(f"SUPERVAIZE_AGENTS: write {entry!r} as workspace=module:attribute.")
    try:
        agent = getattr(importlib.import_module(module), attribute)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise Invalid(f"SUPERVAIZE_AGENTS: {path} cannot be imported. {cause}") from error
    if not isinstance(agent, sdk.Agent):
        raise Invalid(f"SUPERVAIZE_AGENTS: {path} is not a supervaize.sdk.Agent.")
    for method in agent.all_methods():
        method.function()
    return workspace, agent
