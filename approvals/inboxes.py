"""Whose inbox a pending request is in. The index grants nothing: `eligibility` decides."""

from django.db.models import Exists, OuterRef, Q

from approvals.eligibility import Tally
from approvals.models import Addressee, ApprovalRequest, RequestQuerySet, Vote
from approvals.people import People, Person
from supervaize.db import prepared, statements

_ANYONE = "*"


def add(tally: Tally) -> None:
    if keys := _keys(tally):
        prepared.insert(*(Addressee(request=tally.request, key=key) for key in sorted(keys)))


def is_current(tally: Tally) -> bool:
    return _keys(tally) == {row.key for row in tally.request.addressees.all()}


def _keys(tally: Tally) -> set[str]:
    request = tally.request
    if request.owner_user_id and not request.is_routed_by_policy:
        return set()
    merged = (one.username for name in request.barred for one in tally.people.called(name))
    keys = {f"barred:{username}" for username in (*request.barred, *merged)}
    for requirement in tally.awaited:
        keys |= {_ANYONE} if requirement.is_open else set()
        keys |= {f"member:{key}" for key in requirement.members.values()}
        keys |= {f"team:{name}" for name in requirement.current_teams}
    excluded = {key for requirement in tally.awaited for key in requirement.excluded}
    for person in filter(None, map(tally.people.by_id.get, excluded)):
        keys |= {f"excluded:{person.id}"} if tally.refusal(person) else set()
    for vote in tally.votes:
        others = (one for one in tally.covered_in(vote) if one.id != vote.covered_id)
        keys |= {f"voted:{one.id}" for one in others if tally.has_voted(one)}
    voted = (key for vote in tally.votes for key in (vote.member_id, vote.covered_id) if key)
    voters = map(tally.people.by_id.get, voted)
    return keys | {f"again:{one.id}" for one in voters if one and tally.is_wanted(one)}


def replace(tally: Tally) -> None:
    statements.run(*removal(tally.request))
    add(tally)


def removal(request: ApprovalRequest) -> statements.Statement:
    return f"DELETE FROM {Addressee._meta.db_table} WHERE request_id = %s", [request.pk]


def waiting_for(person: Person, people: People, requests: RequestQuerySet) -> RequestQuerySet:
    """`Tally.is_wanted` as a query."""
    if not person.may_decide:
        return requests.none()
    addressees = Addressee.objects.filter(request=OuterRef("pk"))
    votes = Vote.objects.filter(request=OuterRef("pk"), revision=OuterRef("revision"))

    def is_open_to(member: Person) -> Q:
        has_voted = Exists(votes.filter(Q(member_id=member.id) | Q(covered_id=member.id)))
        is_due = ~Q(has_voted) | Q(Exists(addressees.filter(key=f"again:{member.id}")))
        return is_due & ~Q(earlier_members_only=True, created_at__lt=member.joined_at)

    def names(member: Person) -> Q:
        keys = [_ANYONE, f"member:{member.id}", *(f"team:{name}" for name in member.teams)]
        return Q(Exists(addressees.filter(key__in=keys)))

    named = names(person)
    for covered in (one for one in people.covered_by(person) if one.may_decide):
        is_spoken_for = Exists(addressees.filter(key=f"voted:{covered.id}"))
        named |= names(covered) & is_open_to(covered) & ~Q(is_spoken_for)
    bars = [f"barred:{one.username}" for one in (person, *people.partners_of(person))]
    is_barred = Exists(
        addressees.filter(key__in=[*bars, f"excluded:{person.id}", f"voted:{person.id}"])
    )
    return requests.pending().filter(named, ~is_barred, is_open_to(person))
