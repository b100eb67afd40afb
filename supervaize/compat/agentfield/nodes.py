"""A node's registration, and what its restart means for its executions."""

import re
from typing import Any

from cases import agents
from cases.models import Agent
from supervaize.compat import lenient_json, sending
from supervaize.compat.agentfield import TRANSPORT, executions
from supervaize.compat.models import Execution, Remote
from supervaize.db import transactions
from supervaize.operations.jobs import registration
from supervaize.operations.jobs.starting import new_id
from supervaize.protocol.agents import AgentSpec
from supervaize.protocol.errors import Forbidden
from supervaize.workspaces.access import Actor

_GO_HEARTBEAT_SECONDS = 120
_REDISPATCH = "redispatch_after_restart"
_RERUN_WARNING = (
    "All of its code then runs again. It gets the decisions already made, "
    "but an approval that the earlier run was given is asked for again."
)


def register(actor: Actor, body: dict[str, Any]) -> None:
    # The TypeScript and Go SDKs name no instance, and register only when they start.
    slug, instance_id = str(body.get("id")), str(body.get("instance_id") or new_id("process"))
    reasoners = set(_names(body, "reasoners"))
    skills = [name for name in _names(body, "skills") if name not in reasoners]
    if slug not in actor.agent_slugs:
        raise Forbidden(f"Use a key for this node: supervaize key create WORKSPACE --agent {slug}")
    url = lenient_json.url_of(body.get("base_url"), "base_url")
    with transactions.atomic():
        agent = registration.register(actor, slug, _spec_of(body), TRANSPORT)
        Remote.objects.update_or_create(
            agent=agent, defaults={"url": url, "instance_id": instance_id, "skills": skills}
        )
        agent.heartbeat_seconds = _heartbeat_seconds(body)
        agent.save(update_fields=["heartbeat_seconds"])
        agents.mark_seen([agent.pk])
    setting = agents.parameter_values(agent).get(_REDISPATCH, "")
    redispatch = setting.strip().lower() in ("yes", "y", "true", "on", "1")
    running = Execution.objects.filter(
        job__agent=agent, job__finished_at=None, job__stopped_at=None
    )
    for job_id in running.exclude(instance_id=instance_id).values_list("job__job_id", flat=True):
        executions.handle_lost_process(actor, job_id, redispatch=redispatch)
    sending.make_due_now(agent.work.calls().filter(attempts__gt=0))


def note_heartbeat(agent: Agent, body: dict[str, Any]) -> None:
    if "phase" in body and not agent.heartbeat_seconds:
        # Only the Go SDK says so, and its older versions register no interval.
        agent.heartbeat_seconds = _GO_HEARTBEAT_SECONDS
        agent.save(update_fields=["heartbeat_seconds"])
    agents.mark_seen([agent.pk])


def _heartbeat_seconds(body: dict[str, Any]) -> int:
    """The interval that a node registers as a Go duration, such as 2m0s."""
    config = lenient_json.object_of(body.get("communication_config")) or {}
    parts = re.findall(r"(\d{1,5})(?:\.\d+)?([hms])(?!s)", str(config.get("heartbeat_interval")))
    return sum(int(amount) * {"h": 3600, "m": 60, "s": 1}[unit] for amount, unit in parts[:3])


def _names(body: dict[str, Any], key: str) -> list[str]:
    return [str(item.get("id")) for item in lenient_json.objects_in(body.get(key))]


def _spec_of(body: dict[str, Any]) -> AgentSpec:
    names = list(dict.fromkeys([*_names(body, "reasoners"), *_names(body, "skills")]))
    fields = [
        {
            "name": "reasoner",
            "label": "Reasoner or skill",
            "required": True,
            "choices": names or None,
        },
        {"name": "input", "label": "Input", "type": "dict", "default": {}},
    ]
    again = {"name": "Dispatch again", "description": f"For after a restart. {_RERUN_WARNING}"}
    return AgentSpec.read(
        {
            "version": lenient_json.text_of(body.get("version")) or None,
            "methods": {
                "job_start": {"fields": fields},
                "job_stop": {},
                "human_answer": {},
                "custom": {executions.DISPATCH_AGAIN: again},
            },
            "parameters": [
                {
                    "name": _REDISPATCH,
                    "description": "Set to yes to run an execution again from its start after a "
                    "restart, unless an approval may have reached it.",
                }
            ],
        }
    )
