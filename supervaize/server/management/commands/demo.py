import secrets
from typing import Any

from django.conf import settings
from django.core.management.base import CommandParser

from approvals.policies import editing
from cases import agents
from supervaize.db import transactions
from supervaize.examples import (
    DEMO_WORKSPACE,
    HOSTED_SAMPLES,
    SAMPLE_FREEZE,
    SAMPLE_JOBS,
    SAMPLE_POLICIES,
    SAMPLE_RECURRENCE,
)
from supervaize.operations import freezing
from supervaize.operations.jobs import recurrences, registration, starting
from supervaize.protocol.jobs import StartJob
from supervaize.protocol.policies import PolicyRule
from supervaize.protocol.recurrences import RecurrenceRule
from supervaize.server import serving
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.commands import SupervaizeCommand
from supervaize.workspaces.models import Role

_LOGINS = {
    "demo": (Role.MANAGER, ["finance", "leads"]),
    "demo-finance": (Role.REVIEWER, ["finance"]),
}


class Command(SupervaizeCommand):
    help = "Set up a sample workspace, and run the sample agents in it."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_address_arguments(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        listeners = serving.listen(options["host"], options["port"])
        settings.SUPERVAIZE_AGENTS = [*settings.SUPERVAIZE_AGENTS, *HOSTED_SAMPLES]
        password = secrets.token_hex(8)
        with transactions.atomic():
            key = _set_up(password)
        url = settings.SUPERVAIZE_BASE_URL
        welcome = f"""
Supervaize is running. Ctrl-C stops it.

  Address:   {url}/admin/
  Username:  demo
  Password:  {password}

The inbox says what to try first. Where a request needs a second person,
that is demo-finance, with the same password.
For an agent of your own, in another terminal:

  export SUPERVAIZE_URL={url}
  export SUPERVAIZE_API_KEY={key}
"""
        serving.run(listeners, lambda: self.announce(welcome))


def _set_up(password: str) -> str:
    workspace, is_new = members.create_workspace(DEMO_WORKSPACE)
    operator = Actor.operator(workspace)
    for username, (role, teams) in _LOGINS.items():
        user = members.ensure_user(operator, username, password=password)
        members.set_member(operator, user, role, teams)
    registration.register_hosted()
    _add_missing_rules(operator)
    if is_new:
        freezing.freeze(operator, *SAMPLE_FREEZE)
    for slug, (name, fields) in SAMPLE_JOBS.items():
        if not workspace.jobs.filter(agent__slug=slug, finished_at=None).exists():
            starting.start_job(operator, slug, StartJob(name=name, fields=fields))
    agents.ensure_agent(operator, "my-agent")
    return keys.create_agent_key(operator, ["my-agent"])


def _add_missing_rules(operator: Actor) -> None:
    """Add the sample policies and the recurring job, and leave a user's changes to them alone."""
    stored = set(operator.workspace.policies.values_list("name", flat=True))
    for name, rule in SAMPLE_POLICIES.items():
        if name not in stored:
            editing.save_policy(operator, name, PolicyRule.read(rule))
    slug, name, rule = SAMPLE_RECURRENCE
    if not agents.find_agent(operator, slug).recurrences.exists():
        recurrences.save_recurrence(operator, slug, name, RecurrenceRule.read(rule))
