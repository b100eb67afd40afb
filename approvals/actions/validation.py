"""Checking a schema that an agent sent, and holding values to it."""

import copy
import operator
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from typing import Any

import jsonschema_rs
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions import paths, schema_limits
from approvals.actions.money import as_number
from approvals.actions.schema import NUMERIC, Keywords, Schema, subschemas, types_in
from approvals.actions.tree import Tree
from approvals.forms.wording import bound_in_words
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.money import MONEY_KEYWORD, MoneySpec
from supervaize.protocol.values import abridged, format_number, is_of_usual_size

_DRAFTS: dict[str, Any] = {
    "json-schema.org/draft/2020-12/schema": jsonschema_rs.Draft202012Validator,
    "json-schema.org/draft-07/schema": jsonschema_rs.Draft7Validator,
}
# Our keyword for the bounds that a string obeys, which JSON Schema would ignore.
_TEXT_BOUNDS = "x-text-bounds"
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
    "multipleOf": lambda number, step: Fraction(number) % Fraction(step) == 0,
}
_DATE_BOUNDS = {f"format{name[0].upper()}{name[1:]}": name for name in list(_COMPARISONS)[:4]}
_READERS: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "date-time": lambda text: datetime.fromisoformat(text.upper()),
}
_MESSAGES = {
    "minimum": gettext_lazy("Enter %s or above."),
    "maximum": gettext_lazy("Enter %s or below."),
    "exclusiveMinimum": gettext_lazy("Enter more than %s."),
    "exclusiveMaximum": gettext_lazy("Enter less than %s."),
    "multipleOf": gettext_lazy("Enter a multiple of %s."),
    "minLength": gettext_lazy("Enter at least %s characters."),
    "maxLength": gettext_lazy("Enter at most %s characters."),
    "minItems": gettext_lazy("There must be at least %s."),
    "maxItems": gettext_lazy("There can be at most %s."),
}
# Each draft would ignore these keywords of the other, and with them their rules.
_FOREIGN = {
    jsonschema_rs.Draft202012Validator: ("additionalItems",),
    jsonschema_rs.Draft7Validator: (
        *("prefixItems", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties"),
    ),
}
_REPORTED, _KEPT_LENGTH = 20, 8000
_Fault = tuple[paths.Path, str]


def check_schema(schema: Keywords, *, at: str) -> None:
    """Refuse a schema that is malformed, reaches outside itself or is past a limit."""
    _compile(schema, at)


def validate(tree: Tree, *, at: str, schema_at: str = "schema") -> None:
    """Hold a tree's values to its schema. Each fault is named by its path below `at`."""
    errors = errors_in(tree, at=at, schema_at=schema_at)
    found = (fault for error in errors for fault in _faults(tree, error))
    faults: dict[str, list[str]] = {}
    for path, cause in islice(found, _REPORTED):
        faults.setdefault(paths.dotted((at, *path) if at else path) or "fields", []).append(cause)
    if faults:
        raise Invalid.of(faults)


def errors_in(tree: Tree, *, at: str, schema_at: str) -> Iterator[Any]:
    """The rules that a tree's values break. Of several branches, the one that was meant counts.

    Raises Invalid if the schema is malformed, or would take too long to apply.
    """
    if not tree.schema.root:
        return iter(())
    validator = _compile(tree.schema.root, schema_at)
    schema_limits.require_usual_numbers(tree.root.value, (at,) if at else ())
    schema_limits.require_quick(tree.schema, tree.root.value, at=at or "fields")
    return _in_meant_branches(validator.iter_errors(tree.root.value))


def _compile(given: Keywords, at: str) -> Any:
    """An agent sends the same schema with each call, so small ones are compiled once."""
    text = exact_json.dumps(given)
    # A short pattern can compile to megabytes.
    is_small = len(text) < _KEPT_LENGTH and '"pattern' not in text
    return _compile_text(text, at) if is_small else _compile_anew(given, at)


@lru_cache(maxsize=256)
def _compile_text(text: str, at: str) -> Any:
    return _compile_anew(exact_json.loads(text), at)


def _compile_anew(given: Keywords, at: str) -> Any:
    root = copy.deepcopy(given)
    draft = str(root.pop("$schema", next(iter(_DRAFTS)))).rstrip("#").rpartition("://")[2]
    if draft not in _DRAFTS:
        raise Invalid.at(at, "$schema must be JSON Schema 2020-12 or draft-07.")
    root.pop("$id", None)
    schema_limits.require_usual_numbers(root, (at,))
    schema = Schema(root)
    parts = schema_limits.reachable(schema, at=at)
    for keyword in _FOREIGN[_DRAFTS[draft]]:
        if any(keyword in part for part in parts):
            raise Invalid.at(at, f"{keyword} belongs to another draft than this schema's.")
    options = {
        "offline": True,
        "validate_formats": True,
        "formats": {"decimal": lambda text: as_number(text) is not None, "time": _is_time},
        "keywords": {_TEXT_BOUNDS: _TextBounds},
        "pattern_options": jsonschema_rs.FancyRegexOptions(schema_limits.BACKTRACKS, 10 * 2**20),
    }
    try:
        # A reference may point where the metaschema expects no schema, so each target is checked.
        targets = {part["$ref"]: schema.resolve(part["$ref"]) for part in parts if "$ref" in part}
        metaschema = {"$schema": given.get("$schema")} if "draft-07" in draft else {}
        jsonschema_rs.meta.validate({**metaschema, "allOf": [root, *targets.values()]})
        for part in parts:
            _prepare(schema, part, at)
        return _DRAFTS[draft](root, **options)
    except (jsonschema_rs.ValidationError, jsonschema_rs.ReferencingError, ValueError) as error:
        cause = abridged(getattr(error, "message", str(error)), 300)
        raise Invalid.at(at, f"This is no valid JSON Schema: {cause}") from None


def _prepare(schema: Schema, part: Keywords, at: str) -> None:
    """Check a subschema's own extensions, and state the bounds that its strings obey."""
    if MONEY_KEYWORD in part:
        MoneySpec.read(part[MONEY_KEYWORD], at=f"{at}.{MONEY_KEYWORD}")
    part.pop(_TEXT_BOUNDS, None)
    branches = [
        schema.keywords_for(branch, None) for branch in subschemas(part, ["anyOf", "oneOf"])
    ]
    numbers = [branch for branch in branches if types_in(branch) & NUMERIC]
    # Wherever a bound stands: another subschema may be the one that says "decimal".
    alternatives = [_bounds_in(part, branch) for branch in numbers] or [_bounds_in(part)]
    if all(alternatives):
        part[_TEXT_BOUNDS] = {"format": "decimal", "any": alternatives}
    elif dates := {name: part[key] for key, name in _DATE_BOUNDS.items() if key in part}:
        kind = schema.keywords_for(part, "").get("format")
        if kind not in _READERS or not all(isinstance(bound, str) for bound in dates.values()):
            raise ValueError("formatMinimum and its kind bound a date, a time or a date-time.")
        for bound in dates.values():
            _READERS[kind](bound)
        part[_TEXT_BOUNDS] = {"format": kind, "any": [list(dates.items())]}


def _bounds_in(*parts: Keywords) -> list[tuple[str, str]]:
    # As text, since a keyword's numbers would reach it as floats.
    return [(name, str(part[name])) for part in parts for name in _COMPARISONS if name in part]


class _TextBounds:
    """The keyword that holds a decimal string, a date or a time to one set of bounds or another."""

    def __init__(self, parent: Keywords, value: Keywords, path: Any) -> None:
        self._read = _READERS.get(value["format"], Decimal)
        self._alternatives: list[list[list[str]]] = value["any"]

    def validate(self, instance: Any) -> None:
        if not isinstance(instance, str):
            return
        try:
            # As leniently as the agent may read it: " -9_000" is a number to Python.
            value = self._read(instance)
        except (ValueError, ArithmeticError):
            return
        broken = [self._first_broken(value, bounds) for bounds in self._alternatives]
        if all(broken):
            raise ValueError(broken[0])

    def _first_broken(self, value: Any, bounds: list[list[str]]) -> str | None:
        for name, text in bounds:
            bound = self._read(text)
            if isinstance(value, Decimal):
                is_comparable = value.is_finite() and is_of_usual_size(value)
            else:
                is_comparable = _has_offset(value) == _has_offset(bound)
            if not (is_comparable and _COMPARISONS[name](value, bound)):
                return f"{name} {text}"
        return None


def _has_offset(value: Any) -> bool:
    return getattr(value, "tzinfo", None) is not None


def _is_time(text: str) -> bool:
    """Whether a text is a time of day. It needs no offset, since pydantic writes none."""
    try:
        time.fromisoformat(text.upper())
    except ValueError:
        return False
    return text[2:3] == text[5:6] == ":"


def _faults(tree: Tree, error: Any) -> Iterator[_Fault]:
    """An error's path and cause, in a reviewer's words."""
    path, rule, facts = tuple(error.instance_path), error.kind.name, error.kind.as_dict()
    if rule == "required":
        yield (*path, facts["property"]), _("This is required.")
    elif rule in ("additionalProperties", "unevaluatedProperties"):
        yield from (((*path, name), _("This is not allowed here.")) for name in facts["unexpected"])
    else:
        yield path, _cause(tree, path, error)


def _in_meant_branches(errors: Iterable[Any]) -> Iterator[Any]:
    for error in errors:
        has_branches = error.kind.name in ("anyOf", "oneOfNotValid", "oneOf")
        branches = error.kind.as_dict()["context"] if has_branches else []
        closest = _closest(tuple(error.instance_path), branches)
        yield from _in_meant_branches(closest) if closest else [error]


def _closest(path: paths.Path, branches: list[list[Any]]) -> list[Any] | None:
    """The errors of the one branch that the value was evidently meant for, if there is one."""

    def is_other_kind(error: Any) -> bool:
        below = len(error.instance_path) - len(path)
        return (error.kind.name, below) in (("type", 0), ("const", 0), ("const", 1))

    meant = [errors for errors in branches if not any(map(is_other_kind, errors))]
    return min(meant, key=len, default=None)


def _cause(tree: Tree, path: paths.Path, error: Any) -> str:
    rule, facts = error.kind.name, error.kind.as_dict()
    limit = facts.get("limit", facts.get("multiple_of", facts.get("multipleOf")))
    if rule == _TEXT_BOUNDS:
        rule, limit = facts["message"].split(" ", 1)
    if rule in _COMPARISONS:
        node = tree.find(path)
        return str(_MESSAGES[rule]) % bound_in_words(limit, node.unit if node else None)
    if rule in _MESSAGES:
        return str(_MESSAGES[rule]) % format_number(limit)
    if rule == "enum":
        offered = ", ".join(map(exact_json.dumps, facts["options"][:10]))
        return _("Choose one of: %s") % abridged(offered, 500)
    if rule == "format":
        return _("This is not a valid %s.") % str(facts["format"])
    if rule == "pattern":
        return _("This does not have the required form: %s") % abridged(str(facts["pattern"]), 200)
    if rule == "type":
        return _("Expected %s.") % " or ".join(facts["types"])
    if rule == "uniqueItems":
        return _("Two items are the same.")
    return (
        _("This breaks the schema's rule %s.") % error.schema_path[-1]
        if error.schema_path
        else _("This is not allowed here.")
    )
