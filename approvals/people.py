"""A workspace's members, with what decides whether they may vote."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from django.db.models import F
from django.utils import timezone

from approvals.models import Requirement
from supervaize.workspaces import rules, same_person
from supervaize.workspaces.models import Cover, Membership, Role, Team, Workspace


@dataclass(frozen=True)
class Person:
    # The membership's key, which no later member gets, whatever their username.
    id: int
    # The keys of all memberships that are this person's. There are several only by mistake.
    same_as: frozenset[int]
    username: str
    email: str
    # Each username and address that they have had here, case-folded.
    known_as: frozenset[str]
    teams: frozenset[str]
    may_decide: bool
    is_manager: bool
    joined_at: datetime

    @property
    def identity(self) -> int:
        """A key that is the same for all of one person's memberships."""
        return min(self.same_as)

    def is_among(self, usernames: Iterable[str]) -> bool:
        """Whether one of the usernames is this member's, now or before logins were merged."""
        return any(name.casefold() in self.known_as for name in usernames)

    def is_named_by(self, requirement: Requirement) -> bool:
        if not self.same_as.isdisjoint(requirement.excluded):
            return False
        is_named = requirement.members.get(self.username) == self.id
        is_named &= self.is_manager or not requirement.for_managers
        return (
            is_named or requirement.is_open or not self.teams.isdisjoint(requirement.current_teams)
        )


class People:
    """The members, indexed so that no question about a few of them reads them all."""

    def __init__(
        self, persons: Iterable[Person], teams: Iterable[str], covers: Iterable[Cover]
    ) -> None:
        self.by_id = {person.id: person for person in persons}
        self.by_name = {person.username.casefold(): person for person in self}
        self.teams = {name.casefold(): name for name in teams}
        self._all_covers = list(covers)
        self._in_team: dict[str, list[Person]] = defaultdict(list)
        self._called: dict[str, list[Person]] = defaultdict(list)
        self._covers: dict[int, list[Cover]] = defaultdict(list)
        for person in self:
            for team in person.teams:
                self._in_team[team].append(person)
            for name in person.known_as:
                self._called[name].append(person)
        for cover in self._all_covers:
            if {cover.member_id, cover.by_id} <= self.by_id.keys():
                self._covers[cover.member_id].append(cover)
                self._covers[cover.by_id].append(cover)

    def __iter__(self) -> Iterator[Person]:
        return iter(self.by_id.values())

    def called(self, name: str) -> list[Person]:
        """Whom a username or an email address, in any letter case, could mean."""
        return self._called.get(name.strip().casefold(), [])

    def named_by(self, requirement: Requirement) -> Iterator[Person]:
        members = (self.by_id[key] for key in requirement.members.values() if key in self.by_id)
        in_teams = (self._in_team.get(team, ()) for team in requirement.current_teams)
        seen = set()
        for person in self if requirement.is_open else chain(members, *in_teams):
            if person.id not in seen and person.is_named_by(requirement):
                seen.add(person.id)
                yield person

    def covered_by(self, person: Person) -> list[Person]:
        """The members for whom this person covers now."""
        covers = self._covers_now(person)
        return [self.by_id[cover.member_id] for cover in covers if cover.by_id == person.id]

    def cover_for(self, person: Person) -> Person | None:
        covers = (cover for cover in self._covers_now(person) if cover.member_id == person.id)
        return next((self.by_id[cover.by_id] for cover in covers), None)

    def partners_of(self, person: Person) -> list[Person]:
        return [*self.covered_by(person), *filter(None, [self.cover_for(person)])]

    def changed(self, changes: dict[int, Person | None]) -> "People":
        """The members as they would be with some replaced, or removed where None is given."""
        persons = filter(None, (self.by_id | changes).values())
        return People(persons, self.teams.values(), self._all_covers)

    def during(self, cover: Cover) -> "People":
        """The members as they would be once this cover has begun, in place of any other."""
        begun = Cover(
            member_id=cover.member_id,
            by_id=cover.by_id,
            starts_at=timezone.now(),
            ends_at=cover.ends_at,
        )
        others = [one for one in self._all_covers if one.member_id != cover.member_id]
        return People(self, self.teams.values(), [*others, begun])

    def _covers_now(self, person: Person) -> list[Cover]:
        covers = self._covers.get(person.id, ())
        return [cover for cover in covers if cover.starts_at <= timezone.now() < cover.ends_at]


def people_of(workspace: Workspace) -> People:
    return rules.current(workspace).get(read_people)


def read_people(workspace: int) -> People:
    members = Membership.objects.filter(workspace=workspace).select_related("user").order_by("pk")
    rows = list(members.annotate(team_name=F("teams__name")))
    teams: dict[int, set[str]] = defaultdict(set)
    for row in rows:
        teams[row.pk] |= {row.team_name} if row.team_name else set()
    by_id = {row.pk: row for row in rows}
    twins = same_person.classes(by_id.values())
    return People(
        (_person(row, teams[pk], [by_id[key] for key in twins[pk]]) for pk, row in by_id.items()),
        Team.objects.filter(workspace=workspace).values_list("name", flat=True),
        Cover.objects.filter(member__workspace=workspace, ends_at__gt=timezone.now()).order_by(
            "pk"
        ),
    )


def _person(membership: Membership, teams: set[str], own: list[Membership]) -> Person:
    names = (name for one in own for name in (*one.names, one.user.email))
    return Person(
        id=membership.pk,
        same_as=frozenset(one.pk for one in own),
        username=membership.user.username,
        email=membership.email,
        known_as=frozenset(name.casefold() for name in names if name),
        teams=frozenset(teams),
        may_decide=membership.may_decide,
        is_manager=membership.role == Role.MANAGER,
        joined_at=membership.created_at,
    )
