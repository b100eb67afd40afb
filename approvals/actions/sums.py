"""What the amounts in a list add up to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal

from django.utils.translation import gettext as _

from approvals.actions.money import Amount, as_number, total_of
from approvals.actions.tree import Node, Tree


@dataclass(frozen=True)
class Mismatch:
    """An amount that was the sum of a list's column, and after an edit is not."""

    total: Node
    lines: Node
    sums: list[Amount]

    @property
    def in_words(self) -> str:
        sides = {"total": sums_of([self.total]), "sums": self.sums}
        said = {side: " + ".join(one.grouped for one in sides[side]) or "0" for side in sides}
        return _("It is %(total)s, and they add up to %(sums)s.") % said


def sums_of(cells: Iterable[Node]) -> list[Amount]:
    """The sum in each currency. There is none unless every filled cell is a known amount."""
    by_currency: dict[str, list[Decimal]] = defaultdict(list)
    for cell in cells:
        if cell.is_present and cell.value is not None:
            if cell.amount is None or not (cell.unit and cell.unit.is_known) or cell.is_secret:
                return []
            by_currency[cell.unit.currency].append(cell.unit.to_major(cell.amount))
    return [Amount(total_of(numbers), currency) for currency, numbers in by_currency.items()]


def columns_of(lines: Node) -> dict[str | None, list[Node]]:
    """A list's cells by their key. Those of a list of plain values have the key None."""
    columns: dict[str | None, list[Node]] = defaultdict(list)
    for row in lines.children:
        if isinstance(row.value, dict):
            for cell in row.children:
                columns[str(cell.path[-1])].append(cell)
        else:
            columns[None].append(row)
    return columns


def numeric_columns(lines: Node) -> list[list[Node]]:
    return [
        cells
        for cells in columns_of(lines).values()
        if any(cell.unit or as_number(cell.value) is not None for cell in cells)
    ]


def mismatches(before: Tree, after: Tree) -> Iterator[Mismatch]:
    """Where an edit has made an action's total and its lines disagree."""
    totals = {tuple(sums_of([node])): node for node in before.root.children if node.unit}
    for lines in (node for node in before.root.children if isinstance(node.value, list)):
        edited = after.root.child(lines.path[0])
        columns = columns_of(edited)
        for key, cells in columns_of(lines).items():
            if (sums := sums_of(cells)) and (was := totals.get(tuple(sums))):
                total, now = after.root.child(was.path[0]), sums_of(columns[key])
                if total.is_present and sums_of([total]) != now:
                    yield Mismatch(total, edited, now)
