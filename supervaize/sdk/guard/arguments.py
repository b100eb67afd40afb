"""A guarded function's arguments: as a reviewer sees them, and back in their own types."""

import inspect
import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.sdk.client.results import EditRefused
from supervaize.sdk.guard import types
from supervaize.sdk.guard.function import Function
from supervaize.sdk.guard.parameters import NO_DEFAULT
from supervaize.sdk.guard.schema import arguments_schema
from supervaize.sdk.guard.types import as_shown

logger = logging.getLogger(__name__)

KEY_PARAMETER = "idempotency_key"
_RECEIVERS = ("self", "cls")


class Invocation:
    """One call of a guarded function. `shown` is what its body would get with no guard."""

    def __init__(
        self,
        function: Function,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        exclude: Collection[str],
    ) -> None:
        self.function = function
        self._declared = function.signature.parameters
        self._bound = function.signature.bind_partial(*args, **kwargs)
        self._defaulted = [name for name in self._declared if name not in self._bound.arguments]
        self._apply_defaults()
        self.given = dict(self._bound.arguments)
        self.given |= self.given.pop(function.rest, {})
        self.given.pop(KEY_PARAMETER, None)
        receiver = [name for name in list(self._declared)[:1] if name in _RECEIVERS]
        self._parameters = {
            name: function.parameter(name).for_value(value)
            for name, value in self.given.items()
            if name not in receiver and name not in exclude
        }
        self._typed = {name: self._as_annotated(name) for name in self._parameters}
        self.shown = {name: _show(name, value) for name, value in self._typed.items()}

    def schema(self) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        for name in self._parameters.keys() & self._declared.keys():
            # A default that is no JSON value is left unstated.
            with suppress(Invalid):
                default = self.shown[name] if name in self._defaulted else self._default_of(name)
                defaults |= {} if default is NO_DEFAULT else {name: as_shown(default)}
        return arguments_schema(self._parameters, defaults)

    def can_edit(self, path: str) -> bool:
        """Whether the function could be given an edit at this path. If not, the log says why."""
        parts = [path] if path in self._typed else path.split(".")
        if model := types.unbuildable_model(self._typed, parts):
            cause = "%r is not offered for editing: a %s cannot be built again from what is shown."
            logger.warning(cause, path, model.__name__)
        return model is None

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Any]:
        """The call that was approved, waiting only for its idempotency key.

        Raises EditRefused if the function cannot be given exactly those arguments.
        """
        if unknown := arguments.keys() - self._parameters.keys():
            raise EditRefused.at(min(unknown), "The function was not called with this argument.")
        passed: Any = dict(self._bound.arguments)
        rest = self.function.rest
        for name, approved in arguments.items():
            if name in self._declared and name != rest:
                passed[name] = self._restore(name, approved)
            else:
                passed[rest] = {**passed[rest], name: self._restore(name, approved)}

        def call(key: str) -> Any:
            if KEY_PARAMETER in self._declared:
                passed[KEY_PARAMETER] = key
            bound = inspect.BoundArguments(self.function.signature, passed)
            return self.function.body(*bound.args, **bound.kwargs)

        return call

    def recorded(self, result: Any) -> Any:
        """A stored result in the function's return type, where it fits that."""
        with suppress(ValueError):
            return types.validated(result, self.function.returned)
        return result

    def _apply_defaults(self) -> None:
        for name in self._defaulted:
            declared = self._declared[name]
            default = None if name == KEY_PARAMETER else self._default_of(name)
            if default is not NO_DEFAULT:
                self._bound.arguments[name] = default
            elif declared.kind not in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
                raise TypeError(f"missing a required argument: {name!r}")
        self._bound.apply_defaults()

    def _default_of(self, name: str) -> Any:
        return self.function.parameter(name).default(self._bound.arguments)

    def _as_annotated(self, name: str) -> Any:
        try:
            return types.as_annotated(self.given[name], self._parameters[name])
        except ValueError as error:
            raise Invalid.at(name, f"{error}.") from None

    def _restore(self, name: str, approved: Any) -> Any:
        """What to pass for an argument, so that the body gets the approved value."""
        original = self._typed[name]
        # Looked at again, since the caller may have changed it during the wait.
        if exact_json.same(as_shown(original), approved):
            return original
        try:
            return types.edited(original, approved, self._parameters[name])
        except ValueError as error:
            raise EditRefused.at(name, f"The approved value does not fit: {error}.") from error


def _show(name: str, value: Any) -> Any:
    try:
        return as_shown(value)
    except Invalid as error:
        raise Invalid.at(name, f"{error} To keep it from reviewers, list it in exclude.") from None
