// A scripted model. It makes one turn's calls for each step, and then repeats the tools' results.
import { simulateReadableStream } from "ai";
import { MockLanguageModelV4 } from "ai/test";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

export function scripted(turns) {
  function reply({ prompt }) {
    const calls = turns[prompt.filter(({ role }) => role === "assistant").length];
    const results = prompt.filter(({ role }) => role === "tool").flatMap(({ content }) => content);
    const text = JSON.stringify(results.map(({ output }) => output.value));
    const content = calls?.map((input, at) => ({
      type: "tool-call",
      // As some providers do, it counts from 0 in each turn.
      toolCallId: `call_${at}`,
      toolName: "refund",
      input: JSON.stringify(input),
    }));
    const finishReason = { unified: calls ? "tool-calls" : "stop" };
    return { content: content ?? [{ type: "text", text }], finishReason, usage, warnings: [] };
  }

  async function doStream(options) {
    const { content, finishReason } = reply(options);
    const parts = ({ text }) => [
      { type: "text-start", id: "t" },
      { type: "text-delta", id: "t", delta: text },
      { type: "text-end", id: "t" },
    ];
    const chunks = content.flatMap((one) => (one.type === "text" ? parts(one) : [one]));
    chunks.push({ type: "finish", finishReason, usage });
    return { stream: simulateReadableStream({ chunks }) };
  }

  return new MockLanguageModelV4({ doGenerate: async (options) => reply(options), doStream });
}
