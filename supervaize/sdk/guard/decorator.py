"""`requires_approval`: a function that runs only as approved, and only once."""

import functools
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast

from supervaize.protocol.approvals import Ask
from supervaize.sdk.client import sync
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.wire import plain
from supervaize.sdk.guard.arguments import Invocation
from supervaize.sdk.guard.call import GuardedCall
from supervaize.sdk.guard.function import Function

_Function = TypeVar("_Function", bound=Callable[..., Any])
_RESERVED = ("action", "round", "approval_request_id", "redeem")


def requires_approval(
    *,
    id: str | Callable[..., str],
    name: str | None = None,
    exclude: Collection[str] = (),
    account: Account | None = None,
    timeout: float | None = None,
    ask_again: bool = True,
    **request: Any,
) -> Callable[[_Function], _Function]:
    """Guard a sync or async function.

    `id`, and each key of `POST /v1/approvals` given here, may be a function of the arguments.
    `exclude` names arguments that are passed through unseen, such as a client object. Without
    `ask_again`, a request that has expired gets no further round.
    """
    guard = Guard(request, id, name, exclude, account, timeout, ask_again)

    def decorate(function: _Function) -> _Function:
        read = Function(function)
        if read.may_be_async and not read.is_async:
            raise TypeError(
                "A sync decorator hides an async function from the guard, which cannot tell "
                "whether to await it. Put that decorator above the guard, or make it async."
            )

        @functools.wraps(function)
        async def guarded(*args: Any, **kwargs: Any) -> Any:
            call = guard.call(Invocation(read, args, kwargs, exclude))
            return await call.run(await call.wait(await call.ask(), timeout), timeout)

        @functools.wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return sync.run_blocking(guarded(*args, **kwargs))

        return cast(_Function, guarded if read.is_async else blocking)

    return decorate


@dataclass(frozen=True)
class Guard:
    """What `requires_approval` was given."""

    request: dict[str, Any]
    id: str | Callable[..., str] | None = None
    name: str | None = None
    exclude: Collection[str] = ()
    account: Account | None = None
    timeout: float | None = None
    ask_again: bool = True

    def __post_init__(self) -> None:
        for key in self.request:
            if key not in Ask.model_fields or key in _RESERVED:
                raise TypeError(f"requires_approval() takes no argument {key!r}.")

    @classmethod
    def of(cls, **keys: Any) -> Self:
        own = {name: keys.pop(name) for name in list(keys) if name in cls.__dataclass_fields__}
        return cls(keys, **own)

    def call(self, invocation: Invocation) -> GuardedCall:
        account = self.account or Account()
        return GuardedCall(account, invocation, self.keys(invocation), ask_again=self.ask_again)

    def keys(self, invocation: Invocation) -> dict[str, Any]:
        """The keys of the request for one call."""
        keys = {
            key: value(**invocation.given) if callable(value) else value
            for key, value in {"approval_request_id": self.id, **self.request}.items()
        }
        if isinstance(keys.get("attachments"), Iterator):
            # It may be read more than once.
            keys["attachments"] = list(keys["attachments"])
        if isinstance(paths := keys.get("editable"), list | tuple | set | frozenset):
            keys["editable"] = [path for path in plain(paths) if invocation.can_edit(str(path))]
        keys["action"] = {
            "name": self.name or invocation.function.body.__name__,
            "arguments": invocation.shown,
        }
        return keys
