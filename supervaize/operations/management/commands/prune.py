from datetime import timedelta
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django.utils import timezone

from supervaize.operations.jobs import pruning
from supervaize.workspaces.commands import SupervaizeCommand

_MOST_DAYS = 36_500


class Command(SupervaizeCommand):
    help = "Delete jobs that ended long ago and have no work queued."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--older-than", type=float, required=True, metavar="DAYS")
        parser.add_argument("--dry-run", action="store_true")

    def handle(self, *args: Any, **options: Any) -> None:
        if not 0 <= options["older_than"] <= _MOST_DAYS:
            raise CommandError(f"--older-than is a number of days from 0 to {_MOST_DAYS}.")
        cutoff = timezone.now() - timedelta(days=options["older_than"])
        if options["dry_run"]:
            self.stdout.write(f"Would prune {pruning.prunable(cutoff).count()} job(s).")
        else:
            self.stdout.write(f"Pruned {pruning.prune(cutoff)} job(s).")
