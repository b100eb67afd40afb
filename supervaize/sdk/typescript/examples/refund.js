// Set SUPERVAIZE_URL and SUPERVAIZE_API_KEY, run this, and decide the request in the inbox.
import { NotApproved, requiresApproval } from "supervaize";

const refund = requiresApproval(
  { name: "refund", id: ({ order }) => `refund-${order}`, editable: ["amount"] },
  // Call the bank here, and give it the second argument's idempotencyKey.
  async ({ order, amount }) => `Refunded ${amount} for order ${order}`,
);

try {
  console.log(await refund({ order: "1042", amount: "89.90" }));
} catch (error) {
  if (!(error instanceof NotApproved)) throw error;
  console.log(error.message);
}
