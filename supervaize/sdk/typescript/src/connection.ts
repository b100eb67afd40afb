/** HTTP to the server, with retries. */
import { createHash, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import * as errors from "./errors.js";
import { isPlain, parse, stringify } from "./json.js";

const TRANSIENT = [408, 429, 502, 503, 504];
const RETRY_SECONDS = 60;
const ANSWER_SECONDS = 40;
const LONGEST_GAP = 2;
const ERRORS: Record<string, typeof errors.SupervaizeError> = {
  400: errors.Invalid,
  401: errors.Unauthorized,
  403: errors.Forbidden,
  404: errors.NotFound,
  409: errors.Conflict,
  413: errors.TooLarge,
  frozen: errors.Frozen,
  job_stopped: errors.JobStopped,
};

export interface CallOptions {
  body?: unknown;
  query?: Record<string, string | number | boolean | null | undefined>;
  /** Sends an Idempotency-Key, for a write that has no id of its own. */
  isKeyed?: boolean;
  retryFor?: number;
  /** The signal ends only the pauses between tries, since each try's answer must be known. */
  finishesTry?: boolean;
  /** Called for each try that got no sure answer, and so may have been carried out. */
  onDoubt?: () => void;
  signal?: AbortSignal;
}

export const seconds = (): number => performance.now() / 1000;

export async function pause(duration: number, signal?: AbortSignal): Promise<void> {
  // The timer would throw an error of its own, in place of the signal's reason.
  await sleep(duration * 1000, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

export class Connection {
  readonly url: string;
  readonly #key: string;

  constructor(url = process.env.SUPERVAIZE_URL, key = process.env.SUPERVAIZE_API_KEY) {
    if (!url?.trim() || !key?.trim()) {
      throw new errors.Invalid("Set SUPERVAIZE_URL and SUPERVAIZE_API_KEY, or give an Account.");
    }
    this.url = url.trim().replace(/\/(v1\/?)?$/, "");
    this.#key = key.trim();
    if (!/^https?:\/\/[^@]+$/i.test(this.url) || !URL.canParse(this.url)) {
      throw new errors.Invalid("The server's address must be a full http:// or https:// one.");
    }
    // Or fetch would refuse it, and quote it in its error.
    if (/[^!-~]/.test(this.#key)) {
      throw new errors.Invalid("The API key holds characters that no key has.");
    }
  }

  /** A name that is this key's alone, and does not give the key away. */
  digest(...parts: unknown[]): string {
    const named = JSON.stringify([this.#key, ...parts]);
    return createHash("sha256").update(named).digest("hex").slice(0, 32);
  }

  /** Send a request that is safe to repeat, until it is answered or `retryFor` has passed. */
  async call<Answer>(method: string, path: string[], options: CallOptions = {}): Promise<Answer> {
    const { signal, retryFor = RETRY_SECONDS } = options;
    const url = new URL(`${this.url}/v1/${path.map(segment).join("/")}`);
    for (const [name, value] of Object.entries(options.query ?? {})) {
      if (value !== undefined && value !== null) url.searchParams.set(name, String(value));
    }
    const headers = {
      Authorization: `Bearer ${this.#key}`,
      "Content-Type": "application/json",
      ...(options.isKeyed && { "Idempotency-Key": randomUUID() }),
    };
    const body = options.body === undefined ? undefined : stringify(options.body);
    const patience = ANSWER_SECONDS + Number(options.query?.wait ?? 0);
    const deadline = seconds() + retryFor;
    for (let gap = 0.1; ; gap = Math.min(2 * gap, LONGEST_GAP)) {
      signal?.throwIfAborted();
      const cutShort = options.finishesTry ? undefined : signal;
      const reply = await send(url, { method, headers, body }, patience, cutShort);
      if (reply.status && !TRANSIENT.includes(reply.status)) return read(url, reply) as Answer;
      options.onDoubt?.();
      const wait = gap * (0.5 + Math.random() / 2) + reply.retryAfter;
      if (seconds() + wait > deadline) {
        const cause = reply.status ? `HTTP ${reply.status}` : reply.text;
        throw new errors.Unavailable(`Supervaize at ${this.url} is not answering (${cause}).`);
      }
      await pause(wait, signal);
    }
  }
}

/** With no status, nothing came back, and `text` says why. */
interface Reply {
  status?: number;
  text: string;
  retryAfter: number;
}

async function send(
  url: URL,
  request: RequestInit,
  patience: number,
  signal?: AbortSignal,
): Promise<Reply> {
  const ending = new AbortController();
  const end = () => ending.abort();
  const timer = setTimeout(end, patience * 1000);
  signal?.addEventListener("abort", end);
  try {
    const response = await fetch(url, { ...request, redirect: "manual", signal: ending.signal });
    const retryAfter = Number(response.headers.get("Retry-After")) || 0;
    return { status: response.status, text: await response.text(), retryAfter };
  } catch (error) {
    signal?.throwIfAborted();
    return { text: String((error as Error).cause ?? error), retryAfter: 0 };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", end);
  }
}

function read(url: URL, { status = 0, text }: Reply): unknown {
  const body = /^\s*[[{]/.test(text) ? parse(text) : undefined;
  if (status < 300 && body) return body;
  const stranger = `${url.host} answered HTTP ${status}, but not as Supervaize does.`;
  const said = isPlain(body) && isPlain(body.error) ? body.error : { message: stranger };
  const kind = ERRORS[String(said.code)] ?? ERRORS[status] ?? errors.SupervaizeError;
  const known = { status, code: said.code ?? "", fields: said.fields ?? {} };
  throw Object.assign(new kind(String(said.message)), known);
}

function segment(id: string): string {
  // However it is escaped, an address reads such a segment as a step.
  if (/^\.{0,2}$/.test(id)) throw new errors.Invalid(`An id cannot be "${id}".`);
  return encodeURIComponent(id);
}
