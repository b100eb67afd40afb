/** A guarded tool for the Vercel AI SDK, and suspending and resuming a run that calls one. */
import { randomUUID } from "node:crypto";
import { inspect } from "node:util";
import type { FlexibleSchema, ModelMessage, Tool, ToolApprovalResponse } from "ai";
import { Account } from "./account.js";
import { storableText } from "./attempt.js";
import type { Connection } from "./connection.js";
import * as errors from "./errors.js";
import { Guard, type Guarded, type GuardOptions } from "./guard.js";
import { same, stringify } from "./json.js";
import type { RequestRecord } from "./protocol.js";
import { isHeld, type Rounds } from "./rounds.js";
import type { ArgumentsSchema } from "./standard-schema.js";

// An approval's `reason` is the one part of a run's messages that reaches a tool and no model.
const MARK = "supervaize:";

export type ToolOptions<Args> = Omit<GuardOptions<unknown, Args>, "id" | "description"> & {
  schema: ArgumentsSchema<unknown, Args>;
  /** For the model. */
  description?: string;
  /** By default each call has a request of its own. */
  id?: GuardOptions<unknown, Args>["id"];
  /** Wait for the decision, and do not suspend the run. */
  wait?: boolean;
  showUserMessage?: boolean;
};

/** The result of `generateText` or `streamText`. */
export interface Run {
  content: readonly object[] | PromiseLike<readonly object[]>;
  responseMessages: readonly ModelMessage[] | PromiseLike<readonly ModelMessage[]>;
}

/** A tool call's request, and the job of its conversation. */
interface Place {
  request: string;
  job: string;
}
type Call = { toolCallId: string; messages: ModelMessage[]; abortSignal?: AbortSignal };

// By a call's input, and by the messages of the step that made it.
const places = new WeakMap<object, Place>();

export function guardedTool<Args extends object, Result>(
  options: ToolOptions<Args>,
  action: Guarded<Args, Result>,
): Tool<Args, Result | string> {
  const { description, wait, showUserMessage, ...own } = options;
  // Or resuming would open another round, and the model would never hear of the expiry.
  const guard = new Guard({ askAgain: false, ...own } as GuardOptions<unknown, Args>, action);

  function roundsOf(args: Args, call: Call): Rounds {
    const place = placeOf(args, call);
    const run = { job_id: place.job, job_name: "AI SDK conversation" };
    const rounds = guard.rounds(args, { id: place.request, run, revises: !!own.id });
    place.request = rounds.id;
    if (showUserMessage) {
      const said = { "The user's last message": lastSaidIn(call.messages) };
      rounds.keys.payload = { ...said, ...rounds.keys.payload };
    }
    return rounds;
  }

  async function needsApproval(args: Args, call: Call): Promise<boolean> {
    // It is being resumed, and `execute` asks the server.
    if (responsesIn(call.messages.slice(-1), call).length) return true;
    try {
      const rounds = roundsOf(args, call);
      const request = await rounds.ask();
      return !wait && (await isWaiting(rounds.connection, request));
    } catch (error) {
      // `execute` meets it again, and tells the model.
      if (isAboutTheArguments(error)) return false;
      throw error;
    }
  }

  async function execute(args: Args, call: Call): Promise<Result | string> {
    const signal = call.abortSignal;
    let hasBegun = false;
    try {
      const rounds = roundsOf(args, call);
      const waiting = {
        timeout: own.timeout,
        signal,
        onRedeemed: () => {
          hasBegun = true;
        },
      };
      const { request, result } = await guard.run(rounds, await rounds.ask(signal), waiting);
      const ran = request.action?.arguments;
      if (same(ran, args)) return result;
      const said = typeof result === "string" ? result : inspect(result, { depth: null });
      const note = `A reviewer changed the arguments, so the tool ran with ${stringify(ran)}.`;
      return `${note} Its result: ${said}`;
    } catch (cause) {
      signal?.throwIfAborted();
      throw new Error(inWords(cause, hasBegun), { cause });
    }
  }

  const inputSchema = options.schema as unknown as FlexibleSchema<Args>;
  return { description, inputSchema, needsApproval, execute } as unknown as Tool<
    Args,
    Result | string
  >;
}

/** The ids of the requests that a run waits for. It is suspended if there are any. */
export async function waitingFor(run: Run): Promise<string[]> {
  return (await approvalsOf(run)).map(({ place }) => place.request);
}

/** The messages to add to those that a run was given. They are JSON, so store them to go on later. */
export async function suspend(run: Run): Promise<ModelMessage[]> {
  const content = (await approvalsOf(run)).map(
    ({ approvalId, place }): ToolApprovalResponse => ({
      type: "tool-approval-response",
      approvalId,
      // This approves nothing. It only has the tool ask the server.
      approved: true,
      reason: MARK + JSON.stringify(place),
    }),
  );
  const made = await run.responseMessages;
  return content.length ? [...made, { role: "tool", content }] : [...made];
}

/** The stored messages of a run that can go on. Throws ApprovalPending while it cannot. */
export async function resume(
  messages: ModelMessage[],
  account = new Account(),
): Promise<ModelMessage[]> {
  for (const place of responsesIn(messages.slice(-1)).flatMap(placeIn)) {
    const request = await account.getApprovalStatus(place.request);
    if (await isWaiting(account.connection, request)) {
      throw new (request.status === "pending" ? errors.ApprovalPending : errors.ApprovalHeld)(
        request,
      );
    }
  }
  return messages;
}

async function approvalsOf(run: Run): Promise<{ approvalId: string; place: Place }[]> {
  type Part = { type: string; approvalId: string; isAutomatic?: true; toolCall: { input: object } };
  return ((await run.content) as Part[]).flatMap(({ type, approvalId, isAutomatic, toolCall }) => {
    const place = type === "tool-approval-request" && !isAutomatic && places.get(toolCall.input);
    return place ? [{ approvalId, place }] : [];
  });
}

/** Where a call stands. Two conversations can be word for word the same, so its ids are random. */
function placeOf(args: object, call: Call): Place {
  const [response] = responsesIn(call.messages.slice(-1), call);
  const inputs = partsOf(call.messages).map((part) => part.type === "tool-call" && part.input);
  const earlier = [
    ...responsesIn(call.messages).flatMap(placeIn),
    ...[call.messages, ...inputs].map((key) => places.get(key as object)),
  ];
  const place = (response ? placeIn(response)[0] : places.get(args)) ?? {
    // An approval's id stays the same however often the messages are resumed.
    request: `tool-${response?.approvalId ?? randomUUID()}`,
    job: earlier.find(Boolean)?.job ?? `run_${randomUUID()}`,
  };
  places.set(args, place).set(call.messages, place);
  return place;
}

function partsOf(messages: ModelMessage[]) {
  return messages.flatMap(({ content }) => (typeof content === "string" ? [] : [...content]));
}

/** The answers to approvals in some messages: all of them, or the one for a call. */
function responsesIn(messages: ModelMessage[], call?: Call): ToolApprovalResponse[] {
  const asked = partsOf(call?.messages ?? []).findLast(
    (part) => part.type === "tool-approval-request" && part.toolCallId === call?.toolCallId,
  );
  const own = asked?.type === "tool-approval-request" ? asked.approvalId : undefined;
  return partsOf(messages)
    .filter((part) => part.type === "tool-approval-response")
    .filter(({ approvalId }) => !call || approvalId === own);
}

function placeIn({ reason }: ToolApprovalResponse): Place[] {
  return reason?.startsWith(MARK) ? [JSON.parse(reason.slice(MARK.length))] : [];
}

async function isWaiting(connection: Connection, request: RequestRecord): Promise<boolean> {
  return request.status === "pending" || (await isHeld(connection, request));
}

function lastSaidIn(messages: ModelMessage[]): string {
  const said = messages.findLast(({ role }) => role === "user")?.content ?? "";
  const texts =
    typeof said === "string" ? [said] : said.map((one) => ("text" in one ? one.text : ""));
  return storableText(texts.join("\n"));
}

function isAboutTheArguments(error: unknown): boolean {
  if (error instanceof errors.Invalid) {
    return Object.keys(error.fields).some((path) => path.startsWith("action"));
  }
  const isRefused = error instanceof errors.Conflict || error instanceof errors.TooLarge;
  return isRefused && !(error instanceof errors.JobStopped);
}

function inWords(error: unknown, hasBegun: boolean): string {
  const said = error instanceof Error ? error.message : String(error);
  if (error instanceof errors.ActionFailed) return `The tool failed. ${said}`;
  // With the server away, it cannot be told whether an earlier resumption ran it.
  const doubts = [errors.OutcomeUnknown, errors.ToolErrored, errors.Unavailable];
  if (hasBegun || doubts.some((kind) => error instanceof kind)) {
    return `The tool may have taken effect. Do not call it again. ${said}`;
  }
  return `The tool did not run. ${said}`;
}
