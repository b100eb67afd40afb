from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from supervaize.server import backups
from supervaize.workspaces.commands import SupervaizeCommand


class Command(SupervaizeCommand):
    help = "Load a backup into an empty database. A SQLite backup also loads into PostgreSQL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.set_defaults(needs_database=False)

    def handle(self, *args: Any, **options: Any) -> None:
        backups.restore(options["file"])
        self.stdout.write(f"Restored {options['file']}.")
