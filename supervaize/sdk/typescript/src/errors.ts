/** The errors of the Python SDK, under the same names. */
import type { RequestRecord } from "./protocol.js";

export class SupervaizeError extends Error {
  status = 0;
  code = "";
  /** The causes of a 400, by the path of each key. */
  fields: Record<string, string[]> = {};

  constructor(message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

export class Invalid extends SupervaizeError {}
export class Unauthorized extends SupervaizeError {}
export class Forbidden extends SupervaizeError {}
export class NotFound extends SupervaizeError {}
export class Conflict extends SupervaizeError {}
export class JobStopped extends Conflict {}
export class Frozen extends Conflict {}
export class TooLarge extends SupervaizeError {}
/** The server could not be reached in time. */
export class Unavailable extends SupervaizeError {}

/** A wait has ended, and the request goes on. The next call under its id waits further. */
export class ApprovalPending extends SupervaizeError {
  readonly approvalRequestId: string;
  readonly reviewUrl: string;

  constructor(request: RequestRecord, state = "was not decided in time. It stays open.") {
    super(`Request "${request.approval_request_id}" ${state}`);
    this.approvalRequestId = request.approval_request_id;
    this.reviewUrl = request.review_url;
  }
}

export class ApprovalHeld extends ApprovalPending {
  constructor(request: RequestRecord) {
    super(request, "is approved, but its agent is frozen.");
  }
}

export class StillSending extends ApprovalPending {
  constructor(request: RequestRecord) {
    super(request, "is approved, and may take effect yet.");
  }
}

/** The action did not run, for want of an approval. */
export class NotApproved extends SupervaizeError {
  readonly request: RequestRecord;
  readonly feedback: string;

  constructor(request: RequestRecord, how: string) {
    const feedback = request.revocation_reason || request.feedback;
    super(`Request "${request.approval_request_id}" ${how}${feedback ? `: ${feedback}` : "."}`);
    this.request = request;
    this.feedback = feedback;
  }
}

export class ApprovalRejected extends NotApproved {}
export class ChangesRequested extends NotApproved {}
export class ApprovalExpired extends NotApproved {}
export class ApprovalCancelled extends NotApproved {}

/** A reviewer's edit breaks a rule of the schema, so nothing ran or was redeemed. */
export class EditRefused extends Invalid {}
/** The approval is spent, and nobody has said whether the action took effect. */
export class OutcomeUnknown extends SupervaizeError {}
/** A tool reported an error, which does not show that it did nothing. */
export class ToolErrored extends SupervaizeError {}

/** The action was certainly not done. A guarded function throws this to say so. */
export class ActionFailed extends SupervaizeError {
  /** What was stored as its result, where this is thrown for a stored outcome. */
  result: unknown;
}
