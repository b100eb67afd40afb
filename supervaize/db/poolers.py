"""Refusing a connection pooler that shares one session among clients."""

from typing import Any

import psycopg
from django.core.exceptions import ImproperlyConfigured
from django.db.backends.signals import connection_created

_TURNS = 4


def check_first_connection() -> None:
    connection_created.connect(_require_own_session)


def _require_own_session(connection: Any, **_: Any) -> None:
    if connection.vendor == "postgresql" and _shares_sessions(connection):
        connection.close()
        raise ImproperlyConfigured(
            "DATABASE_URL leads to a pooler in transaction or statement mode, such as PgBouncer. "
            "Supervaize needs a session of its own for LISTEN, prepared statements and timeouts. "
            "Give it the database's direct address, or a pooler in session mode."
        )
    connection_created.disconnect(_require_own_session)


def _shares_sessions(connection: Any) -> bool:
    """Whether two clients that take turns meet in one session, or either moves between two."""
    ours = connection.connection
    # Only a go-between announces another process than the one that answers.
    if _process_behind(ours) == ours.info.backend_pid:
        return False
    with connection.get_new_connection(connection.get_connection_params()) as other:
        other.autocommit = True
        turns = [
            (_process_behind(ours), _process_behind(ours), _process_behind(other))
            for _ in range(_TURNS)
        ]
    first, again, others = turns[0]
    return len(set(turns)) > 1 or first != again or first == others


def _process_behind(link: psycopg.Connection[Any]) -> int:
    ((pid,),) = link.execute("SELECT pg_backend_pid()", prepare=False).fetchall()
    return int(pid)
