from pathlib import Path
from typing import Any

from django.core.management.base import CommandError, CommandParser

from supervaize.protocol.values import format_time
from supervaize.server import backups
from supervaize.workspaces.commands import SupervaizeCommand

_FORGOTTEN = (
    "What happened after that is forgotten. A removed member or a revoked key may work again, a "
    "policy may be as it was, a decided request may be pending, and a revoked or spent approval "
    "may be unspent. Jobs and scheduled steps may run a second time.\n"
    "No policy approves until a manager resumes policies.\n"
    "To see what to check, run `supervaize agent unfreeze SLUG --dry-run`."
)


class Command(SupervaizeCommand):
    help = "Load a backup into an empty database. A SQLite backup also loads into PostgreSQL."

    def add_arguments(self, parser: CommandParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("file", metavar="FILE", type=Path, nargs="?")
        source.add_argument(
            "--in-place",
            action="store_true",
            help="load nothing: this database was set back by a snapshot or a failover",
        )
        parser.add_argument(
            "--no-freeze",
            action="store_false",
            dest="freezes",
            help="for a move, when the old server was stopped before the backup was made",
        )
        parser.set_defaults(needs_database=False)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["file"]:
            known_until = backups.restore(options["file"], freezes=options["freezes"])
            self.stdout.write(f"Restored {options['file']}.")
        elif options["freezes"]:
            known_until = backups.restore_in_place()
        else:
            raise CommandError("With --no-freeze, --in-place has nothing to do.")
        if options["freezes"]:
            for slug, moment in known_until.items():
                self.stdout.write(f"{slug} is frozen. Its last event is at {format_time(moment)}.")
            self.stdout.write(_FORGOTTEN)
        backups.require_its_secret_key()
