from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from supervaize.protocol.values import format_time
from supervaize.server import backups
from supervaize.workspaces.commands import SupervaizeCommand

_FORGOTTEN = (
    "What happened after that is forgotten. A removed member or a revoked key may work again, a "
    "policy may be as it was, a decided request may be pending, and a revoked or spent approval "
    "may be unspent. Jobs and scheduled steps may run a second time.\n"
    "No policy approves until you run `supervaize policy resume SLUG`.\n"
    "To see what to check, run `supervaize agent unfreeze SLUG --dry-run`."
)


class Command(SupervaizeCommand):
    help = "Load a backup into an empty database. A SQLite backup also loads into PostgreSQL."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument(
            "--no-freeze",
            action="store_false",
            dest="freezes",
            help="for a move, when the old server was stopped before the backup was made",
        )
        parser.set_defaults(needs_database=False)

    def handle(self, *args: Any, **options: Any) -> None:
        known_until = backups.restore(options["file"], freezes=options["freezes"])
        self.stdout.write(f"Restored {options['file']}.")
        if options["freezes"]:
            for slug, moment in known_until.items():
                self.stdout.write(f"{slug} is frozen. Its last event is at {format_time(moment)}.")
            self.stdout.write(_FORGOTTEN)
        backups.require_its_secret_key()
