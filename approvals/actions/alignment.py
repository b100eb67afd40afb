"""Lining up two sequences, such as rows or lines, in time that is linear in their length."""

from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import Match, SequenceMatcher
from itertools import accumulate
from typing import NamedTuple

_COMPARISONS_PER_ITEM = 40


class Run(NamedTuple):
    """A stretch of the old sequence, and the stretch of the new one that stands in its place."""

    is_same: bool
    old: slice
    new: slice


def runs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Run]:
    """Both sequences, whole and in order. Very repetitive ones may get longer changed runs."""
    start = _alike_at_start(old, new)
    end = _alike_at_start(old[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old) - end, len(new) - end
    found = [Run(True, slice(0, start), slice(0, start))] if start else []
    for tag, a, b, c, d in _Matcher(old[start:old_end], new[start:new_end]).get_opcodes():
        found.append(Run(tag == "equal", slice(start + a, start + b), slice(start + c, start + d)))
    return found + ([Run(True, slice(old_end, len(old)), slice(new_end, len(new)))] if end else [])


def _alike_at_start(old: Sequence[Hashable], new: Sequence[Hashable]) -> int:
    differing = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


class _Matcher(SequenceMatcher[Hashable]):
    """Stops looking for matches when its allowance is spent. difflib alone can take cubic time."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        super().__init__(None, old, new)
        counts = Counter(new)
        for item in self.bpopular:  # type: ignore[attr-defined]
            del counts[item]
        self._cost_before = [0, *accumulate(1 + counts[item] for item in old)]
        self._allowance = _COMPARISONS_PER_ITEM * (len(old) + len(new)) + 10_000

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        cost = self._cost_before[-1 if ahi is None else ahi] - self._cost_before[alo]
        if cost > self._allowance:
            return Match(alo, blo, 0)
        self._allowance -= cost
        return super().find_longest_match(alo, ahi, blo, bhi)
