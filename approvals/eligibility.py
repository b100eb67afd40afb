"""Who may decide a request, and when enough of them have. Every way of deciding asks here."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django_stubs_ext import StrOrPromise

from approvals import counting
from approvals.models import ApprovalRequest, Requirement, Vote
from approvals.people import People, Person
from supervaize.protocol.statuses import RequestStatus


class Bar(NamedTuple):
    """What keeps a member from deciding a request, whoever names them."""

    to_them: StrOrPromise
    # It follows their username.
    about_them: StrOrPromise


_VIEWER = Bar(gettext_lazy("A viewer cannot decide requests."), gettext_lazy("is a viewer"))
_REQUESTER = Bar(
    gettext_lazy(
        "You requested or started this, or shared cover with whoever did. "
        "Someone else must decide it (four-eyes)."
    ),
    gettext_lazy("requested it"),
)
_NEWCOMER = Bar(
    gettext_lazy("Only those who were members when this was asked may decide it."),
    gettext_lazy("joined after it was asked"),
)
NOBODY_FOR_EDIT = gettext_lazy(
    "Under four-eyes, somebody else must approve a value that you change, and nobody else can. "
    "Approve it as it is, or say what should change."
)


def bar_to(request: ApprovalRequest, person: Person) -> Bar | None:
    if not person.may_decide:
        return _VIEWER
    if person.is_among(request.barred):
        return _REQUESTER
    return _NEWCOMER if request.is_closed_to_newcomer(person.joined_at) else None


@dataclass(frozen=True)
class Progress:
    requirement: Requirement
    voters: list[str]
    # Whether the stages ahead of it are met.
    is_reached: bool

    @property
    def is_met(self) -> bool:
        return self.is_reached and len(self.voters) >= self.requirement.quorum


@dataclass
class _Voice:
    """What counts as one person: a voter, together with whomever they cover for."""

    names: list[str] = field(default_factory=list)
    # These and `spoken_for` hold each person's `identity`.
    member_ids: set[int] = field(default_factory=set)
    positions: set[int] = field(default_factory=set)
    # Those members whose own vote could add nothing to it.
    spoken_for: set[int] = field(default_factory=set)


class Tally:
    """A request's votes, counted by its workspace's members as they are now."""

    def __init__(
        self, request: ApprovalRequest, people: People, votes: Iterable[Vote] | None = None
    ) -> None:
        self.request, self.people = request, people
        cast = request.cast_votes if votes is None else votes
        self.votes = [vote for vote in cast if vote.revision == request.revision]

    def refusal(self, person: Person) -> str | None:
        """Why this member may not decide, or None if they may."""
        if bar := self._bar(person):
            return str(bar.to_them)
        if self._shares_cover_with_barred(person):
            return _(
                "You share cover with whoever requested this, so you may not decide it (four-eyes)."
            )
        if self.naming(person, self.reached):
            return None
        if self.naming(person, self._admitting):
            return _("An earlier stage must be met before you can decide this.")
        return _("This request is for other reviewers.")

    def may_reject(self, person: Person) -> bool:
        """Whether this member may reject. A manager always may, whoever is named."""
        is_overseer = person.is_manager and person.may_decide and self.request.is_approval
        return is_overseer or self.refusal(person) is None

    def is_met_by(self, person: Person) -> bool:
        """Whether this member's approval would be all that the request needs."""
        voice = self._voice(person, self.covered_by(person), None)
        return not self.refusal(person) and all(
            item.is_met for item in self._progress_with([voice])
        )

    def may_edit(self, person: Person) -> bool:
        """Whether this member's edit could be approved. Under four-eyes, that takes another."""
        if not self.is_four_eyes:
            return True
        own = {one.identity for one in (person, *self.people.partners_of(person))}
        afresh = Tally(self.request, self.people, ())
        able = (one for item in self._admitting for one in afresh._able(item, with_cover=True))
        return any(one.identity not in own for one in able)

    @property
    def is_four_eyes(self) -> bool:
        return any(item.four_eyes for item in self.request.required)

    @cached_property
    def editor(self) -> Person | None:
        """Under four-eyes, who last changed the action, and so cannot approve it alone."""
        if not self.is_four_eyes or self.request.revision == 1:
            return None
        edits = [vote for vote in self.request.cast_votes if vote.arguments]
        # By name, which passes to the person's other membership if this one is removed.
        return next(iter(self.people.called(edits[-1].username)), None) if edits else None

    def stands_in_for(self, person: Person) -> Person | None:
        """For whom this person's vote would be cast. One who has not voted comes first."""
        return min(self.named_through(person), key=self.has_voted, default=None)

    def named_through(self, person: Person) -> list[Person]:
        """The members whom this person covers, and without whom they could decide less now."""
        beyond = [item for item in self.reached if not self._naming([person], person, [item])]
        return [one for one in self.covered_by(person) if self._naming([one], person, beyond)]

    def admits(self, person: Person, requirement: Requirement) -> bool:
        """Whether this requirement lets the person decide in their own right, at its stage."""
        is_admitting = any(item is requirement for item in self._admitting)
        return is_admitting and person.is_named_by(requirement)

    def has_voted(self, person: Person) -> bool:
        """Whether this member's vote is in, and another from them would add nothing now."""
        is_counted = any(person.identity in voice.spoken_for for voice in self._voices)
        return is_counted and not self._open_to(person, self.awaited)

    def naming(self, person: Person, among: Iterable[Requirement]) -> list[Requirement]:
        """The requirements that name this person, or someone for whom they cover."""
        return self._naming([person, *self.covered_by(person)], person, among)

    def positions_of(self, persons: Sequence[Person], voter: Person) -> set[int]:
        """The positions of the requirements that name any of those for whom `voter` votes."""
        return {item.position for item in self._naming(persons, voter, self.request.required)}

    def _open_to(self, person: Person, among: Iterable[Requirement]) -> list[Requirement]:
        """The requirements that this member's vote could still help to meet."""
        voices = (voice for voice in self._voices if person.identity in voice.member_ids)
        held = {position for voice in voices for position in voice.positions}
        sources = {item.first_stage for item in self.request.required if item.position in held}
        return [item for item in self.naming(person, among) if item.first_stage not in sources]

    def is_wanted(self, person: Person) -> bool:
        """Whether the request now waits for this person, among others."""
        stands_for = [person, *(one for one in self.covered_by(person) if not self.has_voted(one))]
        is_named = self._naming(stands_for, person, self.awaited)
        return bool(is_named) and not self.has_voted(person) and self.refusal(person) is None

    def wanted(self) -> list[Person]:
        named = [person for item in self.awaited for person in self.people.named_by(item)]
        covering = filter(None, map(self.people.cover_for, named))
        return list(filter(self.is_wanted, dict.fromkeys([*named, *covering])))

    def singled_out(self) -> set[Person]:
        """The members who may stand otherwise than their team: by a vote, a bar, or their cover."""
        people, request = self.people, self.request
        keys = [key for item in request.required for key in item.excluded]
        keys += (
            key for item in request.required if item.for_managers for key in item.members.values()
        )
        keys += (
            key for vote in self.votes for key in (vote.member_id or 0, *map(int, vote.covering))
        )
        own = [*filter(None, map(people.by_id.get, keys))]
        own += (one for name in request.barred for one in people.called(name))
        own = [twin for one in own for twin in people.called(one.username)]
        return {*own, *(partner for one in own for partner in people.partners_of(one))}

    @property
    def voters(self) -> list[str]:
        """The usernames of the members whose approval of the current revision still counts."""
        return [name for voice in self._voices for name in voice.names]

    @cached_property
    def progress(self) -> list[Progress]:
        return self._progress_with(self._voices)

    @property
    def is_met(self) -> bool:
        return all(item.is_met for item in self.progress)

    @cached_property
    def reached(self) -> list[Requirement]:
        """The requirements whose people may decide now."""
        positions = {item.requirement.position for item in self.progress if item.is_reached}
        return [item for item in self._admitting if item.position in positions]

    @cached_property
    def awaited(self) -> list[Requirement]:
        """The requirements that still need a vote."""
        met = {item.requirement.position for item in self.progress if item.is_met}
        return [item for item in self.reached if not (item.stage and item.position in met)]

    def shortfall(self, *, with_cover: bool = True) -> Progress | None:
        """The first requirement that those who may still vote cannot meet, if there is one."""
        required = self.request.required
        if not any(item.is_restricted or item.separate_people for item in required):
            # A request that anyone may decide waits for the first reviewer to join.
            return None
        # With this many, a requirement is met whatever the others take.
        enough = 2 * sum(item.quorum for item in required)
        able = {
            person: None
            for item in self._admitting
            for person in islice(self._able(item, with_cover), enough)
        }
        possible = (
            self._voice(person, self.covered_by(person) if with_cover else [], None)
            for person in able
        )
        best = self._progress_with(_merged([*self._cast, *possible]))
        unmet = (item for item in best if not item.is_met)
        return min(unmet, key=lambda item: item.requirement.is_implied, default=None)

    def _able(self, requirement: Requirement, with_cover: bool) -> Iterator[Person]:
        for person in self.people.named_by(requirement):
            is_barred = self._bar(person) or (with_cover and self._shares_cover_with_barred(person))
            may_add = not self.has_voted(person) or self._open_to(person, [requirement])
            if may_add and not is_barred:
                yield person

    def _shares_cover_with_barred(self, person: Person) -> bool:
        return any(one.is_among(self.request.barred) for one in self.people.partners_of(person))

    def _bar(self, person: Person) -> Bar | None:
        return bar_to(self.request, person)

    def covered_by(self, person: Person) -> list[Person]:
        return [other for other in self.people.covered_by(person) if not self._bar(other)]

    def covered_in(self, vote: Vote) -> list[Person]:
        """The present members for whom a voter covered at the time of the vote."""
        return [
            self.people.by_id[key] for key in map(int, vote.covering) if key in self.people.by_id
        ]

    @staticmethod
    def _naming(
        persons: Sequence[Person], voter: Person, among: Iterable[Requirement]
    ) -> list[Requirement]:
        return [
            item
            for item in among
            if voter.same_as.isdisjoint(item.excluded)
            and any(person.is_named_by(item) for person in persons)
        ]

    @cached_property
    def _admitting(self) -> list[Requirement]:
        """The requirements whose people may decide, once their stage is reached.

        An open one counts only if the named reviewers' votes cannot meet it. Otherwise anyone could
        reject or edit a request that a policy sent to one team.
        """
        required = self.request.required
        named = [item for item in required if not item.is_open]
        supplied = max((item.quorum for item in named if not item.separate_people), default=0)
        return named + [
            item
            for item in required
            if item.is_open
            and (item.separate_people or item.quorum > supplied)
            and not (item.is_implied and len(required) > 1)
        ]

    @cached_property
    def _voices(self) -> list[_Voice]:
        return _merged(self._cast)

    @cached_property
    def _cast(self) -> list[_Voice]:
        """A voice for each vote that counts for anything."""
        voices = []
        for vote in self.votes:
            voter = self.people.by_id.get(vote.member_id or 0)
            agrees = vote.decision in (RequestStatus.APPROVED, RequestStatus.ANSWERED)
            if agrees and voter and not self._bar(voter):
                covered = [one for one in self.covered_in(vote) if not self._bar(one)]
                voices.append(self._voice(voter, covered, vote))
        return [voice for voice in voices if voice.positions]

    def _voice(self, voter: Person, covered: list[Person], vote: Vote | None) -> _Voice:
        """What a vote counts for or, without one, what this person's could."""
        named = {one.id: self.positions_of([one], voter) for one in (voter, *covered)}
        if vote:
            closed = {item.position for item in self.request.required if item.stage} - {
                *vote.stages
            }
            for one in covered:
                named[one.id] &= {*vote.covering[str(one.id)]}
            named = {key: positions - closed for key, positions in named.items()}
        else:
            # Whatever such a member can still add is in their own voice.
            named |= {one.id: set() for one in covered if self.has_voted(one)}
        positions: set[int] = set().union(*named.values())
        is_admitted = any(item.position in positions for item in self._admitting)
        # A cover for two members of one requirement leaves it open which of them still counts.
        several = {item.position for item in self.request.required if item.quorum > 1}
        shared = Counter(at for one in covered for at in named[one.id] & several)
        spoken_for = (one for one in covered if all(shared[at] < 2 for at in named[one.id]))
        return _Voice(
            [voter.username],
            {one.identity for one in (voter, *covered)},
            positions if is_admitted else set(),
            {one.identity for one in (voter, *spoken_for)},
        )

    def _progress_with(self, voices: list[_Voice]) -> list[Progress]:
        required = self.request.required
        progress: list[Progress] = []
        shares = counting.share(required, [voice.positions for voice in voices])
        for item, share in zip(required, shares, strict=True):
            is_reached = (item.stage or 1) == 1 or progress[-1].is_met
            progress.append(Progress(item, [voices[at].names[0] for at in share], is_reached))
        is_alone = len(voices) == 1 and self.editor and self.editor.identity in voices[0].member_ids
        is_met = all(item.is_met for item in progress)
        return self._progress_with([]) if is_alone and is_met else progress


def needs_members(request: ApprovalRequest) -> bool:
    """Whether a request needs particular members, so that no outsider may decide it."""
    is_restricted = any(item.is_restricted for item in request.required)
    return is_restricted or request.is_routed_by_policy or request.run


def _merged(voices: list[_Voice]) -> list[_Voice]:
    """Join each cover's voice to that of a member whom they cover, since the two count as one.

    Two members who share a cover are still two.
    """
    merged: list[_Voice] = []
    for voice in sorted(voices, key=lambda one: len(one.member_ids) > 1):
        same = [at for at, one in enumerate(merged) if one.member_ids & voice.member_ids]
        if not same:
            merged.append(voice)
            continue
        first = merged[same[0]]
        elsewhere = {position for at in same[1:] for position in merged[at].positions}
        merged[same[0]] = _Voice(
            first.names + voice.names,
            first.member_ids | voice.member_ids,
            first.positions | (voice.positions - elsewhere),
            first.spoken_for | voice.spoken_for,
        )
    return merged
