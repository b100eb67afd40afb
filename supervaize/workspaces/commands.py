"""What the management commands share: a ready database, one-line failures and listings."""

import fcntl
import sqlite3
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.core.management.base import CommandParser
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from supervaize.protocol import exact_json
from supervaize.protocol.errors import SupervaizeError
from supervaize.workspaces.access import Actor
from supervaize.workspaces.members import find_workspace

# A table that stands from before `pg_restore` loads anything until the workspaces are frozen.
UNFINISHED_RESTORE = "supervaize_unfinished_restore"


def prepare_database(*, migrate: bool = False) -> None:
    """Bring the database up to date, or say how.

    Only SQLite is migrated unasked: several hosts may share PostgreSQL, so its operator picks the
    time.
    """
    with (settings.SUPERVAIZE_HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        executor = MigrationExecutor(connection)
        if not executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return
        if connection.vendor != "sqlite" and not migrate:
            raise CommandError("The database is not up to date. Run `supervaize migrate`.")
        call_command("migrate", verbosity=0, interactive=False)


def _refuse_unfinished_restore() -> None:
    if UNFINISHED_RESTORE in connection.introspection.table_names():
        raise CommandError(
            "A restore into this database has not finished, so nothing in it is frozen. "
            "Restore again, into a new database."
        )


def one_line(value: object) -> str:
    """Escape text for a terminal, so that it cannot move the cursor or pass for another row."""
    text = "" if value is None else str(value)
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _OneLineParser(CommandParser):
    def error(self, message: str) -> NoReturn:
        if self.called_from_command_line:
            self.exit(2, f"{self.prog}: {message} (see --help)\n")
        raise CommandError(message)


class SupervaizeCommand(BaseCommand):
    requires_system_checks = ()

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        # Django offers no hook for the parser's class.
        parser.__class__ = _OneLineParser
        return parser

    def announce(self, text: str) -> None:
        """Print a line and flush it, for a command that keeps running."""
        self.stdout.write(text)
        self.stdout.flush()

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            if options.get("needs_database", True):
                _refuse_unfinished_restore()
                prepare_database()
            return super().execute(*args, **options)
        except SupervaizeError as error:
            raise CommandError(one_line(error.message)) from error
        except (DatabaseError, sqlite3.Error) as error:
            cause = str(error).strip().partition("\n")[0]
            raise CommandError(f"The database cannot be used: {cause}") from error
        except BrokenPipeError:
            raise
        except OSError as error:
            raise CommandError(one_line(error)) from error
        except UnicodeEncodeError as error:
            raise CommandError("An argument is not valid UTF-8.") from error


class CommandGroup(SupervaizeCommand):
    """A command with verbs, each of which is a method."""

    def add_arguments(self, parser: CommandParser) -> None:
        self._verbs = parser.add_subparsers(dest="verb", required=True, parser_class=_OneLineParser)
        self.add_verbs()

    def add_verbs(self) -> None:
        raise NotImplementedError

    def verb(self, name: str, run: Callable[..., None], *positionals: str) -> ArgumentParser:
        parser: ArgumentParser = self._verbs.add_parser(name, help=run.__doc__)
        parser.set_defaults(run=run)
        for positional in positionals:
            parser.add_argument(positional, metavar=positional.upper())
        return parser

    def allow_force(self, *parsers: ArgumentParser) -> None:
        for parser in parsers:
            parser.add_argument("--force", action="store_true", help="even if no manager is left")

    def listing(self, run: Callable[..., None], name: str = "list") -> ArgumentParser:
        parser = self.verb(name, run)
        parser.add_argument("slug", metavar="SLUG", nargs="?", help="default: every workspace")
        parser.add_argument("--json", action="store_true", dest="as_json")
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        options["run"](**options)

    def operator(self, slug: str) -> Actor:
        return Actor.operator(find_workspace(slug))

    def scope(self, slug: str | None) -> dict[str, Any]:
        return {"workspace": find_workspace(slug)} if slug else {}

    def show(self, rows: Sequence[dict[str, Any]], *, as_json: bool) -> None:
        if as_json:
            self.stdout.write(exact_json.dumps(rows, indent=2))
            return
        if not rows:
            self.stdout.write("None.")
            return
        table = [[heading.upper() for heading in rows[0]]]
        table += [[_cell(value) for value in row.values()] for row in rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            self.stdout.write("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: Any) -> str:
    return one_line(",".join(value) if isinstance(value, list) else value) or "-"
