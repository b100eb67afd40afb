from typing import Any

from supervaize.workspaces.commands import CommandGroup
from supervaize.workspaces.members import create_workspace
from supervaize.workspaces.models import Workspace


class Command(CommandGroup):
    help = "Create and list workspaces."

    def add_verbs(self) -> None:
        self.verb("create", self.create, "slug")
        self.verb("list", self.list_all).add_argument("--json", action="store_true", dest="as_json")

    def create(self, slug: str, **_: Any) -> None:
        """Create a workspace."""
        created = create_workspace(slug)[1]
        self.stdout.write(f"Workspace {slug} {'created' if created else 'already exists'}.")

    def list_all(self, as_json: bool, **_: Any) -> None:
        """List the workspaces."""
        rows = Workspace.objects.values("slug", "schedule_paused")
        self.show([dict(row) for row in rows], as_json=as_json)
