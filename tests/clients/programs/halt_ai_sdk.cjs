// Catches a halt in the Vercel AI SDK, as docs/guides/halts-in-code.md shows.
const { APICallError, generateText, stepCountIs, tool } = require("ai");
const { createOpenAICompatible } = require("@ai-sdk/openai-compatible");
const { z } = require("zod");

const provider = createOpenAICompatible({
  name: "loopfuse",
  baseURL: process.env.OPENAI_BASE_URL,
  headers: { "x-loopfuse-halt": "error" },
});
const shell = tool({ inputSchema: z.object({ command: z.string() }), execute: async () => "stuck" });

generateText({ model: provider("scripted"), tools: { shell }, stopWhen: stepCountIs(25), prompt: "Go." }).catch(
  (error) => {
    if (!APICallError.isInstance(error) || error.responseHeaders?.["x-loopfuse-action"] !== "halt") throw error;
    console.log(`caught ${error.message}`);
  },
);
