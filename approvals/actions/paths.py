"""Paths into an action's arguments, such as `payee.iban` or `lines.*.quantity`."""

from collections.abc import Iterator, Mapping
from typing import Any

# An object's keys are text, and a list's indexes are numbers.
Path = tuple[str | int, ...]
# A path as it was written, in which a part may be "*" for each item of a list.
Pattern = tuple[str, ...]
EACH = "*"


def parse(text: str, arguments: Mapping[str, Any]) -> Pattern:
    """Split a dotted path. An argument whose own name is that text wins."""
    return (text,) if text in arguments else tuple(text.split("."))


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def part_matches(part: str, key: str | int) -> bool:
    return part == str(key) or (part == EACH and isinstance(key, int))


def overlaps(pattern: Pattern, path: Path) -> bool:
    """Whether the path leads towards what the pattern names, is that, or lies inside it."""
    return all(map(part_matches, pattern, path))


def generalized(path: Path) -> Pattern:
    """The pattern for the same place in every row."""
    return tuple(EACH if isinstance(key, int) else key for key in path)


def values_at(value: Any, pattern: Pattern) -> Iterator[Any]:
    if not pattern:
        yield value
    elif isinstance(value, dict) and pattern[0] in value:
        yield from values_at(value[pattern[0]], pattern[1:])
    elif isinstance(value, list):
        for index, item in enumerate(value):
            if part_matches(pattern[0], index):
                yield from values_at(item, pattern[1:])
