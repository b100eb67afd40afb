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


def among(known: QuerySet[_Known], names: Iterable[str]) -> list[_Known]:
    """The members, or removed members, who have one of these names."""
    wanted = folded(names)
    return [one for one in known.select_related("user") if wanted & folded(one.names)]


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
