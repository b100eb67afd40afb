"""Fitting a schema that was made from a function's signature to the call that it describes.

Python does not hold a call to its annotations, so `note: str = None` and a naive datetime are
ordinary. Such a schema gives way where the call breaks it, and keeps its titles and currencies.
"""

import copy
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from approvals.actions import validation
from approvals.actions.schema import APPLICATORS, SAME_VALUE, Keywords, Schema, subschemas
from approvals.actions.tree import Tree
from supervaize.protocol.errors import Invalid
from supervaize.protocol.money import MONEY_KEYWORD

_DESCRIBING = ("title", "description", MONEY_KEYWORD, "properties", "items")
_STRUCTURE = (*_DESCRIBING, "type", "$ref", "$defs", "anyOf")
_ON_MEMBERS = ("additionalProperties", "dependentRequired", "minProperties", "maxProperties")
# A path through a schema has a name or an index after each of these.
_WITH_KEY = ("properties", "patternProperties", "prefixItems", "allOf", "anyOf", "oneOf")


def fitted(schema: Keywords, arguments: dict[str, Any]) -> Keywords:
    """A copy without the rules that the arguments break, or that are past the server's limits.

    Past a limit, the patterns go first, and then every rule but the types.
    """
    schema = copy.deepcopy(schema)
    with suppress(Invalid):
        return _without_broken_rules(schema, arguments)
    for part in list(_parts(schema)):
        part.pop("pattern", None)
        part.pop("patternProperties", None)
    with suppress(Invalid):
        return _without_broken_rules(schema, arguments)
    for part in list(_parts(schema)):
        _take_rules(part, keeping=_STRUCTURE)
    return _without_broken_rules(schema, arguments)


def _without_broken_rules(schema: Keywords, arguments: dict[str, Any]) -> Keywords:
    tree = Tree(arguments, schema)
    errors = validation.errors_in(tree, at="action.arguments", schema_at="arguments_schema")
    # Each is found before any is changed, since a path may lead through another's rules.
    found = [(error, *_subschemas_at(tree.schema, error.evaluation_path)) for error in errors]
    misfits: dict[int, tuple[Keywords, Keywords, bool]] = {}
    for error, of_value, with_rule in found:
        rule, value = error.evaluation_path[-1], error.instance
        if rule == "required":
            with_rule[rule] = [key for key in with_rule[rule] if key in value]
        elif rule in _ON_MEMBERS:
            with_rule.pop(rule, None)
        else:
            only_nulls = value is None and misfits.get(id(of_value), [True])[-1]
            meant = tree.schema.keywords_for(of_value, value)
            misfits[id(of_value)] = (of_value, meant, only_nulls)
    for part, meant, only_nulls in misfits.values():
        rules = _take_rules(part, keeping=_DESCRIBING)
        if only_nulls:
            part["anyOf"] = [rules, {"type": "null"}]
        else:
            # They may have stood in a branch or a definition, which has gone with the rules.
            part |= {key: copy.deepcopy(meant[key]) for key in _DESCRIBING if key in meant}
    return schema


def _subschemas_at(schema: Schema, path: list[Any]) -> tuple[Keywords, Keywords]:
    """The outermost subschema of a misfit value, and the subschema with the broken rule."""
    of_value = part = schema.root
    steps = iter(path[:-1])
    for step in steps:
        part = schema.resolve(part[step]) if step == "$ref" else part[step]
        if step in _WITH_KEY:
            key = next(steps)
            part = part[int(key) if isinstance(part, list) else str(key)]
        if step not in ("$ref", *SAME_VALUE):
            of_value = part
    return of_value, part


def _take_rules(part: Keywords, *, keeping: tuple[str, ...]) -> Keywords:
    return {key: part.pop(key) for key in list(part) if key not in keeping}


def _parts(schema: Keywords) -> Iterator[Keywords]:
    yield schema
    for part in subschemas(schema, (*APPLICATORS, "$defs")):
        yield from _parts(part)
