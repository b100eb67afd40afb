/** A function that runs only once it is approved, with the approved arguments, and once. */
import { isDeepStrictEqual } from "node:util";
import { Account } from "./account.js";
import { Attempt, storableText, waitForOutcome } from "./attempt.js";
import { pause, seconds } from "./connection.js";
import * as errors from "./errors.js";
import { ExactNumber, invalidAt, isPlain, parse, same, stringify } from "./json.js";
import type { Arguments, Ask, RequestRecord, Waiting } from "./protocol.js";
import { deadlineOf, isHeld, Rounds, read, waitFor } from "./rounds.js";
import { type ArgumentsSchema, jsonSchemaOf, validated } from "./standard-schema.js";

export const FREEZE_CHECK_SECONDS = 2;

type OrOf<Args, Value> = Value | ((args: Args) => Value);
type RequestKeys = Omit<Ask, "approval_request_id" | "action" | "round" | "run" | "redeem">;

/** Each key of a request, too, may be a value or a function of the arguments. */
export type GuardOptions<Input, Args = Input> = {
  [Key in keyof RequestKeys]?: OrOf<Args, RequestKeys[Key]>;
} & {
  id: OrOf<Args, string>;
  /** The action's name. By default it is the function's. */
  name?: string;
  /** It types the function, checks each call and each edit, and draws the reviewer's page. */
  schema?: ArgumentsSchema<Input, Args>;
  /** Seconds to wait for a decision. By default there is no limit. */
  timeout?: number;
  /** Whether a request that has expired is asked afresh. By default it is. */
  askAgain?: boolean;
  account?: Account;
};

export interface Context {
  /** Give this to the system that the function acts on, so that it can drop a repeat. */
  idempotencyKey: string;
  signal?: AbortSignal;
}

export type Guarded<Args, Result> = (args: Args, context: Context) => Result | Promise<Result>;

/** Guard a function of one object. A later call under the same id returns the stored result. */
export function requiresApproval<Args extends object, Result, Input = Args>(
  options: GuardOptions<Input, Args>,
  action: Guarded<Args, Result>,
): (args: Input, waiting?: Waiting) => Promise<Result> {
  const guard = new Guard(options, action);
  return async (given, { timeout = options.timeout, signal } = {}) => {
    const args = options.schema ? await validated(options.schema, given) : given;
    const rounds = guard.rounds(args as Args);
    return (await guard.run(rounds, { timeout, signal })).result;
  };
}

interface ToolCall {
  id: string;
  conversation: string;
  revises: boolean;
}

export class Guard<Args, Result> {
  readonly name: string;
  private readonly jsonSchema?: Arguments;

  constructor(
    private readonly options: GuardOptions<unknown, Args>,
    private readonly action: Guarded<Args, Result>,
  ) {
    this.name = options.name ?? action.name;
    if (!this.name) throw new TypeError("Give the action a name, since its function has none.");
    if (action.constructor.name.endsWith("GeneratorFunction")) {
      throw new TypeError("A generator cannot be guarded, since it need not run to its end.");
    }
    if (options.schema && !options.arguments_schema) this.jsonSchema = jsonSchemaOf(options.schema);
  }

  /** The request for a call. A tool gives an id and a job, for where its options have none. */
  rounds(args: Args, tool?: ToolCall): Rounds {
    const { id, name: _, schema, timeout, askAgain = true, account, ...given } = this.options;
    const value = (one: unknown) => (typeof one === "function" ? one(args) : one);
    const keys: Ask = Object.fromEntries(
      Object.entries(given).map(([key, one]) => [key, value(one) ?? undefined]),
    );
    const requestId = value(id) ?? tool?.id;
    if (typeof requestId !== "string" || !requestId) {
      throw new errors.Invalid("id: Give a text that is the same for each try at this action.");
    }
    const { connection } = account ?? new Account();
    // A job has one agent, so each agent in a conversation gets its own.
    const job = tool && `run_${connection.digest(tool.conversation, keys.agent)}`;
    const asked = {
      ...(this.jsonSchema && { fit_schema: true }),
      ...keys,
      ...(job && !keys.job_id && { job_id: job, job_name: "AI SDK conversation" }),
      arguments_schema: keys.arguments_schema ?? this.jsonSchema,
      approval_request_id: requestId,
      action: { name: this.name, arguments: snapshot(args) },
    };
    return new Rounds(connection, asked, { askAgain, revises: tool?.revises });
  }

  /** Ask, wait, and then run what was approved, or give the result of the call that did. */
  async run(rounds: Rounds, waiting: Waiting & { onRedeemed?: () => void }) {
    const [{ connection }, { signal }] = [rounds, waiting];
    const attempt = new Attempt(connection, rounds.id);
    const act = async (args: Args, idempotencyKey: string) => {
      waiting.onRedeemed?.();
      const result = await attempt.run(() => {
        if (signal?.aborted) throw new errors.ActionFailed("It was aborted before it began.");
        return this.action(args, { idempotencyKey, signal });
      });
      return { request, result };
    };
    let request = await attempt.ask(rounds, signal);
    const deadline = deadlineOf(waiting);
    for (;;) {
      if (request.redeemed) {
        return act(await this.approved(rounds, request), request.redeemed.idempotency_key);
      }
      request = await waitFor(connection, request, deadline, { signal });
      if (request.status === "pending") throw new errors.ApprovalPending(request);
      if (request.withdrawn) {
        request = await attempt.ask(rounds, signal);
        continue;
      }
      if (request.redemption !== "available") break;
      const action = rounds.actionOf(request);
      const args = await this.approved(rounds, request);
      const claim = { action, job_id: rounds.keys.job_id };
      const redeemed = await attempt.redeem(claim, signal).catch((error) => {
        if (error instanceof errors.Conflict) return error;
        throw error;
      });
      if (typeof redeemed === "string") return act(args, redeemed);
      request = await read(connection, rounds.id, { query: { round: request.round }, signal });
      if (request.redemption === "available") {
        if (!(redeemed instanceof errors.Frozen)) throw redeemed;
        request = await waitOutFreeze(rounds, request, deadline, signal);
      }
    }
    if (request.redemption === "redeemed") {
      request = await waitForOutcome(connection, request, waiting);
    }
    return { request, result: rounds.resultOf(request) as Result };
  }

  /** The approved arguments. An edit must pass the schema, and come out of it as it went in. */
  private async approved(rounds: Rounds, request: RequestRecord): Promise<Args> {
    const [{ schema }, own] = [this.options, rounds.keys.action.arguments];
    const edited = rounds.actionOf(request).arguments;
    if (same(edited, own)) return snapshot(own) as Args;
    try {
      const args = snapshot(edited);
      const checked = schema ? await validated(schema, args) : exactly(args, own);
      if (same(checked, edited)) return checked as Args;
      throw new errors.Invalid("The schema would turn it into other values.");
    } catch (error) {
      if (!(error instanceof errors.Invalid)) throw error;
      const reason = storableText(`The edit cannot be used. ${error.message}`, 300);
      const path = ["approvals", rounds.id, "refuse-edit"];
      await rounds.connection.call("POST", path, { body: { revision: request.revision, reason } });
      throw new errors.EditRefused(reason);
    }
  }
}

async function waitOutFreeze(
  { connection, id }: Rounds,
  held: RequestRecord,
  deadline: number,
  signal?: AbortSignal,
): Promise<RequestRecord> {
  while (seconds() < deadline) {
    await pause(Math.min(deadline - seconds(), FREEZE_CHECK_SECONDS), signal);
    try {
      const how = { retryFor: 0, signal };
      const request = await read(connection, id, { ...how, query: { round: held.round } });
      if (!(await isHeld(connection, request, how))) return request;
    } catch (error) {
      if (!(error instanceof errors.Unavailable)) throw error;
    }
  }
  throw new errors.ApprovalHeld(held);
}

/** A copy that later changes cannot reach. Throws Invalid if JSON would show something else. */
function snapshot(value: unknown, path = ["action", "arguments"]): Arguments {
  const copy = (item: unknown, at: string[]): unknown => {
    if (Array.isArray(item)) return Array.from(item, (one, n) => copy(one, [...at, String(n)]));
    if (isPlain(item)) return snapshot(item, at);
    if (
      typeof item === "bigint" ||
      item === 0 ||
      isDeepStrictEqual(parse(stringify(item, at)), item)
    )
      return item;
    throw invalidAt(at, "JSON would change this. Give a text or a number.");
  };
  if (!isPlain(value)) throw new errors.Invalid("The arguments must be one plain object.");
  stringify(value, path);
  const given = Object.entries(value).filter(([, item]) => item !== undefined);
  return Object.fromEntries(given.map(([key, item]) => [key, copy(item, [...path, key])]));
}

/** With no schema to judge an edit, refuse one that a JavaScript number cannot hold. */
function exactly(edited: unknown, own: unknown): unknown {
  if (typeof own === "bigint" && Number.isInteger(edited)) return BigInt(edited as number);
  if (
    (typeof edited === "bigint" || edited instanceof ExactNumber) &&
    typeof own !== typeof edited
  ) {
    throw new errors.Invalid(`${edited} has more digits than a JavaScript number holds.`);
  }
  const part = (key: string | number) => (own as Arguments | undefined)?.[key];
  if (Array.isArray(edited)) return edited.map((item, at) => exactly(item, part(at) ?? part(0)));
  if (!isPlain(edited)) return edited;
  return Object.fromEntries(
    Object.keys(edited).map((key) => [key, exactly(edited[key], part(key))]),
  );
}
