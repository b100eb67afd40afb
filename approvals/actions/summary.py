"""An action's arguments on one line, for the inbox and for notifications."""

from itertools import islice

from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.actions.diffs import label_of
from approvals.actions.money import total_of
from approvals.actions.sums import columns_of, numeric_columns, sums_of
from approvals.actions.tree import Node, Tree, size_of
from supervaize.protocol import exact_json
from supervaize.protocol.values import abridged, format_number
from supervaize.workspaces.masking import masked

_SHOWN = 4
_MEMBERS_READ = 50
_LARGEST_SUMMED = 500


def summary(tree: Tree) -> str:
    """A few of the arguments near the top, with amounts of money before any others."""
    said = _near_the_top(tree)
    ranked = sorted(said, key=lambda node: (said[node] is None, len(node.path), node.is_container))[
        :_SHOWN
    ]
    parts = [_labelled(node, amount) for node, amount in said.items() if node in ranked]
    more = len(said) - len(parts) + max(len(tree.root.value) - _MEMBERS_READ, 0)
    return " · ".join([*parts, *([_("and %d more") % more] if more else [])])


def amounts(tree: Tree) -> list[str]:
    """The first few amounts of money, each with its label."""
    return [_labelled(*pair) for pair in _near_the_top(tree).items() if pair[1]][:_SHOWN]


def searchable_amounts(tree: Tree) -> str:
    """The amounts in major units with their currencies, and what each list adds up to."""
    is_small = size_of(tree.root.value, _LARGEST_SUMMED) <= _LARGEST_SUMMED
    nodes = list(tree.root.walk() if is_small else _near_the_top(tree))
    lists = (node for node in nodes if is_small and isinstance(node.value, list))
    columns = (cells for lines in lists for cells in columns_of(lines).values())
    groups = (*([node] for node in nodes if node.unit), *columns)
    return " ".join(dict.fromkeys(str(amount) for cells in groups for amount in sums_of(cells)))


def in_words(node: Node) -> str:
    if node.unit and node.amount is not None and not node.is_secret:
        return node.unit.describe(node.amount)
    if isinstance(node.value, list):
        return ngettext("%d item", "%d items", len(node.value)) % len(node.value)
    if isinstance(node.value, bool):
        return _("Yes") if node.value else _("No")
    if node.value is None:
        return _("none")
    return format_number(node.value) if exact_json.is_number(node.value) else str(node.value)


def _near_the_top(tree: Tree) -> dict[Node, str | None]:
    """The arguments and their objects' members, each with its amount in words if it is one."""
    nodes = []
    for child in _first_members(tree.root):
        members = _first_members(child) if isinstance(child.value, dict) else [child]
        nodes += [node for node in members if not isinstance(node.value, dict)]
    said = {node: in_words(node) if node.amount is not None else None for node in nodes}
    if not any(said.values()):
        lists = [node for node in nodes if isinstance(node.value, list)]
        said |= {node: _sum_in_words(node) for node in lists[:_SHOWN]}
    return said


def _first_members(node: Node) -> list[Node]:
    return [node.child(key) for key in islice(node.value, _MEMBERS_READ)]


def _sum_in_words(lines: Node) -> str | None:
    """What a list adds up to. With a second number in its rows, the amounts may be unit prices."""
    if not lines.declared or size_of(lines.value, _LARGEST_SUMMED) > _LARGEST_SUMMED:
        return None
    numbers = numeric_columns(lines)
    if len(numbers) != 1 or not (sums := sums_of(numbers[0])):
        return None
    if len(units := {cell.unit for cell in numbers[0]}) == 1 and (unit := units.pop()):
        total = unit.describe(total_of(cell.amount for cell in numbers[0] if cell.amount))
    else:
        total = " + ".join(amount.grouped for amount in sums)
    return _("%(items)s, %(total)s in all") % {"items": in_words(lines), "total": total}


def _labelled(node: Node, amount: str | None) -> str:
    value = masked(amount or in_words(node))
    # Neither an amount nor an argument's name is cut to fit.
    if not amount:
        value = Truncator("↵".join(value[:100].splitlines())).chars(40)
    return f"{abridged(masked(label_of(node, 40)), 200)}: {value}"
