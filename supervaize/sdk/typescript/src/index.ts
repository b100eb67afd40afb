export { Account, type CaseAddress, type RunOptions } from "./account.js";
export * from "./errors.js";
export { type Context, type GuardOptions, requiresApproval } from "./guard.js";
export { ExactNumber } from "./json.js";
export type { Ask, RequestRecord, Schemas, Waiting } from "./protocol.js";
export { type ArgumentsSchema, type Money, money } from "./standard-schema.js";
