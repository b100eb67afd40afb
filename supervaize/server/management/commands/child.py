from typing import Any

from django.core.management.base import BaseCommand, CommandParser

from supervaize.server import cluster, web
from supervaize.server.supervisor_link import SupervisorLink


class Command(BaseCommand):
    help = "Internal: one of the processes that `serve` and `work` start."
    requires_system_checks = ()

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("name", help="shown in the process list")
        parser.add_argument("link", type=int)
        parser.add_argument("listener", type=int, nargs="?")

    def handle(self, *args: Any, **options: Any) -> None:
        link = SupervisorLink(options["link"])
        if options["listener"] is None:
            cluster.run(link)
        else:
            web.run(link, options["listener"])
