"""How a request ended, as a value and as errors."""

from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Invalid, SupervaizeError
from supervaize.protocol.statuses import RedemptionStatus, RequestStatus


@dataclass(frozen=True)
class ApprovalResult:
    decision: str
    feedback: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] | None = None
    decided_by: list[str] = field(default_factory=list)
    execution_id: str = ""
    approval_request_id: str = ""
    round: int = 1

    @classmethod
    def of(cls, request: RequestRecord) -> Self:
        is_revoked = request.redemption == RedemptionStatus.REVOKED
        return cls(
            decision=(RequestStatus.CANCELLED if is_revoked else request.status).value,
            feedback=request.revocation_reason or request.feedback,
            fields=request.fields or {},
            arguments=request.action.arguments if request.action else None,
            decided_by=request.decided_by,
            execution_id=request.job_id,
            approval_request_id=request.approval_request_id,
            round=request.round,
        )

    @property
    def approved(self) -> bool:
        return self.decision == RequestStatus.APPROVED

    @property
    def changes_requested(self) -> bool:
        return self.decision == RequestStatus.REQUEST_CHANGES

    def __bool__(self) -> NoReturn:
        raise TypeError("An ApprovalResult is neither true nor false. Test `result.approved`.")


class ApprovalPending(TimeoutError):
    """A wait has ended, and its request is still open.

    `review_url` is None only if the server never answered.
    """

    def __init__(self, approval_request_id: str, review_url: str | None) -> None:
        super().__init__(f"Request {approval_request_id!r} was not decided in time. It stays open.")
        self.approval_request_id, self.review_url = approval_request_id, review_url

    def __reduce__(self) -> tuple[type[Self], tuple[str, str | None]]:
        return type(self), (self.approval_request_id, self.review_url)


class ApprovalHeld(ApprovalPending):
    """A wait has ended. The request is approved, and a freeze of its agent still holds it."""

    def __init__(self, approval_request_id: str, review_url: str | None) -> None:
        super().__init__(approval_request_id, review_url)
        self.args = (f"Request {approval_request_id!r} is approved, but its agent is frozen.",)


class StillSending(ApprovalPending):
    """A wait has ended. The request is approved, and the server has no outcome for it yet."""

    def __init__(self, approval_request_id: str, review_url: str | None) -> None:
        super().__init__(approval_request_id, review_url)
        self.args = (f"Request {approval_request_id!r} is approved, and may take effect yet.",)


class NotApproved(SupervaizeError):
    """A guarded function did not run, for want of an approval."""

    status = 409
    code = "not_approved"
    what = "was not approved"

    def __init__(self, result: ApprovalResult) -> None:
        said = f": {result.feedback}" if result.feedback else "."
        super().__init__(f"Request {result.approval_request_id!r} {self.what}{said}")
        self.result, self.feedback = result, result.feedback

    def __reduce__(self) -> tuple[type[Self], tuple[ApprovalResult]]:
        return type(self), (self.result,)


class ApprovalRejected(NotApproved):
    what = "was rejected"


class ChangesRequested(NotApproved):
    what = "was sent back for changes"


class ApprovalExpired(NotApproved):
    what = "expired"


class ApprovalCancelled(NotApproved):
    what = "was cancelled or revoked"


class EditRefused(Invalid):
    """A reviewer's edit breaks a rule of the function's own, so nothing ran or was redeemed."""

    code = "edit_refused"


class OutcomeUnknown(SupervaizeError):
    """The approval is spent, and nobody has said whether the action took effect."""

    status = 409
    code = "outcome_unknown"


class ActionFailed(SupervaizeError):
    """The action was certainly not done. A guarded function raises this to say so."""

    status = 409
    code = "action_failed"
    # What was stored as its result, where this is raised for a stored outcome.
    result: Any = None


class ToolErrored(SupervaizeError):
    """A tool reported an error, which does not show that it did nothing."""

    status = 409
    code = "tool_error"
