"""An action's arguments on one line, for the inbox and for notifications."""

from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from approvals.actions.diffs import label_of
from approvals.actions.tree import Node, Tree
from supervaize.protocol import exact_json
from supervaize.protocol.values import format_number
from supervaize.workspaces.masking import masked

_SHOWN = 4
_MEMBERS_READ = 50


def summary(tree: Tree) -> str:
    """A few of the arguments near the top, with amounts of money before any others."""
    nodes = _near_the_top(tree.root)
    ranked = sorted(
        nodes, key=lambda node: (node.amount is None, len(node.path), node.is_container)
    )
    return " · ".join(_labelled(node) for node in nodes if node in ranked[:_SHOWN])


def amounts(tree: Tree) -> list[str]:
    """The first few amounts of money that are not in a list, each with its label."""
    return [_labelled(node) for node in _near_the_top(tree.root) if node.amount is not None][
        :_SHOWN
    ]


def in_words(node: Node) -> str:
    if node.unit and node.amount is not None:
        return node.unit.describe(node.amount)
    if isinstance(node.value, list):
        return ngettext("%d item", "%d items", len(node.value)) % len(node.value)
    if isinstance(node.value, bool):
        return _("Yes") if node.value else _("No")
    if node.value is None:
        return _("none")
    return format_number(node.value) if exact_json.is_number(node.value) else str(node.value)


def _near_the_top(node: Node) -> list[Node]:
    found = []
    for key in list(node.value)[:_MEMBERS_READ]:
        child = node.child(key)
        if not isinstance(child.value, dict):
            found.append(child)
        elif not node.path:
            found += _near_the_top(child)
    return found


def _labelled(node: Node) -> str:
    label, value = Truncator(masked(label_of(node))[:80]).chars(40), masked(in_words(node))
    # An amount is never cut short.
    return f"{label}: {value if node.amount is not None else Truncator(value[:100]).chars(40)}"
