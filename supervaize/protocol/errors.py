"""The server raises these; the SDK raises the same classes again from the error body."""

from typing import Any, Self


class SupervaizeError(Exception):
    status = 500
    code = "server_error"

    def __init__(
        self, message: str, *, code: str | None = None, fields: dict[str, list[str]] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.code
        self.fields = fields or {}

    def body(self) -> dict[str, Any]:
        error: dict[str, Any] = {"code": self.code, "message": self.message}
        if self.fields:
            error["fields"] = self.fields
        return {"error": error}


class Invalid(SupervaizeError):
    status = 400
    code = "invalid"

    @classmethod
    def of(cls, fields: dict[str, list[str]]) -> Self:
        causes = (f"{name}: {' '.join(messages)}" for name, messages in fields.items())
        return cls("; ".join(causes), fields=fields)

    @classmethod
    def at(cls, field: str, cause: str) -> Self:
        return cls.of({field: [cause]})

    def within(self, path: str) -> Self:
        """This error with `path` before each field, for a part of a larger body."""
        placed = self.of({f"{path}.{name}": causes for name, causes in self.fields.items()})
        vars(placed).update(vars(self) | vars(placed))
        return placed


class Unauthorized(SupervaizeError):
    status = 401
    code = "unauthorized"


class Forbidden(SupervaizeError):
    status = 403
    code = "forbidden"


class NotFound(SupervaizeError):
    status = 404
    code = "not_found"


class Conflict(SupervaizeError):
    status = 409
    code = "conflict"


class JobStopped(Conflict):
    """The job was stopped: it takes no new case, question or schedule."""

    code = "job_stopped"


class Frozen(Conflict):
    """The agent, or its whole workspace, is frozen. The same call works once it is unfrozen."""

    code = "frozen"


class LimitReached(Conflict):
    code = "limit_reached"


class ReplayMismatch(Conflict):
    """A repeated call asked something else than its earlier run did at the same place."""

    code = "replay_mismatch"


class TooLarge(SupervaizeError):
    status = 413
    code = "too_large"


class RateLimited(SupervaizeError):
    status = 429
    code = "rate_limited"


class Unavailable(SupervaizeError):
    """The server, or its database, could not be reached in time."""

    status = 503
    code = "unavailable"


_BY_CODE = {kind.code: kind for kind in (Frozen, JobStopped, LimitReached, ReplayMismatch)}
_BY_STATUS: dict[int, type[SupervaizeError]] = {
    kind.status: kind
    for kind in (Invalid, Unauthorized, Forbidden, NotFound, Conflict, TooLarge, Unavailable)
}


def error_from_body(status: int, error: dict[str, Any]) -> SupervaizeError:
    kind = _BY_CODE.get(error["code"]) or _BY_STATUS.get(status, SupervaizeError)
    raised = kind(error["message"], code=error["code"], fields=error.get("fields"))
    raised.status = status
    return raised
