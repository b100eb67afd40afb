// What is particular to JavaScript. The requests are approved by a policy, or edited by a manager.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Account, ExactNumber, requiresApproval } from "supervaize";
import { z } from "zod";
import { refund, schema } from "./bank.js";

const account = new Account();
const echo = (id, keys) => requiresApproval({ id, name: "echo", ...keys }, (args) => args);

async function manager(path, body) {
  const headers = {
    Authorization: `Bearer ${process.env.MANAGER_KEY}`,
    "Content-Type": "application/json",
  };
  const url = `${process.env.SUPERVAIZE_URL}/v1/${path}`;
  const reply = await fetch(url, { method: body ? "POST" : "GET", headers, body });
  assert.ok(reply.ok);
  return reply.text();
}

async function edited(id, args, edit) {
  const guarded = echo(id, { name: "edited", editable: ["amount"] });
  await assert.rejects(guarded(args, { timeout: 0 }), { name: "ApprovalPending" });
  await manager(`approvals/${id}/decision`, `{"decision":"approved","arguments":${edit}}`);
  return guarded(args);
}

test("large integers and long fractions keep every digit, there and back", async () => {
  const rate = new ExactNumber("0.1234567890123456789012");
  const args = { account: 9007199254740993n, rate, amount: "89.90", text: '"1e999" \\' };
  assert.deepEqual(await echo("digits")(args), args);
  assert.deepEqual(await echo("digits")(args), args);
  assert.match(await manager("approvals/digits"), /9007199254740993.*0\.1234567890123456789012/);
});

test("what JSON would change is refused before anyone is asked", async () => {
  for (const amount of [2 ** 53, NaN, Infinity, new Date(), new Map(), [undefined], () => 1]) {
    const refusal = { name: "Invalid", message: /^action\.arguments\.amount/ };
    await assert.rejects(echo("changed")({ amount }), refusal);
  }
  await assert.rejects(account.getApprovalStatus("changed"), { name: "NotFound" });
});

test("an edit arrives exactly, or is refused", async () => {
  const long = '{"amount":9007199254740993}';
  assert.deepEqual(await edited("e1", { amount: 1n }, long), { amount: 9007199254740993n });
  assert.deepEqual(await edited("e2", { amount: 1n }, '{"amount":2}'), { amount: 2n });
  await assert.rejects(edited("e3", { amount: 1 }, long), { name: "EditRefused" });
});

test("the function gets what was shown, whatever the caller does meanwhile", async () => {
  const args = { lines: [{ amount: 5 }] };
  const running = echo("changing")(args);
  args.lines[0].amount = 9000;
  assert.deepEqual(await running, { lines: [{ amount: 5 }] });
});

test("a schema that converts does so once", async () => {
  const cents = z.object({ amount: z.number().overwrite((euros) => euros * 100) });
  assert.deepEqual(await echo("cents", { schema: cents })({ amount: 2 }), { amount: 200 });
});

test("a signal ends the wait, and leaves the request as it is", async () => {
  const guarded = requiresApproval({ id: "aborted", schema }, refund);
  const args = { order: "A1", amount: 50 };
  await assert.rejects(guarded(args, { timeout: 0 }), { name: "ApprovalPending" });
  await assert.rejects(guarded(args, { signal: AbortSignal.timeout(300) }), {
    name: "TimeoutError",
  });
  await manager("approvals/aborted/decision", '{"decision":"approved"}');
  await assert.rejects(guarded(args, { signal: AbortSignal.abort() }), { name: "AbortError" });
  const request = await account.getApprovalStatus("aborted");
  assert.equal(request.redemption, "available");
  assert.equal(request.arguments_schema.properties.amount["x-money"].currency, "EUR");
});

test("a repeat gets the result as JSON, without what its classes hide", async () => {
  class Receipt {
    id = 2n ** 60n;
    tags = new Set(["paid"]);
    key = { value: "s3cret", toJSON: () => "***" };
    pin = { value: "s3cret", [Symbol.for("nodejs.util.inspect.custom")]: () => "***" };
  }
  const guarded = requiresApproval({ id: "receipt", name: "echo" }, () => new Receipt());
  assert.ok((await guarded({})) instanceof Receipt);
  assert.deepEqual(await guarded({}), { id: 2n ** 60n, tags: ["paid"], key: "***", pin: "***" });
});

test("a result that cannot be stored still counts as carried out", async () => {
  const reply = { headers: { Authorization: "s3cret" } };
  reply.request = reply;
  const results = { circle: reply, large: { text: "word ".repeat(300_000) } };
  const stored = { circle: /^A result that cannot be written/, large: /^{"text":"word .*…$/ };
  for (const [id, result] of Object.entries(results)) {
    const guarded = requiresApproval({ id, name: "echo" }, () => result);
    assert.equal(await guarded({}), result);
    assert.match(await guarded({}), stored[id]);
  }
});

test("a bigint has a schema, if the reviewer's is given", async () => {
  const keys = { schema: z.object({ to: z.bigint() }), arguments_schema: { type: "object" } };
  assert.deepEqual(await echo("big", keys)({ to: 2n ** 60n }), { to: 2n ** 60n });
});

test("an id stays one segment of the address", async () => {
  for (const id of ["INV/2027/0042", "a?b#c %20é"]) {
    await echo(id)({});
    assert.equal((await account.getApprovalStatus(id)).approval_request_id, id);
  }
});

test("no error shows the key", async () => {
  const hidesIt = (error) => error.name === "Invalid" && !error.stack.includes("s3cret");
  assert.throws(() => new Account({ apiKey: "s3cret\nkey" }), hidesIt);
  assert.throws(() => new Account({ url: "http://me:s3cret@127.0.0.1" }), hidesIt);
  await assert.rejects(new Account({ apiKey: "wrong" }).startJob(), { name: "Unauthorized" });
});
