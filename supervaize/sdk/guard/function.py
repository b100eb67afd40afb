"""A function that is to be guarded, read once for all of its calls."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

from supervaize.sdk.guard import signatures
from supervaize.sdk.guard.parameters import Parameter


class Function:
    """A function's signature and kind. Raises TypeError for one that cannot be guarded."""

    def __init__(self, body: Callable[..., Any]) -> None:
        self.body = body
        layers = list(_layers(body))
        if any(inspect.isgeneratorfunction(f) or inspect.isasyncgenfunction(f) for f in layers):
            raise TypeError("A generator has no one outcome, so it cannot be guarded.")
        if any(hasattr(layer, "raw_function") for layer in layers):
            raise TypeError(
                "Put @validate_call above the guard. Below it, pydantic could change the "
                "arguments after they were approved."
            )
        self.is_async = any(map(inspect.iscoroutinefunction, layers[:2]))
        # A sync decorator above an async function may return its coroutine, or run it.
        self.may_be_async = any(map(inspect.iscoroutinefunction, layers))
        self.signature = signatures.signature_of(body)
        declared = self.signature.parameters.values()
        # The name of its `**kwargs`.
        self.rest = next((item.name for item in declared if item.kind == item.VAR_KEYWORD), "")
        # On first use, since an annotation may name a class that is defined later.
        self.parameter = functools.lru_cache(maxsize=1000)(self._parameter)

    @functools.cached_property
    def returned(self) -> Parameter:
        return Parameter(signatures.resolve(self.signature.return_annotation, self.body))

    def _parameter(self, name: str) -> Parameter:
        declared = self.signature.parameters
        return Parameter.of(self.body, declared[name if name in declared else self.rest], name)


def _layers(function: Any) -> Iterator[Any]:
    """The function and each one that it wraps, each followed by its class's `__call__`."""
    while function is not None:
        yield from (function, type(function).__call__)
        is_partial = isinstance(function, functools.partial)
        function = function.func if is_partial else getattr(function, "__wrapped__", None)
