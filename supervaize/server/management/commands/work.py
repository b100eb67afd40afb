from typing import Any

from supervaize.server import serving
from supervaize.workspaces.commands import SupervaizeCommand


class Command(SupervaizeCommand):
    help = "Run workers only. Any number may run, on any host."

    def handle(self, *args: Any, **options: Any) -> None:
        serving.run([], lambda: self.announce("Workers are running."))
