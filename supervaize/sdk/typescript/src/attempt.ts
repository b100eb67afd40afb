/** One attempt at an approved action: redeeming it, and seeing that its outcome is stored. */
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type Connection, pause, seconds } from "./connection.js";
import * as errors from "./errors.js";
import { asJson, asText } from "./json.js";
import type { RequestRecord, Schemas, Waiting } from "./protocol.js";
import { type Rounds, read } from "./rounds.js";

const HEARTBEAT_SECONDS = 2;
const POLL_SECONDS = 0.4;
// How long another attempt may be silent before its outcome counts as unknown, and may run.
const SILENCE_SECONDS = 10;
const LONGEST_WAIT = 600;
const LONGEST_TEXT = 10_000;
const NOT_RUN = "It was not run, since its caller had stopped waiting.";

export class Attempt {
  private readonly name = randomUUID();

  constructor(
    private readonly connection: Connection,
    private readonly id: string,
  ) {}

  /** Ask, and have the server redeem the request if it is approved as it is sent. */
  async ask(rounds: Rounds, signal?: AbortSignal): Promise<RequestRecord> {
    let isInDoubt = false;
    const onDoubt = () => {
      isInDoubt = true;
    };
    const redeem = { attempt: this.name, job_id: rounds.keys.job_id, heartbeats: true };
    const how = { signal, onDoubt, finishesTry: true };
    try {
      return await rounds.ask(signal, (keys) =>
        this.connection.call("POST", ["approvals"], { body: { ...keys, redeem }, ...how }),
      );
    } catch (error) {
      if (isInDoubt || (error instanceof errors.SupervaizeError && !isRefusal(error))) {
        void this.disown();
      }
      throw error;
    }
  }

  /** Redeem the approval, through any outage. Returns its idempotency key. */
  async redeem(claim: Pick<Schemas["Redeem"], "action" | "job_id">, signal?: AbortSignal) {
    signal?.throwIfAborted();
    for (;;) {
      try {
        // Not cut short by the signal, since only its answer says whether the approval is spent.
        const redeemed = await this.post("redeem", { ...claim, heartbeats: true }, 2);
        return (redeemed as Schemas["Redeemed"]).idempotency_key;
      } catch (error) {
        if (error instanceof errors.Unavailable && !signal?.aborted) {
          await pause(1);
          continue;
        }
        if (!isRefusal(error)) await this.beat({ given_up: true });
        throw signal?.aborted ? signal.reason : error;
      }
    }
  }

  /** Run the action with heartbeats, and store its outcome however long the server is away. */
  async run<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    const heartbeats = setInterval(() => this.beat(), HEARTBEAT_SECONDS * 1000).unref();
    try {
      let result: Result;
      try {
        result = await action();
      } catch (error) {
        if (error instanceof errors.ActionFailed) await this.record("failed", error.message);
        else await this.beat({ given_up: true });
        throw error;
      }
      await this.record("succeeded", result);
      return result;
    } finally {
      clearInterval(heartbeats);
    }
  }

  /** Record that nothing ran, in case the asking redeemed it. This keeps no process alive. */
  private async disown(): Promise<void> {
    const outcome = { status: "failed", result: NOT_RUN };
    for (const deadline = seconds() + LONGEST_WAIT; seconds() < deadline; ) {
      const isKnown = await this.post("outcome", outcome, 0).then(() => true, isRefusal);
      if (isKnown) return;
      await sleep(HEARTBEAT_SECONDS * 1000, undefined, { ref: false });
    }
  }

  private async record(status: string, result: unknown): Promise<void> {
    for (let sent = result, isText = false; ; ) {
      try {
        await this.post("outcome", { status, result: asJson(sent) });
        return;
      } catch (error) {
        const isUnsendable =
          !(error instanceof errors.SupervaizeError) ||
          error instanceof errors.Invalid ||
          error instanceof errors.TooLarge;
        if (isUnsendable && !isText) [sent, isText] = [storableText(asText(result)), true];
        else if (isUnsendable || isRefusal(error)) throw error;
        else await pause(1);
      }
    }
  }

  private async beat(news = {}): Promise<void> {
    await this.post("heartbeat", news, 0).catch((error) =>
      process.emitWarning(`No heartbeat for "${this.id}": ${error.message}`),
    );
  }

  private post(verb: string, said: object, retryFor?: number): Promise<unknown> {
    const body = { attempt: this.name, ...said };
    return this.connection.call("POST", ["approvals", this.id, verb], { body, retryFor });
  }
}

/** Wait while the attempt that redeemed a request may still be running. */
export async function waitForOutcome(
  connection: Connection,
  redeemed: RequestRecord,
  { timeout = LONGEST_WAIT, signal }: Waiting,
): Promise<RequestRecord> {
  const [id, deadline] = [redeemed.approval_request_id, seconds() + timeout];
  let [request, silence] = [redeemed, 0];
  while (!(request.outcome || request.given_up) && silence < SILENCE_SECONDS) {
    if (seconds() >= deadline) break;
    await pause(POLL_SECONDS, signal);
    const [began, heardAt] = [seconds(), request.heartbeat_at];
    try {
      // This is refused only once it has a heartbeat's locks, so a queue for them is no silence.
      const probe = { body: { attempt: randomUUID() }, retryFor: 0, signal };
      await connection.call("POST", ["approvals", id, "heartbeat"], probe).catch((error) => {
        if (!(error instanceof errors.Conflict)) throw error;
      });
      request = await read(connection, id, { retryFor: 0, signal });
      const took = seconds() - began;
      const isSteady = request.heartbeat_at === heardAt && took < HEARTBEAT_SECONDS;
      silence = isSteady ? silence + POLL_SECONDS + took : 0;
    } catch (error) {
      if (!(error instanceof errors.Unavailable)) throw error;
      // What keeps us from the server may keep the other attempt from it too.
      silence = 0;
    }
  }
  return request;
}

/** The start of a text, cut between words so that no half of a secret gets past the mask. */
export function storableText(text: string, length = LONGEST_TEXT): string {
  const start =
    text.length > length ? `${text.slice(0, text.lastIndexOf(" ", length) + 1)}…` : text;
  return start.replace(/\p{Cs}|\0/gu, "\ufffd");
}

function isRefusal(error: unknown): boolean {
  return error instanceof errors.SupervaizeError && error.status >= 400 && error.status < 500;
}
