/** Asking for one action under one id, in as many rounds as it takes, and reading how it ended. */
import { type CallOptions, type Connection, pause, seconds } from "./connection.js";
import * as errors from "./errors.js";
import { same, stringify } from "./json.js";
import type { Arguments, Ask, RequestRecord, Schemas, Waiting } from "./protocol.js";

const POLL_SECONDS = 50;
const PATIENCE_SECONDS = 5;
const REFUSALS: Record<string, [typeof errors.NotApproved, string]> = {
  rejected: [errors.ApprovalRejected, "was rejected"],
  request_changes: [errors.ChangesRequested, "was sent back for changes"],
  expired: [errors.ApprovalExpired, "expired"],
};

export type ActionAsk = Ask & {
  approval_request_id: string;
  action: { name: string; arguments: Arguments };
};

type Send = (body: ActionAsk, signal?: AbortSignal) => Promise<RequestRecord>;

export function read(connection: Connection, id: string, options?: CallOptions) {
  return connection.call<RequestRecord>("GET", ["approvals", id], options);
}

export function isOver(request: RequestRecord, until?: "outcome"): boolean {
  if (until && request.redemption === "redeemed") return !!(request.outcome || request.given_up);
  return request.status !== "pending" && !(until && request.redemption === "available");
}

/** A round once it is over, or as it stands at the deadline. It waits through any outage. */
export async function waitFor(
  connection: Connection,
  asked: RequestRecord,
  deadline: number,
  { signal, until }: { signal?: AbortSignal; until?: "outcome" },
): Promise<RequestRecord> {
  let request = asked;
  while (!isOver(request, until) && seconds() < deadline) {
    const left = Math.max(deadline - seconds(), 0);
    const query = { round: asked.round, for: until, wait: Math.min(left, POLL_SECONDS).toFixed(3) };
    const retryFor = Math.min(left, PATIENCE_SECONDS);
    try {
      request = await read(connection, asked.approval_request_id, { query, retryFor, signal });
    } catch (error) {
      if (!(error instanceof errors.Unavailable)) throw error;
      await pause(0.2, signal);
    }
  }
  return request;
}

export const deadlineOf = ({ timeout = Infinity }: Waiting): number => seconds() + timeout;

/** Whether a request is approved and unspent, and its agent is frozen. */
export async function isHeld(connection: Connection, request: RequestRecord, how?: CallOptions) {
  if (request.redemption !== "available") return false;
  const path = ["agents", request.agent];
  return !!(await connection.call<Schemas["AgentRecord"]>("GET", path, how)).frozen;
}

export class Rounds {
  constructor(
    readonly connection: Connection,
    readonly keys: ActionAsk,
    private readonly rules: { askAgain: boolean; revises?: boolean },
  ) {}

  get id(): string {
    return this.keys.approval_request_id;
  }

  /** Ask, or find the request that an earlier call under this id has made. */
  async ask(signal?: AbortSignal, send: Send = this.send): Promise<RequestRecord> {
    // Most ids are new, so that is tried before reading.
    const first = await this.post(1, send, signal);
    const isUsable = (one: RequestRecord) =>
      one.status === "pending" || one.redemption === "available" || one.redemption === "redeemed";
    if (!(first instanceof Error) && isUsable(first)) return first;
    const latest = await read(this.connection, this.id, { signal }).catch((error) => {
      throw error instanceof errors.NotFound && first instanceof Error ? first : error;
    });
    const round = latest.round + Number(this.opensNextRound(latest));
    const asked = await this.post(round, send, signal);
    if (!(asked instanceof Error)) return asked;
    const stands = latest.status === "rejected" || this.isAbout(latest);
    if (round > latest.round || !stands) throw asked;
    return latest;
  }

  /** The request's action. Throws if it is another than this call's. */
  actionOf({ action }: RequestRecord): ActionAsk["action"] {
    if (action?.name !== this.keys.action.name) {
      throw new errors.Conflict(`"${this.id}" approves something else than this action.`);
    }
    return { name: action.name, arguments: action.arguments ?? {} };
  }

  /** The stored result of a request that is over. Throws unless its action succeeded. */
  resultOf(request: RequestRecord): unknown {
    if (request.redemption) this.actionOf(request);
    if (request.redemption !== "redeemed") {
      const refusal = REFUSALS[request.redemption ?? request.status];
      const [kind, how] = refusal ?? [errors.ApprovalCancelled, "was cancelled or revoked"];
      throw new kind(request, how);
    }
    if (!request.outcome) {
      throw new errors.OutcomeUnknown(
        `"${this.id}" was redeemed, and its outcome is unknown, so it will not run again. ` +
          `A manager can settle it at ${request.review_url}`,
      );
    }
    const { status, result } = request.outcome;
    const said = typeof result === "string" ? result : stringify(result);
    if (request.tool_error) throw new errors.ToolErrored(said);
    if (status === "succeeded") return result;
    const failed = `"${this.id}" has failed, so it will not run again.`;
    throw Object.assign(new errors.ActionFailed(`${failed} It said: ${said}`), { result });
  }

  private readonly send: Send = (body, signal) =>
    this.connection.call<RequestRecord>("POST", ["approvals"], { body, signal });

  private async post(round: number, send: Send, signal?: AbortSignal) {
    try {
      return await send({ ...this.keys, round }, signal);
    } catch (error) {
      if (error instanceof errors.Conflict) return error;
      throw error;
    }
  }

  private isAbout(request: RequestRecord): boolean {
    return [request.proposed_action, request.action].some((one) => same(one, this.keys.action));
  }

  private opensNextRound(latest: RequestRecord): boolean {
    const { job_id, job_name } = this.keys;
    switch (latest.redemption ?? latest.status) {
      case "cancelled":
      case "revoked":
        // Nobody chose to start a run, as they do a job, so that is no reason to ask again.
        return !job_name && !!job_id && job_id !== latest.job_id;
      case "request_changes":
        return (this.rules.revises ?? true) && !this.isAbout(latest);
      case "expired":
        return this.rules.askAgain || !!latest.withdrawn;
      default:
        return false;
    }
  }
}
