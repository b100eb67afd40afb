/** A guarded tool for the Vercel AI SDK, and suspending and resuming a run that calls one. */
import { randomUUID } from "node:crypto";
import type { FlexibleSchema, ModelMessage, Tool, ToolApprovalResponse } from "ai";
import { storableText } from "./attempt.js";
import { type Connection, pause, seconds } from "./connection.js";
import * as errors from "./errors.js";
import { FREEZE_CHECK_SECONDS, Guard, type Guarded, type GuardOptions } from "./guard.js";
import { asText, same, stringify } from "./json.js";
import type { RequestRecord, Waiting } from "./protocol.js";
import { isHeld, type Rounds, waitFor } from "./rounds.js";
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

/** A tool call's request, and its conversation. */
interface Place {
  request: string;
  conversation: string;
}
type Call = { toolCallId: string; messages: ModelMessage[]; abortSignal?: AbortSignal };

// By a call's input, and by the messages of the step that made it.
const places = new WeakMap<object, Place>();
// By a tool's `execute`, which a copy of the tool shares.
const askers = new WeakMap<object, (args: never, call: Call) => Rounds>();

export function guardedTool<Args extends object, Result>(
  options: ToolOptions<Args>,
  action: Guarded<Args, Result>,
): Tool<Args, Result | string> {
  const { description, wait, showUserMessage, ...own } = options;
  // Or resuming would open another round, and the model would never hear of the expiry.
  const guard = new Guard({ askAgain: false, ...own } as GuardOptions<unknown, Args>, action);

  function roundsOf(args: Args, call: Call): Rounds {
    const place = placeOf(args, call);
    const rounds = guard.rounds(args, { ...place, id: place.request, revises: !!own.id });
    place.request = rounds.id;
    if (showUserMessage) {
      const said = { "The user's last message": lastSaidIn(call.messages) };
      rounds.keys.payload = { ...said, ...rounds.keys.payload };
    }
    return rounds;
  }

  async function needsApproval(args: Args, call: Call): Promise<boolean> {
    // It is being resumed, and `execute` asks the server.
    if (isResumed(call)) return true;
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
      const { request, result } = await guard.run(rounds, waiting);
      const ran = request.action?.arguments;
      if (same(ran, args)) return result;
      const note = `A reviewer changed the arguments, so the tool ran with ${stringify(ran)}.`;
      return `${note} Its result: ${asText(result)}`;
    } catch (cause) {
      signal?.throwIfAborted();
      throw new Error(inWords(cause, hasBegun, isResumed(call)), { cause });
    }
  }

  askers.set(execute, roundsOf);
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

/** The stored messages, once their run can go on. Throws ApprovalPending after `timeout`, or at once. */
export async function resume(
  messages: ModelMessage[],
  tools: Record<string, { execute?: object }>,
  { timeout = 0, signal }: Waiting = {},
): Promise<ModelMessage[]> {
  const deadline = seconds() + timeout;
  const made = partsOf(messages.filter(({ role }) => role === "assistant").slice(-1));
  for (const part of made.filter((one) => one.type === "tool-call")) {
    const call = { toolCallId: part.toolCallId, messages };
    const roundsOf = askers.get(tools[part.toolName]?.execute ?? {});
    if (!roundsOf || !isResumed(call)) continue;
    try {
      await waitUntilSettled(roundsOf(part.input as never, call), deadline, signal);
    } catch (error) {
      // `execute` meets it again, and tells the model.
      if (!isAboutTheArguments(error)) throw error;
    }
  }
  return messages;
}

async function waitUntilSettled(rounds: Rounds, deadline: number, signal?: AbortSignal) {
  for (;;) {
    // Asking opens the next round, if an approval was withdrawn.
    const request = await rounds.ask(signal);
    if (!(await isWaiting(rounds.connection, request))) return;
    const isPending = request.status === "pending";
    if (seconds() >= deadline) {
      throw new (isPending ? errors.ApprovalPending : errors.ApprovalHeld)(request);
    }
    if (isPending) await waitFor(rounds.connection, request, deadline, { signal });
    else await pause(Math.min(deadline - seconds(), FREEZE_CHECK_SECONDS), signal);
  }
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
    conversation: earlier.find(Boolean)?.conversation ?? randomUUID(),
  };
  places.set(args, place).set(call.messages, place);
  return place;
}

function isResumed(call: Call): boolean {
  return responsesIn(call.messages.slice(-1), call).length > 0;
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

function inWords(error: unknown, hasBegun: boolean, wasResumed: boolean): string {
  const said = error instanceof Error ? error.message : String(error);
  if (error instanceof errors.ActionFailed) return `The tool failed. ${said}`;
  if (!hasBegun && error instanceof errors.ApprovalPending) {
    return `The tool has not run, and waits for a person. Do not call it again. ${said}`;
  }
  // After any other error, it cannot be told whether an earlier resumption ran it.
  const isRefused = error instanceof errors.NotApproved || error instanceof errors.EditRefused;
  if (!hasBegun && (isRefused || (!wasResumed && isAboutTheArguments(error)))) {
    return `The tool did not run. ${said}`;
  }
  return `The tool may have taken effect. Do not call it again. ${said}`;
}
