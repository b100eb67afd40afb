"""Refusing a schema that could reach outside itself, or take long to apply."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from approvals.actions import paths
from approvals.actions.schema import (
    ANY_ITEM,
    ANY_MEMBER,
    APPLICATORS,
    SAME_VALUE,
    Keywords,
    Schema,
    subschemas,
)
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import is_of_usual_size

BACKTRACKS = 10_000
_SUBSCHEMAS = 10_000
_PATTERNS = 200
_PATTERN_CHARACTERS = 10_000
_DEPTH = 25
# Enough for any float.
_DIGITS = 350
# All patterns together compile in about 0.2 seconds.
_PATTERN_STATES = 40_000
# An escape, a class, a repeat with its highest count, or one character.
_PATTERN_TOKEN = re.compile(
    r"(\\[pPxu]\{[^{}]*\}|\\.|\[(?:\\.|[^][\\])*\]|\{\s*+(?:\d*\s*,\s*)?(\d+)[\s,]*\}|.)", re.DOTALL
)
# A step is one subschema applied to one value, which takes a few microseconds.
_STEPS = 150_000
_UNSUPPORTED = ("$dynamicRef", "$dynamicAnchor", "$recursiveRef", "$recursiveAnchor")
# Look-around, atomic groups, possessive repeats and back-references need a backtracking engine.
_BACKTRACKING = re.compile(r"\(\?(<?[=!]|>|P=|\()|\\[1-9kbBKG]|[*+?}]\+")


def reachable(schema: Schema, *, at: str) -> list[Keywords]:
    """Every subschema that can apply to a value. Raises Invalid if the schema is past a limit."""
    found: dict[int, Keywords] = {}
    level = [schema.root]
    for _ in range(_DEPTH):
        below: list[Keywords] = []
        # The list grows: following a reference goes no deeper.
        for part in level:
            if id(part) not in found:
                found[id(part)] = part
                _require_self_contained(schema, part, at)
                level += _referenced(schema, part)
                below += subschemas(part, APPLICATORS)
        level = below
    if any(id(part) not in found for part in level):
        raise Invalid.at(at, f"It is nested more than {_DEPTH} schemas deep.")
    parts = list(found.values())
    patterns = {pattern for part in parts for pattern in _patterns(part)}
    if len(parts) > _SUBSCHEMAS or len(patterns) > _PATTERNS:
        raise Invalid.at(at, f"It has more than {_SUBSCHEMAS:,} schemas or {_PATTERNS} patterns.")
    if sum(map(len, patterns)) > _PATTERN_CHARACTERS:
        raise Invalid.at(at, f"Its patterns have more than {_PATTERN_CHARACTERS:,} characters.")
    # A Unicode class compiles to some fifty states.
    if sum(_states(p) * (50 if "\\p" in p.lower() else 1) for p in patterns) > _PATTERN_STATES:
        raise Invalid.at(at, "Its patterns are too large. Use maxLength in place of a long repeat.")
    sizes: dict[int, tuple[int, int]] = {}
    for part in parts:
        _expansion(schema, part, sizes, 0, at)
    return parts


def require_usual_numbers(value: Any, path: paths.Path) -> None:
    """Refuse a number such as 1e999999, on which exact arithmetic would take minutes."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            require_usual_numbers(item, (*path, key))
    elif isinstance(value, int | Decimal) and not is_of_usual_size(Decimal(value), _DIGITS):
        raise Invalid.at(paths.dotted(path), f"This number has more than {_DIGITS} digits.")


def require_quick(schema: Schema, value: Any, *, at: str) -> None:
    """Refuse to validate a value if, taking every branch, that could be too many steps."""
    steps, left = 0, [(schema.root, value)]
    constants: dict[int, int] = {}
    while left:
        part, item = left.pop()
        # They are compared with each value, and copied into each error.
        if id(part) not in constants:
            held = [part.get(key) for key in ("enum", "const", "not", "pattern", "required")]
            constants[id(part)] = len(exact_json.dumps(held)) // 200
        applied = list(_applications(schema, part, item))
        steps += 1 + len(applied) // 10 + constants[id(part)] + _own_cost(part, item)
        if steps + len(left) > _STEPS:
            raise Invalid.at(
                at, "Checking this against its schema would take too long. Simplify either."
            )
        left += applied


def _require_self_contained(schema: Schema, part: Keywords, at: str) -> None:
    for keyword in (*_UNSUPPORTED, *(() if part is schema.root else ("$id",))):
        if keyword in part:
            raise Invalid.at(at, f"{keyword} is not supported here. Use $ref and $defs.")
    if "$ref" not in part:
        return
    reference = str(part["$ref"])
    if not reference.startswith("#"):
        raise Invalid.at(at, f"Only a local $ref is followed, not {reference[:100]!r}.")
    try:
        schema.resolve(reference)
    except LookupError:
        raise Invalid.at(at, f"The $ref {reference[:100]!r} names nothing.") from None


def _referenced(schema: Schema, part: Keywords) -> list[Keywords]:
    target = schema.resolve(part["$ref"]) if "$ref" in part else None
    return [target] if isinstance(target, dict) else []


def _same_value(schema: Schema, part: Keywords) -> list[Keywords]:
    return [*_referenced(schema, part), *subschemas(part, SAME_VALUE)]


def _expansion(
    schema: Schema, part: Keywords, known: dict[int, tuple[int, int]], depth: int, at: str
) -> tuple[int, int]:
    """How many subschemas this one applies to one and the same value, and how deep they go."""
    if id(part) not in known and depth <= _DEPTH:
        inner = [_expansion(schema, sub, known, depth + 1, at) for sub in _same_value(schema, part)]
        known[id(part)] = (1 + sum(n for n, _ in inner), 1 + max((h for _, h in inner), default=0))
    size, height = known.get(id(part), (0, depth))
    if height > _DEPTH:
        raise Invalid.at(at, f"It refers to itself without end, or through over {_DEPTH} schemas.")
    if size > _SUBSCHEMAS:
        raise Invalid.at(at, f"Its references expand to more than {_SUBSCHEMAS:,} schemas.")
    return size, height


def _applications(schema: Schema, part: Keywords, value: Any) -> Iterator[tuple[Keywords, Any]]:
    # An unevaluated* keyword has its neighbours applied again, to learn what they covered.
    for _ in range(3 if "unevaluatedProperties" in part or "unevaluatedItems" in part else 1):
        yield from ((sub, value) for sub in _same_value(schema, part))
        if isinstance(value, dict):
            named = part.get("properties", {})
            members = ((named.get(name), value[name]) for name in value if name in named)
            yield from ((sub, member) for sub, member in members if isinstance(sub, dict))
            for keywords, items in ((ANY_MEMBER, value.values()), (["propertyNames"], value)):
                yield from ((sub, item) for sub in subschemas(part, keywords) for item in items)
        elif isinstance(value, list):
            yield from zip(subschemas(part, ["prefixItems"]), value, strict=False)
            yield from ((sub, item) for sub in subschemas(part, ANY_ITEM) for item in value)


def _own_cost(part: Keywords, value: Any) -> int:
    """The steps that a subschema's own keywords are worth, beyond the one for applying it."""
    cost = 0
    if isinstance(value, dict | list):
        cost += len(value) // (1 if part.get("uniqueItems") else 20)
    texts = [value] if isinstance(value, str) else value if isinstance(value, dict) else ()
    cost += len(value) // 1000 if isinstance(value, str) else 0
    for pattern in _patterns(part):
        if _BACKTRACKING.search(pattern):
            cost += sum(50 + 5 * len(text) for text in texts)
        # At worst, each character is tried in each state.
        cost += sum(1 + len(text) * (25 + _states(pattern)) // 250 for text in texts)
    return cost


@lru_cache(maxsize=_PATTERNS)
def _states(pattern: str) -> int:
    """About how many states a pattern has once its counted repeats are written out."""
    sizes, last = [0], 0
    for token, count in _PATTERN_TOKEN.findall(pattern):
        if token == "(":
            sizes.append(0)
        elif token == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif count:
            repeated = min(last * max(int(count[:9]), 1), 10**9)
            sizes[-1], last = sizes[-1] + repeated - last, repeated
        elif token.strip() not in ("", "?"):
            sizes[-1], last = sizes[-1] + 1, 1
    return sum(sizes)


def _patterns(part: Keywords) -> list[str]:
    own, by_name = part.get("pattern"), part.get("patternProperties")
    return [
        *([own] if isinstance(own, str) else []),
        *(by_name if isinstance(by_name, dict) else ()),
    ]
