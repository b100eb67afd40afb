from typing import Any

from supervaize.operations import decision_csv
from supervaize.workspaces import audit, audit_file, audit_verify
from supervaize.workspaces.commands import CommandGroup
from supervaize.workspaces.members import find_workspace


class Command(CommandGroup):
    help = "Export and verify the audit trail."

    def add_verbs(self) -> None:
        export = self.verb("export", self.export, "slug")
        export.add_argument("--csv", action="store_true", help="decisions, for a spreadsheet")
        verify = self.verb("verify", self.verify)
        audit_verify.add_arguments(verify)
        verify.set_defaults(needs_database=False)
        self.verb("key", self.key)

    def export(self, slug: str, csv: bool, **_: Any) -> None:
        """Write a workspace's signed audit trail to standard output, as JSON Lines."""
        for line in (decision_csv.export if csv else audit.export)(find_workspace(slug)):
            self.stdout.write(line, ending="")

    def verify(self, file: str, public_key: str | None, **_: Any) -> None:
        """Check an export. Needs no database."""
        self.stdout.write(audit_verify.verify_file(file, public_key))

    def key(self, **_: Any) -> None:
        """Print the public key that signs exports."""
        self.stdout.write(audit_file.public_key_of(audit.signing_key()))
