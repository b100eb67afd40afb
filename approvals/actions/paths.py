"""Paths into an action's arguments, such as `payee.iban` or `lines.*.quantity`."""

from collections.abc import Iterable, Mapping
from typing import Any

# An object's keys are text, and a list's indexes are numbers.
Path = tuple[str | int, ...]
# A path as it was written, in which a part may be "*" for each item of a list.
Pattern = tuple[str, ...]
EACH = "*"
# Each next part of some patterns, with what follows it. None marks where one ends.
Branches = dict[str | None, "Branches"]


def parse(text: str, arguments: Mapping[str, Any]) -> Pattern:
    """Split a dotted path. An argument whose own name is that text wins."""
    return (text,) if text in arguments else tuple(text.split("."))


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def overlaps(pattern: Pattern, path: Path) -> bool:
    """Whether the path leads towards what the pattern names, is that, or lies inside it."""
    return all(part in parts_for(key) for part, key in zip(pattern, path, strict=False))


def generalized(path: Path) -> Pattern:
    """The pattern for the same place in every row."""
    return tuple(EACH if isinstance(key, int) else key for key in path)


def merged(patterns: Iterable[Pattern]) -> Branches:
    """Patterns as one tree, so that looking a path up costs nothing for each pattern."""
    root: Branches = {}
    for pattern in patterns:
        branch = root
        for part in (*pattern, None):
            branch = branch.setdefault(part, {})
    return root


def parts_for(key: str | int) -> Pattern:
    """The parts of a pattern that match this key."""
    return (str(key), EACH) if isinstance(key, int) else (key,)
