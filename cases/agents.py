"""Registering agents, and keeping their parameters and webhook secrets."""

import base64
import secrets
from collections.abc import Iterable, Mapping
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from cases.models import Agent, AgentQuerySet, Transport
from supervaize.db import encryption, transactions
from supervaize.db.prepared import Prepared
from supervaize.protocol import exact_json
from supervaize.protocol.agents import AgentSpec
from supervaize.protocol.errors import Conflict, Invalid, NotFound
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.members import check_slug
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.secret_parts import with_parts

_SEEN_GRANULARITY = timedelta(seconds=10)


def find_agent(actor: Actor, slug: str) -> Agent:
    try:
        return Agent.objects.visible_to(actor).get(slug=slug)
    except Agent.DoesNotExist:
        raise NotFound(f"There is no agent {slug!r}.") from None


def ensure_agent(actor: Actor, slug: str) -> Agent:
    actor.require_control(slug, "register an agent")
    check_slug(slug, "agent")
    agent = _by_slug.first(actor.workspace.pk, slug)
    if agent is None:
        return actor.workspace.agents.get_or_create(slug=slug, defaults={"name": slug})[0]
    agent.workspace = actor.workspace
    return agent


@Prepared
def _by_slug(workspace: int, slug: str) -> AgentQuerySet:
    return Agent.objects.filter(workspace=workspace, slug=slug)


@transactions.atomic()
def declare(actor: Actor, slug: str, spec: AgentSpec, transport: str) -> Agent:
    actor.workspace.lock()
    agent = ensure_agent(actor, slug)
    if transport != agent.transport == Transport.HOSTED and agent.online:
        raise Conflict(
            f"The server hosts {slug!r}. Remove it from SUPERVAIZE_AGENTS to run it elsewhere.",
            code="agent_hosted",
        )
    declaration = spec.as_json()
    if agent.transport != transport or not exact_json.same(agent.declaration, declaration):
        agent.name, agent.transport, agent.declaration = spec.name or slug, transport, declaration
        agent.save(update_fields=["name", "transport", "declaration"])
        vars(agent).pop("spec", None)
        _mask_from_now_on(actor.workspace, agent)
        trail.record(actor, "agent.registered", slug, transport=transport, version=spec.version)
    return agent


def mark_seen(agent_pks: Iterable[int], instance: str | None = None) -> None:
    """Note that a process of each agent is running, unless it is the one that is shutting down."""
    now = timezone.now()
    stale = Q(last_seen_at=None) | Q(last_seen_at__lt=now - _SEEN_GRANULARITY)
    due = Agent.objects.filter(stale | ~Q(stopped_instance=""), pk__in=agent_pks)
    due = due.exclude(stopped_instance=instance) if instance else due
    # Reading first spares SQLite its write lock.
    if due.exists():
        due.update(last_seen_at=now, stopped_instance="")


def mark_stopped(agent_pks: Iterable[int], instance: str) -> None:
    """Show agents as offline until a process other than `instance` is heard from."""
    stopped = Agent.objects.filter(pk__in=agent_pks)
    stopped.update(last_seen_at=timezone.now(), stopped_instance=instance)


def webhook_secret(agent: Agent) -> str:
    """The Standard Webhooks secret for calls and callbacks to this agent, made on first use."""
    if not agent.encrypted_webhook_secret:
        unset = Agent.objects.filter(pk=agent.pk, encrypted_webhook_secret="")
        unset.update(encrypted_webhook_secret=_new_webhook_secret())
        agent.refresh_from_db(fields=["encrypted_webhook_secret"])
    return encryption.decrypt(agent.encrypted_webhook_secret)


@transactions.atomic()
def replace_webhook_secret(actor: Actor, agent: Agent) -> str:
    actor.require_control(agent.slug, "replace a webhook secret")
    trail.record(actor, "agent.webhook_secret_replaced", agent.slug)
    agent.encrypted_webhook_secret = _new_webhook_secret()
    agent.save(update_fields=["encrypted_webhook_secret"])
    return webhook_secret(agent)


def parameter_values(agent: Agent) -> dict[str, str]:
    """The values of the parameters that the agent declares now."""
    stored = _stored_parameters(agent)
    names = [parameter.name for parameter in agent.spec.parameters]
    return {name: stored[name]["value"] for name in names if name in stored}


def secret_parameter_names(agent: Agent) -> set[str]:
    """The parameters that must never be shown.

    A value entered as a secret stays one, even if the agent later declares it otherwise.
    """
    entered = {name for name, entry in _stored_parameters(agent).items() if entry["secret"]}
    return entered | {parameter.name for parameter in agent.spec.parameters if parameter.is_secret}


@transactions.atomic()
def set_parameters(actor: Actor, agent: Agent, values: Mapping[str, str | None]) -> None:
    """Set the given parameters; None clears one."""
    actor.require_manager("set an agent's parameters")
    actor.workspace.lock()
    agent = Agent.objects.get(pk=agent.pk)
    declared = {parameter.name: parameter for parameter in agent.spec.parameters}
    before = _stored_parameters(agent)
    stored = dict(before)
    for name, value in values.items():
        if name not in declared:
            raise Invalid.at(name, f"{agent.slug} declares no such parameter.")
        if value is None:
            stored.pop(name, None)
        else:
            stored[name] = {"value": value, "secret": "yes" if declared[name].is_secret else ""}
    if changed := [name for name in values if stored.get(name) != before.get(name)]:
        agent.encrypted_parameters = encryption.encrypt(exact_json.dumps(stored))
        agent.save(update_fields=["encrypted_parameters"])
        _mask_from_now_on(actor.workspace, agent)
        trail.record(actor, "agent.parameters_changed", agent.slug, names=changed)


def mask_all_secrets() -> None:
    """Mask what an upgrade under the wrong secret key could not. Raises if it is still wrong."""
    for agent in Agent.objects.exclude(encrypted_parameters="").select_related("workspace"):
        with transactions.atomic():
            agent.workspace.lock()
            _mask_from_now_on(agent.workspace, agent)


@transactions.atomic()
def forget_parameters(actor: Actor) -> None:
    """Drop a workspace's parameters, and stop masking them, as when the secret key is lost."""
    actor.workspace.lock()
    actor.workspace.agents.update(encrypted_parameters="")
    actor.workspace.encrypted_secrets = ""
    actor.workspace.save(update_fields=["encrypted_secrets"])
    trail.record(actor, "agent.parameters_forgotten", actor.workspace.slug)


def _mask_from_now_on(workspace: Workspace, agent: Agent) -> None:
    """Add the agent's secrets to those that are masked. The caller holds the workspace's lock."""
    stored, names = _stored_parameters(agent), secret_parameter_names(agent)
    values = {stored[name]["value"].strip(): name for name in sorted(names & stored.keys())}
    parts = {part: name for value, name in values.items() for part in with_parts(value)}
    workspace.mask_from_now_on(parts | values)


def _stored_parameters(agent: Agent) -> dict[str, dict[str, str]]:
    if not agent.encrypted_parameters:
        return {}
    return dict(exact_json.loads(encryption.decrypt(agent.encrypted_parameters)))


def _new_webhook_secret() -> str:
    return encryption.encrypt("whsec_" + base64.b64encode(secrets.token_bytes(32)).decode())
