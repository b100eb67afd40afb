/** The server's messages and records, by the names that this package uses. */
import type { components } from "./schema.js";

export type Schemas = components["schemas"];
export type Ask = Schemas["Ask"];
export type RequestRecord = Schemas["RequestRecord"];
export type Arguments = Record<string, unknown>;

export interface Waiting {
  /** Seconds to wait, after which ApprovalPending is thrown. By default there is no limit. */
  timeout?: number;
  /** Ends the wait. The request stays as it is. */
  signal?: AbortSignal;
}
