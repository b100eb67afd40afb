import json
import os
import signal
import sys
import threading
import uuid
from typing import Any

from django.conf import settings
from django.utils import timezone

from cases import agents
from supervaize.operations.jobs import deadlines
from supervaize.protocol.errors import SupervaizeError
from supervaize.server import serving
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.commands import SupervaizeCommand
from supervaize.workspaces.models import Role


class Command(SupervaizeCommand):
    help = "Internal: the server behind supervaize.sdk.testing. Takes JSON lines until input ends."

    def handle(self, *args: Any, **options: Any) -> None:
        commands = threading.Thread(target=self._serve_commands, daemon=True)
        serving.run(serving.listen("127.0.0.1", 0), commands.start)

    def _serve_commands(self) -> None:
        try:
            for line in sys.stdin:
                command = json.loads(line)
                try:
                    answer = (
                        _set_up(**command) if command.pop("do") == "set_up" else _expire(**command)
                    )
                except SupervaizeError as error:
                    answer = error.body()
                self.announce(json.dumps(answer))
        finally:
            os.kill(os.getpid(), signal.SIGTERM)


def _set_up(
    agent: str, teams_by_member: dict[str, list[str]], declaration: Any, parameters: dict[str, str]
) -> dict[str, Any]:
    workspace, _ = members.create_workspace(f"test-{uuid.uuid4().hex[:12]}")
    operator = Actor.operator(workspace)
    stored = agents.ensure_agent(operator, agent)
    stored.declaration = declaration
    stored.save()
    agents.set_parameters(operator, stored, parameters)
    user_keys = {}
    for username, teams in teams_by_member.items():
        user = members.ensure_user(operator, username)
        membership = members.set_member(operator, user, Role.MANAGER, teams)
        user_keys[username] = keys.create_user_key(operator, membership)
    return {
        "url": settings.SUPERVAIZE_BASE_URL,
        "workspace": workspace.slug,
        "agent_key": keys.create_agent_key(operator, [agent], answer_for_users=True),
        "user_keys": user_keys,
    }


def _expire(workspace: str, approval_request_id: str) -> dict[str, Any]:
    requests = members.find_workspace(workspace).requests.pending()
    requests.filter(approval_request_id=approval_request_id).update(expires_at=timezone.now())
    return {"expired": deadlines.expire_overdue(requests)}
