"""A guarded function's arguments: as a reviewer sees them, and back in their own types."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.sdk import guarded_schema, guarded_types, signatures
from supervaize.sdk.guarded_parameters import NO_DEFAULT, Parameter
from supervaize.sdk.results import EditRefused
from supervaize.sdk.wire import plain

KEY_PARAMETER = "idempotency_key"
_NEVER_SHOWN = ("self", "cls", KEY_PARAMETER)


class Invocation:
    """One call of a guarded function.

    `shown` is what the function's body would get with no guard, whoever validates its arguments.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        exclude: Collection[str],
    ) -> None:
        self._function = function
        self._signature = signatures.signature_of(function)
        # Under pydantic's `validate_call`, the function validates what we pass it.
        self._validates_itself = hasattr(function, "raw_function")
        declared = self._signature.parameters
        self._rest = next(
            (item.name for item in declared.values() if item.kind == item.VAR_KEYWORD), ""
        )
        self._bound = self._signature.bind_partial(*args, **kwargs)
        self._defaulted = [name for name in declared if name not in self._bound.arguments]
        self._apply_defaults()
        self.given = dict(self._bound.arguments)
        self.given.update(self.given.pop(self._rest, {}))
        self.given.pop(KEY_PARAMETER, None)
        self._parameters = {
            name: self._parameter(name).for_value(value)
            for name, value in self.given.items()
            if name not in _NEVER_SHOWN and name not in exclude
        }
        self._typed = {name: self._as_the_body_gets(name) for name in self._parameters}
        self.shown = {name: _show(name, value) for name, value in self._typed.items()}

    def schema(self) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        for name in self._parameters.keys() & self._signature.parameters.keys():
            # A default that is no JSON value is left unstated.
            with suppress(Invalid):
                default = self.shown[name] if name in self._defaulted else self._default_of(name)
                defaults |= {} if default is NO_DEFAULT else {name: plain(default)}
        return guarded_schema.arguments_schema(self._parameters, defaults)

    def approved(self, arguments: dict[str, Any]) -> Callable[[str], Any]:
        """The call that was approved, waiting only for its idempotency key.

        Raises EditRefused if the function cannot be given exactly those arguments.
        """
        if unknown := arguments.keys() - self._parameters.keys():
            raise EditRefused.at(min(unknown), "The function was not called with this argument.")
        for name, approved in arguments.items():
            is_named = name in self._signature.parameters and name != self._rest
            place = self._bound.arguments if is_named else self._bound.arguments[self._rest]
            place[name] = self._restore(name, approved)
            if (
                self._validates_itself
                and name in self._defaulted
                and place[name] is self.given[name]
            ):
                # It validates no default of its own, but would validate one that we passed.
                del place[name]

        def call(key: str) -> Any:
            if KEY_PARAMETER in self._signature.parameters:
                self._bound.arguments[KEY_PARAMETER] = key
            return self._function(*self._bound.args, **self._bound.kwargs)

        return call

    def recorded(self, result: Any) -> Any:
        """A stored result in the function's return type, where it fits that."""
        annotation = signatures.resolve(self._signature.return_annotation, self._function)
        try:
            return TypeAdapter(annotation).validate_python(result)
        except (ValidationError, PydanticUserError):
            return result

    def _apply_defaults(self) -> None:
        arguments = self._bound.arguments
        for name in self._defaulted:
            declared = self._signature.parameters[name]
            default = None if name == KEY_PARAMETER else self._default_of(name)
            if default is not NO_DEFAULT:
                arguments[name] = default
            elif declared.kind not in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
                raise TypeError(f"missing a required argument: {name!r}")
        self._bound.apply_defaults()

    def _default_of(self, name: str) -> Any:
        default = self._signature.parameters[name].default
        if default is not NO_DEFAULT and not isinstance(default, FieldInfo):
            return default
        field = self._parameter(name).default_field
        return (
            field.get_default(call_default_factory=True, validated_data={}) if field else NO_DEFAULT
        )

    def _parameter(self, name: str) -> Parameter:
        declared = self._signature.parameters
        return Parameter.of(
            self._function, declared[name if name in declared else self._rest], name
        )

    def _as_the_body_gets(self, name: str) -> Any:
        value, parameter = self.given[name], self._parameters[name]
        try:
            if not self._validates_itself:
                return guarded_types.as_annotated(value, parameter)
            return value if name in self._defaulted else guarded_types.validated(value, parameter)
        except ValueError as error:
            raise Invalid.at(name, f"{error}.") from None

    def _restore(self, name: str, approved: Any) -> Any:
        # Worked out again, since the caller may have changed the value during the wait.
        original = self._as_the_body_gets(name) if self._validates_itself else self._typed[name]
        if exact_json.same(plain(original), approved):
            return self.given[name] if self._validates_itself else original
        parameter = self._parameters[name]
        try:
            value = guarded_types.edited(original, approved, parameter)
            if self._validates_itself and not guarded_types.holds(
                guarded_types.validated(value, parameter), approved
            ):
                raise ValueError("Validated again, it would become another value")
        except ValueError as error:
            raise EditRefused.at(name, f"The approved value does not fit: {error}.") from error
        return value


def _show(name: str, value: Any) -> Any:
    try:
        return plain(value)
    except Invalid as error:
        raise Invalid.at(name, f"{error} To keep it from reviewers, list it in exclude.") from None
