import sys
from difflib import unified_diff
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from approvals.policies import editing
from supervaize.operations import restoring
from supervaize.protocol import exact_json
from supervaize.protocol.policies import ApplyPolicies, PolicySet
from supervaize.workspaces.commands import CommandGroup, one_line
from supervaize.workspaces.masking import Mask


class Command(CommandGroup):
    help = "Keep policies as code, or let them approve again after a restore."

    def add_verbs(self) -> None:
        self.verb("export", self.export, "slug")
        apply = self.verb("apply", self.apply, "slug")
        apply.add_argument("file", metavar="FILE", help="an export, or - for standard input")
        apply.add_argument("--dry-run", action="store_true", help="only show the difference")
        apply.add_argument("--remove-others", action="store_true", help="delete those not in FILE")
        self.verb("resume", self.resume, "slug")

    def export(self, slug: str, **_: Any) -> None:
        """Print a workspace's policies and declared actions as JSON."""
        actor = self.operator(slug)
        exported = actor.workspace.mask.record(editing.export_policies(actor))
        self.stdout.write(exact_json.dumps(exported, indent=2))

    def apply(self, slug: str, file: str, dry_run: bool, remove_others: bool, **_: Any) -> None:
        """Save all of a file's policies or none, and print the difference."""
        actor = self.operator(slug)
        wanted = ApplyPolicies(**dict(_read(file)), dry_run=dry_run, remove_others=remove_others)
        changes, mask = editing.apply_policies(actor, wanted), actor.workspace.mask
        for name in changes.actions_saved:
            sides = (changes.actions_before.get(name), changes.actions_after[name])
            self._print_difference(f"actions/{name}", *sides, mask)
        for name in sorted([*changes.added, *changes.changed, *changes.removed]):
            self._print_difference(name, changes.before.get(name), changes.after.get(name), mask)
        for warning in changes.warnings:
            self.stdout.write(one_line(mask(f"Warning: {warning}")))
        kinds = ("added", "changed", "removed", "unchanged")
        counts = ", ".join(f"{len(getattr(changes, kind))} {kind}" for kind in kinds)
        if changes.actions_saved:
            counts += f", and {len(changes.actions_saved)} action(s) declared"
        self.stdout.write(f"{'Nothing was saved. It would be' if dry_run else 'Saved'}: {counts}.")

    def resume(self, slug: str, **_: Any) -> None:
        """Let policies and grants approve again, once no program may repeat a forgotten payment."""
        was_paused = restoring.resume_policies(self.operator(slug))
        said = "are resumed" if was_paused else "were not paused"
        self.stdout.write(f"The policies of {slug} {said}.")

    def _print_difference(self, name: str, saved: Any, given: Any, mask: Mask) -> None:
        sides = (_lines(saved, mask), _lines(given, mask), f"saved/{name}", f"given/{name}")
        for line in unified_diff(*sides, lineterm=""):
            self.stdout.write(one_line(line))


def _read(file: str) -> PolicySet:
    content = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    if not content.strip():
        raise CommandError(f"{one_line(file)} is empty.")
    try:
        return PolicySet.read(exact_json.parse(content.decode()))
    except UnicodeDecodeError:
        raise CommandError(f"{one_line(file)} is not UTF-8. Save it in that encoding.") from None


def _lines(definition: Any, mask: Mask) -> list[str]:
    return exact_json.dumps(mask(definition), indent=2).split("\n") if definition else []
