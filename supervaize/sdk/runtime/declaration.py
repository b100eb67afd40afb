"""An agent's methods, and finding their code."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from supervaize.protocol.agents import AgentSpec, ParameterSpec
from supervaize.protocol.errors import Invalid
from supervaize.protocol.statuses import MethodRole
from supervaize.protocol.values import SLUG_PATTERN
from supervaize.sdk.client.wire import plain

Function = Callable[..., Any]


class AgentMethod(BaseModel):
    """One method of an agent. `method` is a dotted path, or the function itself."""

    model_config = ConfigDict(extra="forbid")

    method: str | Function
    name: str | None = None
    description: str | None = None
    fields: list[Any] | None = None
    params: dict[str, Any] | None = None
    retries: int = 0
    timeout: float | None = None
    is_async: bool = Field(False, description="Not needed: the function itself tells.")

    @property
    def path(self) -> str:
        if isinstance(self.method, str):
            return self.method
        module = self.method.__module__
        return f"{_script_name() if module == '__main__' else module}.{self.method.__qualname__}"

    def function(self) -> Function:
        if not isinstance(self.method, str):
            return self.method
        module, _, name = self.method.rpartition(".")
        try:
            # Importing the running script by its name would run it a second time.
            if module in ("", _script_name()):
                found = getattr(importlib.import_module("__main__"), name)
            else:
                found = pkgutil.resolve_name(self.method)
        except (ImportError, AttributeError, ValueError) as error:
            raise Invalid(f"The method {self.method!r} cannot be found: {error}") from error
        if not callable(found):
            raise Invalid(f"The method {self.method!r} is not a function.")
        return found  # type: ignore[no-any-return]

    def declared(self) -> dict[str, Any]:
        keys = {**dict(self), "method": self.path}
        return {
            key: value for key, value in keys.items() if value is not None and key != "is_async"
        }


class AgentMethods(BaseModel):
    model_config = ConfigDict(extra="forbid", populate_by_name=True)

    job_start: AgentMethod | None = Field(None, validation_alias=AliasChoices("job_start", "start"))
    job_stop: AgentMethod | None = Field(None, validation_alias=AliasChoices("job_stop", "stop"))
    job_status: AgentMethod | None = Field(
        None, validation_alias=AliasChoices("job_status", "status")
    )
    job_poll: AgentMethod | None = None
    human_answer: AgentMethod | None = None
    custom: dict[str, AgentMethod] | None = None


class Declaration:
    """What an agent can do: as the server is told it, and as code."""

    def __init__(
        self,
        name: str,
        slug: str | None = None,
        methods: AgentMethods | None = None,
        scheduled_methods: Sequence[str | Function | AgentMethod] = (),
        *,
        description: str | None = None,
        version: str | None = None,
        parameters: Sequence[ParameterSpec | dict[str, Any]] = (),
        answer_for_users: bool = False,
    ) -> None:
        """Declare an agent.

        `answer_for_users` gives a hosted one the right that a key gets by that flag.
        """
        self.name, self.answer_for_users = name, answer_for_users
        self.slug = slug or re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
        if not re.fullmatch(SLUG_PATTERN, self.slug):
            raise Invalid.at("slug", "Give one, of letters, digits, '-', '_' and '.'.")
        self.methods = methods or AgentMethods()
        self._custom = self.methods.custom or {}
        self._roles = {role: item for role, item in self.methods if isinstance(item, AgentMethod)}
        self._scheduled = [
            item if isinstance(item, AgentMethod) else AgentMethod(method=item)
            for item in scheduled_methods
        ]
        declared = {
            "name": name,
            "description": description,
            "version": version,
            "methods": {
                **{role: method.declared() for role, method in self._roles.items()},
                "custom": {key: method.declared() for key, method in self._custom.items()},
            },
            "scheduled_methods": [method.declared() for method in self._scheduled],
            "parameters": list(parameters),
        }
        self.spec = AgentSpec.read(plain(declared))

    def all_methods(self) -> list[AgentMethod]:
        return [*self._scheduled, *self._roles.values(), *self._custom.values()]

    def function_for(self, role: str, target: str) -> Function:
        """The function for a call. Only a declared one can run, whatever the server asks for."""
        if role == MethodRole.SCHEDULED:
            method = next((item for item in self.all_methods() if item.path == target), None)
        else:
            method = (
                self._custom.get(target) if role == MethodRole.CUSTOM else self._roles.get(role)
            )
        if method is None:
            raise Invalid(f"Agent {self.slug!r} no longer declares {target or role}.")
        return method.function()


def _script_name() -> str:
    script = sys.modules["__main__"]
    if script.__spec__:
        return script.__spec__.name
    return Path(getattr(script, "__file__", "__main__")).stem
