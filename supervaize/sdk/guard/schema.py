"""The `arguments_schema` of a guarded function, made from its signature."""

import re
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, SkipJsonSchema
from pydantic_core import PydanticOmit

from supervaize.protocol.values import PLAIN_NUMBER
from supervaize.sdk.client.wire import ExactNumber
from supervaize.sdk.guard.parameters import Parameter

_ANNOTATIONS = "pydantic_js_annotation_functions"
_SKIP = vars(SkipJsonSchema)["__get_pydantic_json_schema__"]
_BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}
_CONSTRAINTS = (*_BOUNDS, "decimal_places", "max_digits")
_Schema = dict[str, Any]


def arguments_schema(parameters: Mapping[str, Parameter], defaults: Mapping[str, Any]) -> _Schema:
    """A schema for the arguments as they are sent, in which a Decimal is a string."""
    schema = _without_defaults(tuple(parameters.items()))
    properties = schema["properties"]
    stated = {name: {**properties[name], "default": value} for name, value in defaults.items()}
    required = [name for name in parameters if name not in defaults]
    return {**schema, "properties": properties | stated, "required": required}


@lru_cache(maxsize=1000)
def _without_defaults(named: tuple[tuple[str, Parameter], ...]) -> _Schema:
    parameters = dict(named)
    adapters: list[Any] = [
        (name, "serialization", adapter)
        for name, parameter in parameters.items()
        if (adapter := parameter.typing_only) is not None
    ]
    made, shared = TypeAdapter.json_schemas(adapters, schema_generator=_Generator)
    properties: _Schema = {name: {} for name in parameters}
    properties |= {name: schema["prefixItems"][0] for (name, _), schema in made.items()}
    for name, definition in shared.get("$defs", {}).items():
        # A class's name would replace the label of each argument of that class.
        if name.endswith(definition.get("title", "")) or "[" in definition["title"]:
            definition.pop("title", None)
    return {"type": "object", "properties": properties, "required": [], **shared}


class _Generator(GenerateJsonSchema):
    """Pydantic's schema, with the bounds that it leaves out for decimals, dates and times."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchemaValue:
        return {}

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        try:
            made = super().generate_inner(schema)
        except PydanticUserError:
            return {}
        except PydanticOmit:
            # What `SkipJsonSchema` keeps from a model still runs, so reviewers get its type.
            notes = schema.get("metadata", {})
            steps = notes.get(_ANNOTATIONS, [])
            kept = [one for one in steps if getattr(one, "__func__", None) is not _SKIP]
            shown = {**schema, "metadata": {**notes, _ANNOTATIONS: kept}}
            return self.generate_inner(shown) if kept != steps else {}
        # For a constraint that follows a validator, pydantic writes its own name and no keyword.
        made |= _keywords_for({name: made.pop(name) for name in _CONSTRAINTS if name in made})
        return made

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        made, pattern = super().str_schema(schema), schema.get("pattern")
        # JSON Schema has no flags, and its \w knows no accents, so it would refuse a valid edit.
        has_flags = isinstance(pattern, re.Pattern) and pattern.flags != re.UNICODE
        if has_flags or re.search(r"\\[wWbB]", made.get("pattern", "")):
            made.pop("pattern", None)
        return made

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "format": "decimal", **_keywords_for(schema)}

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        return super().date_schema(schema) | _keywords_for(schema)

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        return super().time_schema(schema) | _keywords_for(schema)

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        return super().datetime_schema(schema) | _keywords_for(schema)


def _keywords_for(constraints: Mapping[str, Any]) -> _Schema:
    keywords: _Schema = {}
    if (places := constraints.get("decimal_places")) is not None:
        keywords["multipleOf"] = ExactNumber(f"1E-{places}")
    if (digits := constraints.get("max_digits")) is not None:
        limit = 10 ** (digits - (places or 0))
        keywords |= {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}
    for name, keyword in _BOUNDS.items():
        bound = constraints.get(name)
        if isinstance(bound, date | time):
            keywords[f"format{keyword[0].upper()}{keyword[1:]}"] = bound.isoformat()
        elif isinstance(bound, int | float | Decimal | str) and PLAIN_NUMBER.fullmatch(str(bound)):
            keywords[keyword] = ExactNumber(str(bound))
    return keywords
