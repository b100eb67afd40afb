// A shop asks its customer how to refund, and cancels the order as she chose. Each stage of it
// runs in a new process, so all state is the server's.
import { Account } from "supervaize";

const account = new Account();
const [stage, given] = process.argv.slice(2).map((text) => JSON.parse(text));
const within = { job_id: "chat-7", case_id: "A1" };

const stages = {
  async ask(owner) {
    await account.startJob({ job_id: within.job_id });
    await account.startCase(within.job_id, { case_id: within.case_id, name: "Cancel A1" });
    await account.addStep(within, { name: "Looked the order up", cost: "0.02" });
    const question = { title: "Refund how?", options: ["store_credit", "card_refund"], owner };
    const asked = await account.requestApproval({ ...within, ...question, conversation_id: "c7" });
    return asked.approval_request_id;
  },
  async list(owner) {
    const found = await account.listApprovals({ ...owner, status: "pending", limit: 1 });
    return found.map(({ kind, conversation_id }) => [kind, conversation_id]);
  },
  async answer({ id, value, ...owner }) {
    return (await account.resolve(id, { ...owner, fields: { value } })).status;
  },
  async cancel(id) {
    const { fields } = await account.waitForResume(id);
    const args = { order: "A1", amount: 5000, metadata: { refund: fields.value } };
    const reply = await account.run("refund", args, { id: "cancel-A1", ...within });
    await account.closeCase(within, { case_result: reply.body });
    await account.respond(within.job_id, { status: "completed" });
    return reply;
  },
  run: (options) => account.run("refund", { order: "A1", amount: 5000 }, options),
  pause: async (ask) => (await account.pause(ask)).status,
};
console.log(JSON.stringify(await stages[stage](given).catch((error) => error.name)));
