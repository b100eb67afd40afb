/** What the guard needs of a Standard Schema, such as zod's, and how to mark money in one. */
import { Invalid } from "./errors.js";

interface Issue {
  readonly message: string;
  readonly path?: ReadonlyArray<PropertyKey | { readonly key: PropertyKey }> | undefined;
}
type Checked<Output> =
  | { readonly value: Output; readonly issues?: undefined }
  | { readonly issues: ReadonlyArray<Issue> };

/** A Standard Schema that can give JSON Schema. */
export interface ArgumentsSchema<Input = unknown, Output = Input> {
  readonly "~standard": {
    readonly validate: (value: unknown) => Checked<Output> | Promise<Checked<Output>>;
    readonly jsonSchema: {
      readonly output: (options: { readonly target: "draft-2020-12" }) => Record<string, unknown>;
    };
    readonly types?: { readonly input: Input; readonly output: Output } | undefined;
  };
}

export interface Money {
  currency?: string;
  /** The argument that holds the currency's code. */
  currency_from?: string;
  /** True if the value counts the currency's smallest unit, such as cents; or the exponent. */
  minor_units?: boolean | number;
  /** Corrects `minor_units: true` for some currencies, as in `{ ISK: 2 }`. */
  exponents?: Record<string, number>;
}

/** The keyword that marks an argument as money, as in `z.int().meta(money({ … }))`. */
export function money(unit: Money): { "x-money": Money } {
  return { "x-money": unit };
}

/** The JSON Schema of what a schema gives, which is what reviewers are shown. */
export function jsonSchemaOf(schema: ArgumentsSchema<unknown, unknown>): Record<string, unknown> {
  try {
    return schema["~standard"].jsonSchema.output({ target: "draft-2020-12" });
  } catch (cause) {
    throw new TypeError(`The schema cannot give JSON Schema for reviewers. ${cause}`, { cause });
  }
}

/** A value as its schema reads it. Throws Invalid, with the path of each fault. */
export async function validated<Output>(schema: ArgumentsSchema<unknown, Output>, value: unknown) {
  const checked = await schema["~standard"].validate(value);
  if (!checked.issues) return checked.value;
  const causes = checked.issues.map(({ path = [], message }) => {
    const keys = path.map((part) => String(typeof part === "object" ? part.key : part));
    return `${keys.join(".") || "arguments"}: ${message}`;
  });
  throw new Invalid(causes.join("; "));
}
