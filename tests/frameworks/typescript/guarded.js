// The twin of guarded.py: one guarded call for each line that it reads.
import { createInterface } from "node:readline";
import { requiresApproval } from "supervaize";
import { refund, schema } from "./bank.js";

for await (const line of createInterface(process.stdin)) {
  const { order, amount, ask_again: askAgain, ...keys } = JSON.parse(line);
  const guarded = requiresApproval({ id: "r", schema, askAgain, ...keys }, refund);
  const said = await guarded({ order, amount }).catch(({ name, feedback }) =>
    [name.replace("RangeError", "its own error"), feedback].filter(Boolean).join(": "),
  );
  console.log(JSON.stringify(said));
}
