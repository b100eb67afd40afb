"""What differs between two versions of an action's arguments, cell by cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from django.utils.translation import gettext as _

from approvals.actions import alignment
from approvals.actions.tree import LONGEST_TITLE, Node, Tree
from supervaize.protocol import exact_json
from supervaize.protocol.values import abridged

MOST_CHANGES = 1000
# The rows that are tried for each row's likest. With more, rows are compared by position.
_CANDIDATES = 20
_NEAREST_PARTS = 6
_Pair = tuple[Node | None, Node | None]


@dataclass(frozen=True)
class Change:
    """A value that changed, or that is on one side only."""

    before: Node | None
    after: Node | None

    @property
    def label(self) -> str:
        """A label with the value's place before the change, as the edited page numbered rows."""
        if self.before is None and self.after and isinstance(self.after.path[-1], int):
            return _("%s, a new row") % label_of(self.after.parent)
        return label_of(self.before or self.after)


def changes(before: Tree, after: Tree) -> list[Change]:
    """What differs, up to one past `MOST_CHANGES`, so that a page can say that there is more."""
    return list(islice(_compare(before.root, after.root), MOST_CHANGES + 1))


def label_of(node: Node | None, longest_title: int = LONGEST_TITLE) -> str:
    """Where a value is, in a reviewer's words, such as "Lines, row 3, Quantity"."""
    above: list[Node] = []
    while node and node.path:
        above.append(node)
        node = node.parent
    parts = [_part(one, longest_title) for one in reversed(above[:_NEAREST_PARTS])]
    if len(above) > _NEAREST_PARTS:
        parts[:0] = [_part(above[-1], longest_title), *["…"] * (len(above) > _NEAREST_PARTS + 1)]
    return ", ".join(parts)


def _part(node: Node, longest_title: int) -> str:
    if isinstance(key := node.path[-1], int):
        return _("row %d") % (key + 1)
    return abridged(node.labelled(node.declared.get("title"), longest_title), 2 * LONGEST_TITLE)


def _compare(before: Node | None, after: Node | None) -> Iterator[Change]:
    if before is None or after is None:
        yield Change(before, after)
    elif isinstance(before.value, dict) and isinstance(after.value, dict):
        for key in {**before.value, **after.value}:
            old, new = (node.child(key) if key in node.value else None for node in (before, after))
            yield from _compare(old, new)
    elif isinstance(before.value, list) and isinstance(after.value, list):
        for pair in _aligned(before.children, after.children):
            yield from _compare(*pair)
    # The same stored amount in another currency is another sum.
    elif not exact_json.same(before.value, after.value) or before.unit != after.unit:
        yield Change(before, after)


def _aligned(old: list[Node], new: list[Node]) -> Iterator[_Pair]:
    """Pairs each row with what it became, so that removing one does not change all below it."""
    old_keys, new_keys = (
        [exact_json.fingerprint(row.value) for row in rows] for rows in (old, new)
    )
    if len(old) == len(new) and sum(a != b for a, b in zip(old_keys, new_keys, strict=True)) < 2:
        yield from zip(old, new, strict=True)
        return
    for run in alignment.runs(old_keys, new_keys):
        yield from _paired(old[run.old], new[run.new])


def _paired(old: list[Node], new: list[Node]) -> Iterator[_Pair]:
    """Within a run of changed rows, each on the shorter side takes its likest row on the other."""
    shorter, longer = sorted((len(old), len(new)))
    if shorter == longer or shorter * (longer - shorter) > _CANDIDATES * longer:
        yield from zip_longest(old, new)
    elif len(old) < len(new):
        yield from ((before, after) for after, before in _paired(new, old))
    else:
        start = 0
        for place, row in enumerate(new):
            candidates = range(start, len(old) - len(new) + place + 1)
            best = max(candidates, key=lambda index: _shared_cells(old[index].value, row.value))
            yield from ((removed, None) for removed in old[start:best])
            yield old[best], row
            start = best + 1
        yield from ((removed, None) for removed in old[start:])


def _shared_cells(left: Any, right: Any) -> int:
    if not (isinstance(left, dict) and isinstance(right, dict)):
        return 0
    return sum(left[key] == right[key] for key in left.keys() & right.keys())
