"""An index of whose inbox a pending request is in, so that an inbox is one query.

It lists the members and teams that a request waits for, and the exceptions among them, both as
`Tally` gives them. It grants nothing.
"""

from django.db.models import Exists, OuterRef, Q

from approvals.eligibility import Tally
from approvals.models import Addressee, ApprovalRequest, RequestQuerySet
from approvals.people import People, Person
from supervaize.db import prepared, write_statements, writes

_ANYONE = "*"


def add(tally: Tally) -> None:
    rows = [
        prepared.new(Addressee, request=tally.request, key=key, is_exception=is_exception)
        for key, is_exception in sorted(_entries(tally))
    ]
    writes.add(*rows)


def is_current(tally: Tally) -> bool:
    return _entries(tally) == {
        (row.key, row.is_exception) for row in tally.request.addressees.all()
    }


def replace(tally: Tally) -> None:
    remove(tally.request)
    add(tally)


def remove(*requests: ApprovalRequest) -> None:
    theirs = write_statements.one_of("request_id", len(requests))
    deletion = f"DELETE FROM {Addressee._meta.db_table} WHERE {theirs}"
    writes.sweep(Addressee, (deletion, [request.pk for request in requests]))


def waiting_for(person: Person, people: People, requests: RequestQuerySet) -> RequestQuerySet:
    """The requests for which `Tally.is_wanted` holds for this person."""
    if not person.may_decide:
        return requests.none()

    def lists(*keys: str, is_exception: bool = False) -> Q:
        rows = Addressee.objects.filter(request=OuterRef("pk"), is_exception=is_exception)
        return Q(Exists(rows.filter(key__in=keys)))

    named = Q()
    for one in (person, *(other for other in people.covered_by(person) if other.may_decide)):
        keys = (_ANYONE, _member(one.id), *map(_team, one.teams))
        named |= lists(*keys) & ~ApprovalRequest.closed_to_newcomer(one.joined_at)
    return requests.pending().filter(
        named,
        ~ApprovalRequest.closed_to_newcomer(person.joined_at),
        ~lists(_member(person.id), is_exception=True),
    )


def _entries(tally: Tally) -> set[tuple[str, bool]]:
    request = tally.request
    if request.is_for_end_user:
        return set()
    keys = set()
    for requirement in tally.awaited:
        keys |= {_ANYONE} if requirement.is_open else set()
        keys |= {
            *map(_member, requirement.members.values()),
            *map(_team, requirement.current_teams),
        }
    unwanted = (one for one in tally.singled_out() if not tally.is_wanted(one))
    return {(key, False) for key in keys} | {(_member(one.id), True) for one in unwanted}


def _member(key: int) -> str:
    return f"member:{key}"


def _team(name: str) -> str:
    return f"team:{name}"
