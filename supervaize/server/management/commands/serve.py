from typing import Any

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from supervaize.server import serving
from supervaize.workspaces.commands import SupervaizeCommand


class Command(SupervaizeCommand):
    help = "Run web and workers, and replace any that die or stall."

    def add_arguments(self, parser: CommandParser) -> None:
        serving.add_address_arguments(parser)
        parser.add_argument("--no-workers", action="store_false", dest="workers")
        parser.add_argument("--web-processes", type=int, default=1, metavar="N")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["web_processes"] < 1:
            raise CommandError("--web-processes must be 1 or more.")
        serving.run(
            serving.listen(options["host"], options["port"], options["web_processes"]),
            lambda: self.announce(
                f"Supervaize is running at {settings.SUPERVAIZE_BASE_URL}/admin/"
            ),
            workers=options["workers"],
        )
