"""Sharing votes among requirements, where one person may not count for all that name them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import islice, product

from approvals.models import Requirement

# Far beyond any real handbook. Past these, votes may be undercounted, and are never overcounted.
_MOST_STATES = 500
_MOST_WAYS = 100

# For each requirement in turn, the voters who count for it, by their place in the list.
_Shares = tuple[tuple[int, ...], ...]


def share(requirements: Sequence[Requirement], voters: Sequence[Collection[int]]) -> _Shares:
    """Share out voters so that the most is met, earlier stages first, whatever the order of votes.

    Each voter is given as the positions of the requirements that they could count for.
    """
    if not voters:
        return ((),) * len(requirements)
    by_urgency = sorted(range(len(requirements)), key=lambda at: requirements[at].stage or 1)

    def lacking(shares: _Shares) -> tuple[int, ...]:
        return tuple(requirements[at].quorum - len(shares[at]) for at in by_urgency)

    states: list[_Shares] = [((),) * len(requirements)]
    for voter, positions in enumerate(voters):
        ways, reached = _ways_to_count(requirements, positions), {}
        for shares, way in product(states, ways):
            after = tuple(
                (*held, voter) if item.position in way and len(held) < item.quorum else held
                for item, held in zip(requirements, shares, strict=True)
            )
            reached[lacking(after)] = after
        states = [reached[key] for key in sorted(reached, key=sum)[:_MOST_STATES]]
        if not any(lacking(states[0])):
            break
    return min(states, key=lacking)


def _ways_to_count(
    requirements: Sequence[Requirement], positions: Collection[int]
) -> list[set[int]]:
    """One vote counts for one separate requirement, or else for one stage of each other source."""
    own = [item for item in requirements if item.position in positions]
    implied = {item.position for item in own if item.is_implied}
    sources = defaultdict(list)
    for item in own:
        if not item.separate_people:
            sources[item.first_stage].append(item.position)
    together = [set(way) for way in islice(product(*sources.values()), _MOST_WAYS)]
    return [{item.position, *implied} for item in own if item.separate_people] + together
