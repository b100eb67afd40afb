"""A controller's registration, and the handshake that lets it launch."""

from typing import Any

from cases.models import Agent
from supervaize.compat import lenient_json, sending
from supervaize.compat.models import Remote
from supervaize.compat.supervaizer import TRANSPORT, forms
from supervaize.db import encryption
from supervaize.operations.jobs import registration
from supervaize.protocol.agents import AgentSpec
from supervaize.protocol.errors import Forbidden
from supervaize.workspaces.access import Actor


def register_controller(actor: Actor, details: dict[str, Any]) -> dict[str, Any]:
    remote = {
        "url": lenient_json.url_of(details.get("url"), "url"),
        "instance_id": str(details.get("server_id")),
        "encrypted_api_key": encryption.encrypt(str(details.get("api_key") or "")),
        "public_key": str(details.get("public_key") or ""),
    }
    agents = [
        register_agent(actor, item) for item in lenient_json.objects_in(details.get("agents"))
    ]
    for agent in agents:
        Remote.objects.update_or_create(agent=agent, defaults=remote)
        sending.make_due_now(agent.work.calls().filter(attempts__gt=0))
    authorization = {
        "audience": f"supervaizer-server:{remote['instance_id']}",
        "agents": [{"id": agent.slug, "slug": agent.slug} for agent in agents],
    }
    handshake = {"controller_api_key_match": True, "workspace_authorization": authorization}
    return {"supervaizer_handshake": handshake}


def register_agent(actor: Actor, details: dict[str, Any]) -> Agent:
    slug = str(details.get("slug"))
    if slug not in actor.agent_slugs:
        raise Forbidden(
            f"This key is not for the agent {slug!r}. Make one that names each of the "
            f"controller's agents: supervaize key create {actor.workspace} --agent {slug}"
        )
    declared = lenient_json.object_of(details.get("methods")) or {}
    custom = lenient_json.object_of(declared.get("custom")) or {}
    # The controller takes an answer, and tells a job's status, with no method of the agent's.
    methods: dict[str, Any] = {"human_answer": {}, "job_status": {}}
    for role in ("job_start", "job_stop", "job_status"):
        if isinstance(declared.get(role), dict):
            methods[role] = _method(declared[role])
    methods["custom"] = {
        name: _method(method) for name, method in custom.items() if isinstance(method, dict)
    }
    keys = ("name", "description", "is_secret", "is_required")
    spec = {
        **{
            key: lenient_json.text_of(details.get(key)) or None
            for key in ("name", "description", "version")
        },
        "methods": methods,
        "parameters": [
            {key: parameter[key] for key in keys if parameter.get(key) is not None}
            for parameter in lenient_json.objects_in(details.get("parameters_setup"))
        ],
    }
    return registration.register(actor, slug, AgentSpec.read(spec), TRANSPORT)


def _method(declared: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": lenient_json.text_of(declared.get("name")) or "method",
        "description": lenient_json.text_of(declared.get("description")),
        "fields": [
            forms.method_field(field) for field in lenient_json.objects_in(declared.get("fields"))
        ],
    }
