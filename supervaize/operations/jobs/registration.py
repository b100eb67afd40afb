"""Checking and storing what an agent declares."""

from approvals.forms.answer import check_definition
from cases import agents
from cases.models import Agent, Transport
from scheduling import wakeups
from scheduling.hosted import hosted_agents
from scheduling.models import Queue
from supervaize.protocol import exact_json
from supervaize.protocol.agents import AgentSpec
from supervaize.workspaces.access import Actor
from supervaize.workspaces.members import find_workspace


def register(actor: Actor, slug: str, spec: AgentSpec, transport: str | None = None) -> Agent:
    actor.require_agent("register an agent")
    actor.own_agent_slug(slug)
    exact_json.check_item_size(spec.as_json(), "This declaration")
    for method in spec.all_methods():
        check_definition(method.fields, at=f"methods.{method.name or method.method or ''}.fields")
    transport = transport or (Transport.WEBHOOK if spec.webhook_url else Transport.PULL)
    agent = agents.declare(actor, slug, spec, transport)
    wakeups.wake(Queue.SLOW)
    return agent


def register_hosted() -> list[Agent]:
    return [
        register(Actor.agent(find_workspace(workspace), slug), slug, agent.spec, Transport.HOSTED)
        for (workspace, slug), agent in hosted_agents().items()
    ]
