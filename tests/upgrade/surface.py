"""What programs are written against, each as a set of plain facts that may only grow."""

import dataclasses
import enum
import inspect
import json
from argparse import _SubParsersAction
from importlib import import_module

from django.core.management import get_commands, load_command_class
from django.test import Client
from pydantic import BaseModel

from supervaize import sdk
from supervaize.compat import urls as compat_urls
from supervaize.sdk import testing
from supervaize.sdk.mcp import __main__ as gateway
from supervaize.sdk.runtime.running import RunningCall

_INTERNAL_COMMANDS = ("child", "sandbox")


def current_schema():
    return json.loads(Client().get("/v1/openapi.json").content)


def public_names():
    modules = {"sdk": sdk, "sdk.testing": testing}
    exported = [
        fact
        for prefix, module in modules.items()
        for name in module.__all__
        for fact in _facts_of(f"{prefix}.{name}", getattr(module, name))
    ]
    on_call = ("call_id", "attempt", "job_id", "agent_parameters", "is_stopped", "is_stopped_sync")
    calls = [f"sdk.current_call().{name}" for name in on_call if hasattr(RunningCall, name)]
    routes = [f"route {pattern.pattern}" for pattern in compat_urls.urlpatterns]
    return sorted({*exported, *calls, *routes, *_command_facts()})


def tool_names():
    """The same for the frameworks' modules, which are slow to import, and for the MCP gateway."""
    facts = [f"supervaize-mcp {flag}" for flag in gateway._parser()._option_string_actions]
    for framework in ("langgraph", "openai_agents", "pydantic_ai"):
        module = import_module(f"supervaize.sdk.{framework}")
        for name in module.__all__:
            facts += _facts_of(f"sdk.{framework}.{name}", getattr(module, name))
    return sorted(facts)


def schema_promises(schema):
    """Routes, their parameters and statuses, and each model's keys and values."""
    for path, operations in schema["paths"].items():
        for method, operation in operations.items():
            named = [parameter["name"] for parameter in operation.get("parameters", [])]
            yield from (f"{method} {path} {item}" for item in (*named, *operation["responses"]))
    for name, model in schema["components"]["schemas"].items():
        yield from (f"{name} may be {value}" for value in model.get("enum", []))
        for key, described in model.get("properties", {}).items():
            yield from (f"{name}.{key} may be {kind}" for kind in _kinds(described))
            if key not in model.get("required", []):
                yield f"{name}.{key} is optional"


def _kinds(described):
    for option in described.get("anyOf", described.get("allOf", [described])):
        kind = option.get("$ref") or option.get("enum") or option.get("type", "anything")
        yield from kind if isinstance(kind, list) else [kind]


def _facts_of(name, value):
    yield name
    if not inspect.isclass(value):
        yield from _arguments_of(name, value)
    elif issubclass(value, BaseModel):
        yield from (f"{name}.{field}" for field in value.model_fields)
    elif issubclass(value, enum.Enum):
        yield from (f"{name}.{member}" for member in value.__members__)
    elif issubclass(value, Exception):
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-3])
    else:
        if dataclasses.is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
        # These two come from their methods, never from their constructors.
        elif value not in (sdk.Case, sdk.Job):
            yield from _arguments_of(name, value)
        for member in (member for member in dir(value) if not member.startswith("_")):
            yield f"{name}.{member}"
            if callable(found := getattr(value, member)) and not member.endswith("_sync"):
                yield from _arguments_of(f"{name}.{member}", found)


def _arguments_of(name, function):
    given = [
        item for item in inspect.signature(function).parameters.values() if item.name != "self"
    ]
    for position, item in enumerate(given, 1):
        if item.kind == item.POSITIONAL_OR_KEYWORD:
            yield f"{name}({item.name}) comes at {position}"
        elif item.kind != item.KEYWORD_ONLY:
            yield f"{name}({'**' if item.kind == item.VAR_KEYWORD else '*'})"
        if item.default is not item.empty:
            yield f"{name}({item.name}) is optional"
        elif item.kind == item.KEYWORD_ONLY:
            yield f"{name}({item.name})"


def _command_facts():
    stock = load_command_class("django.core", "diffsettings").create_parser("", "")
    common = set(stock._option_string_actions) | {"--skip-checks"}

    def flags(name, parser):
        yield name
        yield from (f"{name} {flag}" for flag in set(parser._option_string_actions) - common)
        for action in parser._actions:
            for verb, below in action.choices.items() if type(action) is _SubParsersAction else ():
                yield from flags(f"{name} {verb}", below)

    for name, app in get_commands().items():
        if app.startswith("supervaize") and name not in _INTERNAL_COMMANDS:
            yield from flags(
                f"command {name}", load_command_class(app, name).create_parser("", name)
            )
