"""What a JSON Schema says of one value, and a schema for values that came with none."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from approvals.actions.money import as_number
from supervaize.protocol import exact_json
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.values import ORDINARY_NUMBER

Keywords = dict[str, Any]
# Our own format, for text such as "1042" that may be an amount or an account's number.
DIGITS = "x-digits"
# Our own keyword, for a list or an object that could have had another shape.
ONE_OF_SEVERAL = "x-one-of-several"
_CONDITIONAL = ("then", "else", "dependentSchemas", "dependencies")
_COMBINING = ("$ref", "allOf", "anyOf", "oneOf")
_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_DEFINITIONS = ("$defs", "definitions")
SAME_VALUE = (
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
)
ANY_MEMBER = ("patternProperties", "additionalProperties", "unevaluatedProperties")
ANY_ITEM = ("items", "additionalItems", "unevaluatedItems", "contains")
APPLICATORS = (*SAME_VALUE, *ANY_MEMBER, *ANY_ITEM, "properties", "propertyNames", "prefixItems")
_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    str: "string",
    list: "array",
    dict: "object",
}
NUMERIC = {"integer", "number"}
MOST_COLUMNS = 30


class Schema:
    """A schema document, whose local references it follows."""

    def __init__(self, root: Keywords) -> None:
        self.root = root
        self._merged: dict[tuple[int, str, bool], tuple[Any, Keywords]] = {}
        self._titles: dict[int, dict[str, str]] = {}

    def resolve(self, reference: str) -> Any:
        """The subschema that a local `$ref` names. Raises LookupError if there is none."""
        fragment = unquote(reference.removeprefix("#"))
        if fragment and not fragment.startswith("/"):
            return self._anchors[fragment]
        found: Any = self.root
        for part in fragment.split("/")[1:]:
            if isinstance(found, list) and part.isascii() and part.isdigit() and len(part) < 9:
                found = found[int(part)]
            elif isinstance(found, dict):
                found = found[part.replace("~1", "/").replace("~0", "~")]
            else:
                raise LookupError(part)
        return found

    def keywords_for(self, schema: Any, value: Any) -> Keywords:
        """One flat set of keywords for a value, with references and `allOf` merged in.

        Of `anyOf` and `oneOf`, it takes the branch that the value is in. A list of constants
        becomes an `enum` with `enumNames`. This serves inputs and labels, never validation.
        """
        if not isinstance(schema, dict):
            return {}
        if isinstance(value, dict):
            return self._flatten(schema, value)
        key = (id(schema), type_of(value), as_number(value) is not None)
        if key not in self._merged:
            # The schema is kept too, so that no other takes its id.
            self._merged[key] = (schema, self._flatten(schema, value))
        return self._merged[key][1]

    def possible_for(self, schemas: Iterable[Any], value: Any) -> list[Keywords]:
        """Every subschema of these that may apply to a value, whichever branch it is in."""
        found: dict[int, Keywords] = {}
        left = list(schemas)
        while left:
            if isinstance(part := left.pop(), dict) and id(part) not in found:
                found[id(part)] = part
                left += [self.resolve(part["$ref"])] if "$ref" in part else []
                left += subschemas(part, ("allOf", *_CONDITIONAL))
                branches = subschemas(part, ("anyOf", "oneOf"))
                left += (one for one in branches if self._may_hold(one, value))
        return list(found.values())

    @cached_property
    def money_marks(self) -> list[Any]:
        """Each different `x-money` in the schema."""
        return distinct_marks(self._parts)

    @cached_property
    def may_dispute_money(self) -> bool:
        """Whether `keywords_for` could miss an `x-money` that applies, or take the wrong one."""
        unread = (key in part for part in self._parts for key in (*_CONDITIONAL, ANY_MEMBER[0]))
        return len(self.money_marks) > 1 or (bool(self.money_marks) and any(unread))

    def title_of(self, value: Any, keywords: Keywords) -> str | None:
        """The title of a value that is one of the choices in these keywords, if it has one."""
        if "enumNames" not in keywords:
            return None
        # `keywords_for` keeps a plain value's keywords, so no other takes their id.
        if id(keywords) not in self._titles:
            titled = (pair for pair in choices_in(keywords) if pair[0] != pair[1])
            self._titles[id(keywords)] = {exact_json.fingerprint(v): title for v, title in titled}
        return self._titles[id(keywords)].get(exact_json.fingerprint(value))

    def _flatten(self, schema: Keywords, value: Any) -> Keywords:
        own = {key: item for key, item in schema.items() if key not in _COMBINING}
        if "const" in own:
            own["enum"] = [own.pop("const")]
        bases = [self.resolve(schema["$ref"])] if "$ref" in schema else []
        parts = [self.keywords_for(part, value) for part in (*bases, *schema.get("allOf", ()))]
        for key in ("anyOf", "oneOf"):
            if branches := [self.keywords_for(branch, value) for branch in schema.get(key, ())]:
                parts.append(self._branch_of(branches, value))
        merged: Keywords = {}
        for part in (*parts, own):
            properties, required = merged.get("properties"), merged.get("required")
            merged |= part
            if properties and "properties" in part:
                merged["properties"] = properties | {
                    name: {"allOf": [properties[name], member]} if name in properties else member
                    for name, member in part["properties"].items()
                }
            if required and "required" in part:
                merged["required"] = [*required, *part["required"]]
        return merged

    def _branch_of(self, branches: list[Keywords], value: Any) -> Keywords:
        real = [branch for branch in branches if types_in(branch) != {"null"}] or branches
        numbers = [branch for branch in real if types_in(branch) & NUMERIC]
        takes_text = any("string" in types_in(branch) and "enum" not in branch for branch in real)
        if len(real) > 1 and all("enum" in branch for branch in real):
            chosen = _as_one_enum(real)
        elif numbers and takes_text and isinstance(value, str) and as_number(value) is not None:
            chosen = {**numbers[0], "type": "string", "format": "decimal"}
        else:
            chosen = max(real, key=lambda branch: self._fit(branch, value))
        if len(real) > 1 and isinstance(value, dict | list):
            chosen = {**chosen, ONE_OF_SEVERAL: True}
        if len(real) < len(branches) and (types := types_in(chosen)):
            return {**chosen, "type": sorted({*types, "null"})}
        return chosen

    def _may_hold(self, branch: Keywords, value: Any) -> bool:
        keywords = self.keywords_for(branch, value)
        has_type, has_tags, has_required, *_ = self._fit(keywords, value)
        return (has_type or not types_in(keywords)) and has_tags and has_required

    def _fit(self, branch: Keywords, value: Any) -> tuple[bool, ...]:
        """How well a branch describes a value; of two that do, the wider is better."""
        types, properties = types_in(branch), branch.get("properties", {})
        members = value if isinstance(value, dict) else {}
        tags = {
            name: self.keywords_for(properties[name], member).get("enum", [member])
            for name, member in members.items()
            if name in properties and not isinstance(member, dict | list)
        }
        return (
            allows(types, value),
            all(members[name] in choices for name, choices in tags.items()),
            all(name in members for name in branch.get("required", ())),
            all(name in properties for name in members),
            "enum" not in branch,
            "number" in types,
        )

    @cached_property
    def _anchors(self) -> dict[str, Keywords]:
        return {name: one for one in self._parts if isinstance(name := one.get("$anchor"), str)}

    @cached_property
    def _parts(self) -> list[Keywords]:
        # The list grows.
        for part in (parts := [self.root]):
            parts += subschemas(part, (*APPLICATORS, *_DEFINITIONS))
        return parts


def distinct_marks(parts: Iterable[Keywords]) -> list[Any]:
    marks = [part[MONEY_KEYWORD] for part in parts if part.get(MONEY_KEYWORD) is not None]
    return list({exact_json.fingerprint(mark): mark for mark in marks}.values())


def subschemas(schema: Keywords, keywords: Sequence[str]) -> Iterator[Keywords]:
    """The subschemas under these keywords, apart from `true` and `false`."""
    for keyword in keywords:
        if held := schema.get(keyword):
            if keyword in (*_BY_NAME, *_DEFINITIONS) and isinstance(held, dict):
                held = list(held.values())
            items = held if isinstance(held, list) else [held]
            yield from (item for item in items if isinstance(item, dict))


def member_schema(keywords: Keywords, key: str | int) -> Any:
    """The subschema for one member of an object, or one item of a list."""
    if isinstance(key, str):
        return keywords.get("properties", {}).get(key, keywords.get("additionalProperties"))
    leading, rest = keywords.get("prefixItems", []), keywords.get("items")
    if isinstance(rest, list):
        leading, rest = rest, keywords.get("additionalItems")
    return leading[key] if key < len(leading) else rest


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "null")


def types_in(keywords: Keywords) -> set[str]:
    declared = keywords.get("type") or [*map(type_of, keywords.get("enum", ()))]
    return {declared} if isinstance(declared, str) else set(declared)


def allows(types: set[str], value: Any) -> bool:
    return type_of(value) in types or (type_of(value) == "integer" and "number" in types)


def infer(values: Sequence[Any]) -> Keywords:
    """The type that these values share, such as a column's. With none, anything goes."""
    present = [value for value in values if value is not None]
    types = set(map(type_of, present))
    types = {"number"} if types == NUMERIC else types
    if len(types) != 1:
        return {}
    keywords: Keywords = {"type": [*types, *(["null"] if len(present) < len(values) else [])]}
    if types == {"string"} and all(ORDINARY_NUMBER.fullmatch(v) and len(v) < 50 for v in present):
        keywords["format"] = "decimal" if any("." in value for value in present) else DIGITS
    if types == {"object"}:
        names: Keywords = {name: {} for value in present for name in value}
        # With more, the keys are data rather than columns, and no row lacks another's.
        keywords["properties"] = names if len(names) <= MOST_COLUMNS else {}
    return keywords


def choices_in(keywords: Keywords) -> list[tuple[Any, Any]]:
    """Each value of an `enum` with its title, or with itself if it has none."""
    values, names = keywords.get("enum", []), keywords.get("enumNames")
    is_titled = isinstance(names, list) and len(names) == len(values)
    titles: Any = names if is_titled else values
    return [
        (value, title if isinstance(title, str) else value)
        for value, title in zip(values, titles, strict=True)
    ]


def _as_one_enum(branches: list[Keywords]) -> Keywords:
    choices = [
        (value, branch.get("title", title) if len(branch["enum"]) == 1 else title)
        for branch in branches
        for value, title in choices_in(branch)
    ]
    return {"enum": [value for value, _ in choices], "enumNames": [title for _, title in choices]}
