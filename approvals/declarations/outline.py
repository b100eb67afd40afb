"""The arguments that a schema names, before any request has given them values."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from approvals.actions import paths
from approvals.actions.schema import Keywords, Schema, member_schema, subschemas, types_in
from supervaize.protocol.money import MONEY_KEYWORD

# A schema may refer to itself.
_DEEPEST, _MOST = 8, 500
_BRANCHING = ("anyOf", "oneOf")


@dataclass(frozen=True)
class Argument:
    path: str
    keywords: Keywords

    @property
    def title(self) -> str:
        return str(self.keywords.get("title", ""))

    @property
    def types(self) -> str:
        return ", ".join(sorted(types_in(self.keywords)))

    @property
    def money(self) -> Keywords | None:
        return self.keywords.get(MONEY_KEYWORD)


class Outline:
    def __init__(self, schema: Keywords) -> None:
        self._schema = Schema(schema)

    def arguments(self) -> list[Argument]:
        """Each argument that holds a single value, with * for the rows of a list."""
        walked = islice(self._below((), self._schema.root), _MOST)
        return list({one.path: one for one in walked if one}.values())

    def has(self, path: str) -> bool:
        """Whether a dotted path can name an argument, in any branch of the schema."""
        return bool(self._at(path))

    def is_money(self, path: str) -> bool:
        return any(MONEY_KEYWORD in keywords for keywords in self._at(path))

    def _at(self, path: str) -> list[Keywords]:
        found = self._readings(self._schema.root)
        is_one_name = any(path in keywords.get("properties", ()) for keywords in found)
        for depth, part in enumerate([path] if is_one_name else path.split(".")):
            members = (_member(keywords, part, is_nested=depth > 0) for keywords in found)
            distinct = {id(member): member for member in members if member is not None}
            found = [one for member in distinct.values() for one in self._readings(member)]
        return found

    def _readings(self, subschema: object) -> list[Keywords]:
        """A subschema's keywords, once for each branch that it offers."""
        if not isinstance(subschema, dict):
            return [{}] if subschema else []
        target = self._schema.resolve(subschema["$ref"]) if "$ref" in subschema else None
        holders = [subschema, target] if isinstance(target, dict) else [subschema]
        branches = (branch for one in holders for branch in subschemas(one, _BRANCHING))
        return [self._schema.keywords_for(one, None) for one in (subschema, *branches)]

    def _below(self, path: paths.Pattern, subschema: object) -> Iterator[Argument | None]:
        """The arguments at and below a path. Each container gives None, which bounds the walk."""
        readings = self._readings(subschema)
        members = {
            name: member for one in readings for name, member in one.get("properties", {}).items()
        }
        rows = [one["items"] for one in readings if isinstance(one.get("items"), dict)]
        members |= {paths.EACH: rows[0]} if rows else {}
        is_single = bool(path and readings and not members)
        yield Argument(".".join(path), readings[0]) if is_single else None
        for name, member in members.items() if len(path) < _DEEPEST else ():
            yield from self._below((*path, name), member)


def _member(keywords: Keywords, part: str, *, is_nested: bool) -> object:
    """The subschema for one part of a path, or None if there can be no such member."""
    types = types_in(keywords)
    if part in keywords.get("properties", ()):
        return keywords["properties"][part]
    is_index = part.isascii() and part.isdigit() and len(part) < 9
    if (is_index or part == paths.EACH) and ("array" in types or "items" in keywords):
        item = member_schema(keywords, int(part) if is_index else 0)
        return True if item is None else item
    if is_nested and isinstance(free := keywords.get("additionalProperties"), dict):
        return free
    # Nothing is said of what such a value holds.
    return True if is_nested and types <= {"object"} and "properties" not in keywords else None
