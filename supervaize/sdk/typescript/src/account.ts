/** Reporting to the server, and asking people. */
import { randomUUID } from "node:crypto";
import { type CallOptions, Connection } from "./connection.js";
import { ApprovalHeld, ApprovalPending, Conflict, StillSending } from "./errors.js";
import type { Arguments, Ask, RequestRecord, Schemas, Waiting } from "./protocol.js";
import { deadlineOf, isHeld, isOver, Rounds, read, waitFor } from "./rounds.js";

export type CaseAddress = Pick<Schemas["CaseRecord"], "job_id" | "case_id">;
export type RunOptions = Omit<Ask, "approval_request_id" | "action" | "round" | "run"> &
  Waiting & { id: string; askAgain?: boolean };

/** A server and a key. Left out, they come from SUPERVAIZE_URL and SUPERVAIZE_API_KEY. */
export class Account {
  readonly connection: Connection;

  constructor({ url, apiKey }: { url?: string; apiKey?: string } = {}) {
    this.connection = new Connection(url, apiKey);
  }

  startJob(job: Schemas["NewJob"] = {}): Promise<Schemas["JobRecord"]> {
    return this.write(["jobs"], job);
  }

  /** Say how a job stands as a whole, such as that it has completed. */
  respond(jobId: string, response: Schemas["JobResponse"]): Promise<Schemas["JobRecord"]> {
    return this.write(["jobs", jobId, "respond"], response);
  }

  startCase(jobId: string, opened: Schemas["NewCase"]): Promise<Schemas["CaseRecord"]> {
    return this.write(["jobs", jobId, "cases"], opened);
  }

  addStep(within: CaseAddress, step: Schemas["CaseNodeUpdate"]): Promise<Schemas["Step"]> {
    return this.write(["jobs", within.job_id, "cases", within.case_id, "steps"], step);
  }

  closeCase(closed: CaseAddress, how: Schemas["CloseCase"]): Promise<Schemas["CaseRecord"]> {
    return this.write(["jobs", closed.job_id, "cases", closed.case_id, "close"], how);
  }

  /** Ask, without waiting. */
  requestApproval(ask: Ask, { signal }: Pick<Waiting, "signal"> = {}): Promise<RequestRecord> {
    const body = { ...ask, approval_request_id: ask.approval_request_id ?? `req_${randomUUID()}` };
    return this.connection.call("POST", ["approvals"], { body, signal });
  }

  getApprovalStatus(id: string): Promise<RequestRecord> {
    return read(this.connection, id);
  }

  /** Wait for a request to end. Read its `status`, since that may be any ending. */
  async waitForResume(id: string, waiting: Waiting = {}): Promise<RequestRecord> {
    return this.ended(await read(this.connection, id, { signal: waiting.signal }), waiting);
  }

  /** Ask, and wait for the request to end. */
  async pause(ask: Ask, waiting: Waiting = {}): Promise<RequestRecord> {
    return this.ended(await this.requestApproval(ask, waiting), waiting);
  }

  /** List requests by any filter of `GET /v1/approvals`, such as status or user_id. */
  async listApprovals(filters: CallOptions["query"] = {}): Promise<RequestRecord[]> {
    type Page = { results: RequestRecord[]; next: string | null; next_cursor: string | null };
    const found: RequestRecord[] = [];
    for (let cursor: string | null = null; ; ) {
      const query = { ...filters, cursor };
      const page: Page = await this.connection.call("GET", ["approvals"], { query });
      found.push(...page.results);
      if (page.next === null) return found;
      cursor = page.next_cursor;
    }
  }

  /** Relay the answer of the app's own user, with a key made with --answer-for-users. */
  resolve(id: string, resolution: Schemas["Resolution"]): Promise<RequestRecord> {
    return this.write(["approvals", id, "resolve"], resolution);
  }

  /** Withdraw a pending request, or revoke an approval that has not been redeemed. */
  cancelApproval(id: string, reason?: string): Promise<RequestRecord> {
    return this.write(["approvals", id, "cancel"], { reason });
  }

  /** Ask for a declared action, and return the reply once the server has carried it out. */
  async run(name: string, args: Arguments, options: RunOptions) {
    const { id, askAgain = true, timeout, signal, ...keys } = options;
    const asked = {
      ...keys,
      approval_request_id: id,
      action: { name, arguments: args },
      run: true,
    };
    const rounds = new Rounds(this.connection, asked, { askAgain });
    const deadline = deadlineOf({ timeout });
    for (;;) {
      let request = await rounds.ask(signal);
      if (!request.run) throw new Conflict(`"${id}" was asked without run.`);
      request = await waitFor(this.connection, request, deadline, { signal, until: "outcome" });
      if (request.withdrawn) continue;
      if (isOver(request, "outcome")) {
        return rounds.resultOf(request) as { status_code: number; body: unknown } | null;
      }
      if (request.status === "pending") throw new ApprovalPending(request);
      throw new ((await isHeld(this.connection, request)) ? ApprovalHeld : StillSending)(request);
    }
  }

  private async ended(asked: RequestRecord, waiting: Waiting): Promise<RequestRecord> {
    const { signal } = waiting;
    const request = await waitFor(this.connection, asked, deadlineOf(waiting), { signal });
    if (!isOver(request)) throw new ApprovalPending(request);
    return request;
  }

  private write<Answer>(path: string[], body: unknown): Promise<Answer> {
    return this.connection.call("POST", path, { body, isKeyed: true });
  }
}
