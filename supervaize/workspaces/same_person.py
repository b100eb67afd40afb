"""The one rule for when two memberships are one person: they share a name.

A member's names are their username, their email address, and those that they had or sign on with.
Every way into a workspace refuses a name that is taken, and votes are counted by the same rule.
"""

import re
import unicodedata
from collections.abc import Iterable
from typing import TypeVar

from django.db.models import QuerySet

from supervaize.protocol.errors import Conflict
from supervaize.workspaces.models import Membership, Removal

_Known = TypeVar("_Known", Membership, Removal)


def folded(names: Iterable[str]) -> set[str]:
    """Names as they are compared. A tag, as in lea+2@example.com, leads to the same mailbox."""
    plain = (unicodedata.normalize("NFKC", name).strip().casefold() for name in names)
    return {re.sub(r"^([^+@]+)\+[^@]*@", r"\1@", name) for name in plain if name}


def among(
    known: QuerySet[_Known],
    names: Iterable[str],
    *,
    has_email: bool | None = None,
    handles: Iterable[str] = (),
) -> list[_Known]:
    """The members, or removed members, who have one of these names.

    Where either side has no email address, names are compared without their domains too, and so
    are any other `handles`.
    """
    wanted = folded(names)
    has_email = any("@" in name for name in wanted) if has_email is None else has_email
    bare = _without_domains(wanted | folded(handles))

    def is_same(one: _Known) -> bool:
        theirs, is_unsure = folded(one.names), not (has_email and one.email)
        return bool(wanted & theirs or (is_unsure and bare & _without_domains(theirs)))

    return list(filter(is_same, known.select_related("user")))


def addresses_in(text: str) -> list[str]:
    """The addresses in such a text as `Lea Martin <lea@example.com>`."""
    return [word for word in re.split(r'[\s<>(),;:"]', text) if "@" in word]


def _without_domains(names: set[str]) -> set[str]:
    return {name.partition("@")[0] for name in names} - {""}


def require_free(members: QuerySet[Membership], names: Iterable[str]) -> None:
    if twins := among(members, names):
        raise Conflict(
            f"The member {twins[0]} has this address or name, or once had it. "
            "One person has one membership."
        )


def classes(members: Iterable[Membership]) -> dict[int, frozenset[int]]:
    """For each member's key, the keys of all the memberships that are that person's."""
    found: dict[int, frozenset[int]] = {}
    first_with: dict[str, int] = {}
    for member in members:
        found.setdefault(member.pk, frozenset([member.pk]))
        for name in folded(member.names):
            other = first_with.setdefault(name, member.pk)
            if other not in found[member.pk]:
                joined = found[member.pk] | found[other]
                found |= dict.fromkeys(joined, joined)
    return found
