// The refund of these tests. Its bank is a file, and the order's name says how it goes.
import { appendFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { ActionFailed, money } from "supervaize";
import { z } from "zod";

export const schema = z.object({
  order: z.string().refine((order) => order !== "unknown", "There is no such order"),
  amount: z
    .int()
    .max(10_000)
    .meta(money({ currency: "EUR", minor_units: true })),
});

export async function refund({ order, amount }) {
  if (order === "closed") throw new ActionFailed("The account is closed.");
  appendFileSync(process.env.BANK, `${order} ${amount}\n`);
  if (order === "timeout") throw new RangeError("The bank did not answer.");
  if (order === "crash") process.kill(process.pid, "SIGKILL");
  if (order === "slow") await sleep(14_000);
  return `Paid ${amount}`;
}
