"""Copying the database out while it runs, and back into an empty one."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.db import connection, connections
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.models import Model
from psycopg.conninfo import make_conninfo
from psycopg.pq import Conninfo

from approvals.models import ApprovalRequest, File
from cases.models import Job
from supervaize.db import encryption, transactions
from supervaize.operations import restoring
from supervaize.protocol.errors import Conflict, Invalid
from supervaize.workspaces import masking
from supervaize.workspaces.commands import UNFINISHED_RESTORE, prepare_database
from supervaize.workspaces.models import AuditEvent, Workspace

_SOURCE = "backup"
_COPIED_APPS = (
    "mfa",
    "slack",
    "workspaces",
    "cases",
    "scheduling",
    "approvals",
    "operations",
    "compat",
)
_TRANSIENT = ("scheduling.Wakeup", "scheduling.WorkerPulse")
_CHUNK = 500
# Where Debian and Red Hat keep each version's programs.
_VERSIONED_FOLDERS = ("/usr/lib/postgresql/{}/bin", "/usr/pgsql-{}/bin")
_COUNTED: dict[str, type[Model]] = {
    "workspaces": Workspace,
    "jobs": Job,
    "requests": ApprovalRequest,
    "audit events": AuditEvent,
}


def back_up(target: Path) -> dict[str, int]:
    """Copy the database to a new file, which appears only once it has been read back.

    Returns how many of each thing it holds.
    """
    if target.exists():
        raise Conflict(f"{target} exists already. Choose another name.")
    if not target.parent.is_dir():
        raise Invalid(f"There is no folder {target.parent}.")
    if Workspace._meta.db_table not in connection.introspection.table_names():
        raise _nothing_to_back_up()
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".backup-") as draft:
        rows = (_dump if connection.vendor == "postgresql" else _copy_file)(draft.name)
        if not rows[Workspace._meta.db_table]:
            raise _nothing_to_back_up()
        os.fsync(draft.fileno())
        os.link(draft.name, target)
    return {name: rows[model._meta.db_table] for name, model in _COUNTED.items()}


def _nothing_to_back_up() -> Invalid:
    name = connection.settings_dict["NAME"]
    return Invalid(
        f"The database {name} has no workspace, so nothing was written. "
        "Check SUPERVAIZE_HOME and DATABASE_URL."
    )


def _copy_file(path: str) -> Counter[str]:
    connection.ensure_connection()
    with closing(sqlite3.connect(path)) as copy:
        try:
            connection.connection.backup(copy)
            copy.execute("PRAGMA journal_mode=DELETE")
            (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
        except sqlite3.DatabaseError as error:
            verdict = str(error)
        if verdict != "ok":
            cause = " ".join(verdict.split())
            raise Invalid(f"The copy of the database is damaged, so it was not kept: {cause}")
        tables = (model._meta.db_table for model in _COUNTED.values())
        return Counter(
            {name: copy.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}
        )


def _dump(path: str) -> Counter[str]:
    """Dump PostgreSQL, and count each table's rows as `pg_restore` reads them back."""
    _run_postgres("pg_dump", "--format=custom", "--no-owner", f"--file={path}")
    rows: Counter[str] = Counter()
    table = None
    command = [_program("pg_restore"), "--data-only", "--file=-", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as reading:
        for line in reading.stdout or ():
            if table is None:
                table = (start := re.match(rb"COPY \S+\.(\w+) ", line)) and start[1].decode()
            elif line == b"\\.\n":
                table = None
            else:
                rows[table] += 1
    if reading.returncode:
        raise Invalid("pg_restore cannot read what pg_dump wrote, so it was not kept.")
    return rows


def _program(name: str) -> str:
    """A client program of the server's own major version.

    An older one refuses the server, and a newer one writes settings that the server refuses.
    """
    connection.ensure_connection()
    wanted = connection.connection.info.server_version // 10_000
    found = []
    for folder in (None, *(place.format(wanted) for place in _VERSIONED_FOLDERS)):
        if path := shutil.which(name, path=folder):
            said = subprocess.run([path, "--version"], capture_output=True, check=False).stdout
            found += re.findall(r"\d+", said.decode())[:1]
            if found[-1:] == [str(wanted)]:
                return path
    cause = f"is version {found[0]}" if found else "is not on the PATH"
    raise Invalid(
        f"{name} {cause}, and the server is {wanted}. "
        f"Install PostgreSQL {wanted}'s client programs, or put them first on the PATH."
    )


def restore(source: Path, *, freezes: bool) -> dict[str, datetime]:
    """Load a backup into an empty database. Returns each workspace's last known moment.

    A SQLite backup goes into either kind, which is also how to move to PostgreSQL.
    """
    with source.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"SQLite format 3"):
        prepare_database(migrate=True)
        if Workspace.objects.exists() or User.objects.exists():
            raise Conflict("The database is not empty. Restore into a new one.")
        with _opened(source), transactions.atomic():
            _copy_rows()
            known_until = _note_restore(freezes)
    elif not start.startswith(b"PGDMP"):
        raise Invalid(f"{source} is not a backup made by `supervaize backup`.")
    elif connection.vendor != "postgresql":
        raise Invalid("This is a PostgreSQL backup. Set DATABASE_URL to an empty database.")
    elif connection.introspection.table_names():
        raise Conflict("The database is not empty. Restore into a new one, before `migrate`.")
    else:
        known_until = _restore_dump(source, freezes)
    return known_until


def restore_in_place() -> dict[str, datetime]:
    """Take the same care as `restore` of a database that other means have set back."""
    prepare_database()
    with transactions.atomic():
        if not (known_until := _note_restore(freezes=True)):
            raise Invalid("This database has no workspace. Check SUPERVAIZE_HOME and DATABASE_URL.")
    return known_until


def _restore_dump(source: Path, freezes: bool) -> dict[str, datetime]:
    """Load a PostgreSQL backup. It commits before it can be frozen, so it is marked till then."""
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE {UNFINISHED_RESTORE} ()")
    flags = ("--single-transaction", "--no-owner", "--no-acl")
    try:
        _run_postgres("pg_restore", *flags, str(source.resolve()))
    except Invalid:
        if connection.introspection.table_names() == [UNFINISHED_RESTORE]:
            _drop_mark()
        raise
    prepare_database(migrate=True)
    with transactions.atomic():
        _drop_mark()
        return _note_restore(freezes)


def _drop_mark() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {UNFINISHED_RESTORE}")


def _note_restore(freezes: bool) -> dict[str, datetime]:
    restored = list(Workspace.objects.order_by("pk"))
    for workspace in restored:
        try:
            masking.secrets_in(workspace.encrypted_secrets)
        except encryption.Undecryptable:
            # The data is worth having without its key. `require_its_secret_key` then says so.
            workspace.stand_in_mask = masking.EVERYTHING
    return {one.slug: restoring.note_restore(one, freezes=freezes) for one in restored}


def require_its_secret_key() -> None:
    try:
        for rows, name in encryption.encrypted_columns():
            for encrypted in rows.values_list(name, flat=True):
                encryption.decrypt(encrypted)
    except encryption.Undecryptable:
        raise Invalid(
            "The data is restored, but its secrets are encrypted under another secret key. "
            "Set SUPERVAIZE_SECRET_KEY to that key before you start the server."
        ) from None


def _run_postgres(program: str, *arguments: str) -> None:
    given = connection.get_connection_params()
    # The others are psycopg's own, which libpq would refuse.
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    names = {name: value for name, value in given.items() if name in known}
    # Any user of this machine can read a command line, and libpq has no variable for sslpassword.
    hidden = {"PGPASSWORD": str(names.pop("password"))} if "password" in names else {}
    with tempfile.NamedTemporaryFile("w") as service:
        if "sslpassword" in names:
            print(f"[own]\nsslpassword={names.pop('sslpassword')}", file=service, flush=True)
            hidden |= {"PGSERVICEFILE": service.name, "PGSERVICE": "own"}
        command = [_program(program), f"--dbname={make_conninfo(**names)}", "--no-password"]
        _run([*command, *arguments], {**os.environ, **hidden}, f"{program} failed")


def _run(command: list[str], environment: dict[str, str], failure: str) -> None:
    ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode:
        cause = " ".join(ended.stderr.split())[-500:] or f"exit status {ended.returncode}"
        raise Invalid(f"{failure}: {cause}")


@contextmanager
def _opened(source: Path) -> Iterator[None]:
    """Open a migrated copy of a backup as a second connection. The backup is left as it is."""
    with tempfile.TemporaryDirectory() as home:
        path = Path(home) / "supervaize.sqlite3"
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(path)) as copy:
            original.backup(copy)
        environment = {
            **os.environ,
            "SUPERVAIZE_HOME": home,
            "DATABASE_URL": "",
            # Some migrations read encrypted columns.
            "SUPERVAIZE_SECRET_KEY": settings.SECRET_KEY,
        }
        migrate = [sys.executable, "-P", "-m", "supervaize", "migrate", "--skip-checks"]
        _run(migrate, environment, "The backup cannot be brought up to date")
        options = {**connection.settings_dict, "NAME": str(path), "OPTIONS": {}}
        connections[_SOURCE] = DatabaseWrapper(options, _SOURCE)
        try:
            yield
        finally:
            connections[_SOURCE].close()
            del connections[_SOURCE]


def copied_models() -> list[type[Model]]:
    configs = [apps.get_app_config(label) for label in _COPIED_APPS]
    ours = [model for config in configs for model in config.get_models(include_auto_created=True)]
    return [User, *(model for model in ours if model._meta.label not in _TRANSIENT)]


def _copy_rows() -> None:
    """Copy every row from the backup. Order is free: foreign keys are checked at the commit."""
    models = copied_models()
    for model in models:
        size = 1 if model is File else _CHUNK
        rows = model._base_manager.using(_SOURCE).order_by("pk").iterator(size)
        while chunk := list(islice(rows, size)):
            model._base_manager.using("default").bulk_create(chunk)
    _copy_sequences({model._meta.db_table for model in models})


def _copy_sequences(tables: set[str]) -> None:
    """Go on from each table's last key, even if its row was deleted.

    Votes and policies name members by key, so a removed member's must never be given out again.
    """
    with connections[_SOURCE].cursor() as source:
        source.execute("SELECT name, seq FROM sqlite_sequence WHERE seq > 0")
        last_keys = [row for row in source.fetchall() if row[0] in tables]
    with connection.cursor() as cursor:
        for row in last_keys:
            if connection.vendor == "postgresql":
                cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", row)
            else:
                cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", row[:1])
                cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", row)
