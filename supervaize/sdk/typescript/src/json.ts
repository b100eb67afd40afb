/** JSON that keeps every digit. JSON.parse and JSON.stringify would round, or drop a value. */
import { randomUUID } from "node:crypto";
import { inspect, isDeepStrictEqual } from "node:util";
import { Invalid } from "./errors.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const DEEPEST = 64;

/** A JSON fraction that no JavaScript number can hold. It is sent back as it came. */
export class ExactNumber {
  constructor(readonly digits: string) {}

  toString(): string {
    return this.digits;
  }
}

/** Read JSON. A number that would be rounded becomes a bigint, or else an ExactNumber. */
export function parse(text: string): unknown {
  const mark = randomUUID();
  const marked = text.replace(TOKEN, (token) =>
    token.startsWith('"') || fitsANumber(token) ? token : `"${mark}${token}"`,
  );
  return JSON.parse(marked, (_, value) => {
    if (typeof value !== "string" || !value.startsWith(mark)) return value;
    const digits = value.slice(mark.length);
    return /^-?\d+$/.test(digits) ? BigInt(digits) : new ExactNumber(digits);
  });
}

/** Write JSON. Throws Invalid, naming its path, for a value that would not arrive as it is. */
export function stringify(value: unknown, path: string[] = []): string {
  const refuse = (cause: string) => invalidAt(path, cause);
  if (value === null || value === undefined) return "null";
  if (typeof value === "bigint" || value instanceof ExactNumber) return String(value);
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) {
    throw refuse(`${value} is no exact number. Send a string or a bigint.`);
  }
  if (["string", "number", "boolean"].includes(typeof value)) return JSON.stringify(value);
  if (path.length > DEEPEST) throw refuse(`It is nested more than ${DEEPEST} levels deep.`);
  if (Array.isArray(value)) {
    return `[${Array.from(value, (item, at) => stringify(item, [...path, String(at)]))}]`;
  }
  if (typeof value === "object" && "toJSON" in value && typeof value.toJSON === "function") {
    return stringify(value.toJSON(), [...path, "toJSON()"]);
  }
  if (!isPlain(value)) throw refuse("Only plain objects can be sent as JSON.");
  const members = Object.entries(value).filter(([, item]) => item !== undefined);
  return `{${members.map(([key, item]) => `${JSON.stringify(key)}:${stringify(item, [...path, key])}`)}}`;
}

/** A result as JSON.stringify reads it, with every digit, and without what its own class hides. */
export function asJson(result: unknown): unknown {
  const mark = randomUUID();
  const text = JSON.stringify(result, (_, item) => {
    if (typeof item === "bigint" || item instanceof ExactNumber) return `${mark}${item}${mark}`;
    if (item instanceof Set || item instanceof Map) return [...item];
    return item?.[inspect.custom] ? inspect(item, { depth: 0 }) : item;
  });
  return parse((text ?? "null").replaceAll(`"${mark}`, "").replaceAll(`${mark}"`, ""));
}

/** A result in words. Of one that is no JSON, such as an HTTP client's, nothing is shown. */
export function asText(result: unknown): string {
  try {
    return typeof result === "string" ? result : stringify(asJson(result));
  } catch {
    return "A result that cannot be written as JSON.";
  }
}

/** Whether two values are the same as JSON, whatever the order of their keys. */
export function same(left: unknown, right: unknown): boolean {
  return isDeepStrictEqual(parse(stringify(left)), parse(stringify(right)));
}

export function invalidAt(path: string[], cause: string): Invalid {
  const key = path.join(".") || "body";
  return Object.assign(new Invalid(`${key}: ${cause}`), { fields: { [key]: [cause] } });
}

export function isPlain(value: unknown): value is Record<string, unknown> {
  const prototype = typeof value === "object" && value && Object.getPrototypeOf(value);
  return value !== null && (prototype === Object.prototype || prototype === null);
}

function fitsANumber(token: string): boolean {
  const number = Number(token);
  const significant = (digits: string) => {
    const kept = digits.replace(/e.*|\D/gi, "").replace(/^0+/, "");
    return kept.slice(0, [...kept].findLastIndex((digit) => digit !== "0") + 1);
  };
  const isSafe = Math.abs(number) <= Number.MAX_SAFE_INTEGER;
  return isSafe && significant(token) === significant(String(number));
}
