"""What a function's body would get from pydantic's `validate_call`, without running that body.

Only its own validator knows its config, its namespace and which defaults it validates. Pydantic
has no public way to that validator, so this is the one place that reaches inside.
"""

import copy
import functools
import inspect
from collections.abc import Callable, Collection
from types import MethodType
from typing import Any

from supervaize.sdk.signatures import signature_of


def validates_itself(function: Any) -> bool:
    if isinstance(function, functools.partial):
        return validates_itself(function.func)
    inner = getattr(function, "__wrapped__", None)
    return hasattr(function, "raw_function") or (inner is not None and validates_itself(inner))


def stand_in(function: Any, unchecked: Collection[str]) -> Callable[..., dict[str, Any]]:
    """A function that takes and validates the same arguments, and returns them by name.

    It runs no validator on the `unchecked` ones, which cannot be copied and so must not be touched.
    """
    if isinstance(function, functools.partial):
        return functools.partial(
            stand_in(function.func, unchecked), *function.args, **function.keywords
        )
    if isinstance(function, MethodType):
        return MethodType(stand_in(function.__func__, unchecked), function.__self__)
    inner = getattr(function, "__wrapped__", None)
    if inner is not None and getattr(function, "raw_function", None) is not inner:
        return stand_in(inner, unchecked)
    receive = (
        _recorder(function) if inner is None else _validator(function, stand_in(inner, unchecked))
    )

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> dict[str, Any]:
        return receive(*args, **kwargs)

    signature = signature_of(function)
    parameters = [
        item.replace(annotation=Any) if item.name in unchecked else item
        for item in signature.parameters.values()
    ]
    call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {item.name: item.annotation for item in parameters}
    return call


def _recorder(function: Any) -> Callable[..., dict[str, Any]]:
    def record(*args: Any, **kwargs: Any) -> dict[str, Any]:
        bound = signature_of(function).bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    return record


def _validator(function: Any, body: Callable[..., Any]) -> Callable[..., dict[str, Any]]:
    try:
        validator = copy.copy(inspect.getclosurevars(function).nonlocals["wrapper"].__self__)
        validator.function, validator.validate_return = body, False
        validator._create_validators()
    except (AttributeError, KeyError) as error:
        raise TypeError(
            "With this pydantic, put @validate_call above @requires_approval."
        ) from error
    return validator  # type: ignore[no-any-return]
