"""A guarded function's arguments: as a reviewer sees them, and back in their own types."""

import inspect
import typing
from collections.abc import Callable, Collection
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.sdk import guarded_types
from supervaize.sdk.wire import plain

KEY_PARAMETER = "idempotency_key"
_NEVER_SHOWN = ("self", "cls", KEY_PARAMETER)


class Invocation:
    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        exclude: Collection[str],
    ) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        bound = self._signature.bind_partial(*args, **kwargs)
        if KEY_PARAMETER in self._signature.parameters:
            bound.arguments.setdefault(KEY_PARAMETER, None)
        self._bound = self._signature.bind(*bound.args, **bound.kwargs)
        self._bound.apply_defaults()
        parameters = self._signature.parameters.values()
        self._rest = next((item.name for item in parameters if item.kind == item.VAR_KEYWORD), "")
        self.given = dict(self._bound.arguments)
        self.given.update(self.given.pop(self._rest, {}))
        self.given.pop(KEY_PARAMETER, None)
        # Typed before they are shown, so that an unedited argument runs as the very object seen.
        self._typed = {
            name: self._as_annotated(name, value)
            for name, value in self.given.items()
            if name not in _NEVER_SHOWN and name not in exclude
        }
        self.shown = {name: _show(name, value) for name, value in self._typed.items()}

    def form(self, editable: Collection[str]) -> dict[str, Any] | None:
        """Holds a reviewer's edits to the annotations."""
        fields = [
            guarded_types.form_field(name, value, self._annotation(name))
            for name, value in self._typed.items()
            if name in editable
        ]
        return {"answer": {"fields": [*filter(None, fields)]}} if any(fields) else None

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Any]:
        """The call that was approved, waiting only for its idempotency key."""
        for name, approved in arguments.items():
            is_named = name in self._signature.parameters and name != self._rest
            place = self._bound.arguments if is_named else self._bound.arguments[self._rest]
            place[name] = self._restore(name, approved)

        def call(key: str) -> Any:
            if KEY_PARAMETER in self._signature.parameters:
                self._bound.arguments[KEY_PARAMETER] = key
            return self._function(*self._bound.args, **self._bound.kwargs)

        return call

    def recorded(self, result: Any) -> Any:
        """A stored result in the function's return type, where it fits that."""
        try:
            return TypeAdapter(self._annotation("return") or Any).validate_python(result)
        except (ValidationError, PydanticUserError):
            return result

    def _as_annotated(self, name: str, value: Any) -> Any:
        try:
            return guarded_types.as_annotated(value, self._annotation(name))
        except ValueError as error:
            raise Invalid.at(name, f"{error}.") from None

    def _restore(self, name: str, approved: Any) -> Any:
        original = self._typed[name]
        # Looked at again, since the caller may have changed it during the wait.
        if exact_json.same(plain(original), approved):
            return original
        try:
            return guarded_types.edited(original, approved, self._annotation(name))
        except ValueError as error:
            raise Invalid.at(name, f"The approved value does not fit: {error}.") from None

    def _annotation(self, name: str) -> Any:
        parameter = self._signature.parameters.get(name)
        if name != "return" and (parameter is None or parameter.kind == parameter.VAR_POSITIONAL):
            return None
        written = parameter.annotation if parameter else self._signature.return_annotation
        if written is inspect.Signature.empty:
            return None
        # One at a time, since another may name a type that exists only for type checkers.
        holder = type("Holder", (), {"__annotations__": {name: written}})
        scope = getattr(inspect.unwrap(self._function), "__globals__", {})
        try:
            return typing.get_type_hints(holder, scope, scope, include_extras=True)[name]
        except NameError:
            return None


def _show(name: str, value: Any) -> Any:
    try:
        return plain(value)
    except Invalid as error:
        raise Invalid.at(name, f"{error} To keep it from reviewers, list it in exclude.") from None
