from typing import Any

from django.core.management.base import CommandParser

from supervaize.operations.erasing import erasures
from supervaize.protocol.erasures import Erase
from supervaize.workspaces.access import Actor
from supervaize.workspaces.commands import SupervaizeCommand, one_line
from supervaize.workspaces.members import find_workspace

_COUNTED = ("requests", "cases", "jobs", "files", "events", "steps")


class Command(SupervaizeCommand):
    help = (
        "Erase what agents and people wrote, from the audit trail too. Amounts and deciders stay."
    )

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("slug", metavar="SLUG")
        which = parser.add_mutually_exclusive_group(required=True)
        many: Any = {"nargs": "+", "action": "extend"}
        which.add_argument("--matching", metavar="TEXT", **many)
        which.add_argument("--request", dest="requests", metavar="ID", **many)
        which.add_argument("--older-than", dest="older_than_days", type=float, metavar="DAYS")
        parser.add_argument("--reason", required=True, metavar="TEXT", help="it stays for good")
        parser.add_argument("--dry-run", action="store_true", help="only say what would go")

    def handle(self, *args: Any, **options: Any) -> None:
        actor = Actor.operator(find_workspace(options["slug"]))
        order = Erase.read({key: options[key] for key in Erase.model_fields})
        erasure = erasures.erase(actor, order)
        lines = [f"Left alone: {one.kind} {one.id}. {one.reason}" for one in erasure.left]
        if order.dry_run:
            lines += [f"Would erase: request {one}" for one in erasure.plan.requests]
        for line in lines:
            self.stdout.write(one_line(actor.workspace.mask(line)))
        counts, verb = erasure.plan.counts, "Would erase" if order.dry_run else "Erased"
        if counts["revisions"] or counts["quotes"]:
            said = "{revisions} revision(s) of policies, and {quotes} quote(s) of them"
            self.stdout.write(f"{verb} it from {said.format_map(counts)}.")
        listed = ", ".join(f"{counts[kind]} {kind[:-1]}(s)" for kind in _COUNTED)
        self.stdout.write(f"{verb} {listed}.")
