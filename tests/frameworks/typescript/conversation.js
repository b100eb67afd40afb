// Begins or resumes one run of the AI SDK, and prints how it stands.
import { generateText, stepCountIs, streamText } from "ai";
import { guardedTool, resume, suspend, waitingFor } from "supervaize/ai";
import { refund, schema } from "./bank.js";
import { scripted } from "./model.js";

const { turns, stored, streams, skipsResume, agents, ...options } = JSON.parse(process.argv[2]);
if (agents) options.agent = ({ order }) => agents[order];
const tools = { refund: guardedTool({ schema, editable: ["amount"], ...options }, refund) };

async function converse() {
  const given = stored ?? [{ role: "user", content: "My order is broken." }];
  const messages = skipsResume ? given : await resume(given, tools);
  const how = { model: scripted(turns), tools, messages, stopWhen: stepCountIs(9) };
  const run = await (streams ? streamText : generateText)(how);
  return {
    waiting: await waitingFor(run),
    stored: [...messages, ...(await suspend(run))],
    told: JSON.parse((await run.text) || "[]"),
  };
}
console.log(JSON.stringify(await converse().catch((error) => ({ error: error.name }))));
