from typing import Any

from supervaize.operations.approvals import decision_csv
from supervaize.workspaces.audit import export_format, trail, verify_command
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.commands import CommandGroup
from supervaize.workspaces.members import find_workspace


class Command(CommandGroup):
    help = "Export and verify the audit trail."

    def add_verbs(self) -> None:
        export = self.verb("export", self.export, "slug")
        export.add_argument("--csv", action="store_true", help="decisions, for a spreadsheet")
        export.add_argument("--since", metavar="DATE", help="the first day, in UTC, or a time")
        export.add_argument("--until", metavar="DATE", help="the last day, or a time to stop at")
        verify = self.verb("verify", self.verify)
        verify_command.add_arguments(verify)
        verify.set_defaults(needs_database=False)
        self.verb("key", self.key)

    def export(self, slug: str, csv: bool, since: str | None, until: str | None, **_: Any) -> None:
        """Write a workspace's signed audit trail to standard output, as JSON Lines."""
        for line in (decision_csv.export if csv else trail.export)(
            find_workspace(slug), Period.read(since, until)
        ):
            self.stdout.write(line, ending="")

    def verify(self, file: str, public_key: str | None, after: str | None, **_: Any) -> None:
        """Check an export. Needs no database."""
        self.stdout.write(verify_command.verify_file(file, public_key, after))

    def key(self, **_: Any) -> None:
        """Print the public key that signs exports."""
        self.stdout.write(export_format.public_key_of(trail.signing_key()))
