// Agent loops on Node's openai SDK. It serves the same jobs as worker.py.
// CommonJS, because only `require` finds the SDK through NODE_PATH.

const { createInterface } = require("node:readline");
const assert = require("node:assert/strict");
const { OpenAI } = require("openai");

const FUNCTION = {
  name: "shell",
  strict: true,
  parameters: {
    type: "object",
    properties: { command: { type: "string" } },
    required: ["command"],
    additionalProperties: false,
  },
};

const shell = (command) => command.replace(/^echo /, "");

const common = (job) => ({
  model: "scripted",
  temperature: 0.2,
  tool_choice: job.force_tool ? "required" : "auto",
});

function chat(client, job) {
  const messages = [];
  const request = { ...common(job), messages, tools: [{ type: "function", function: FUNCTION }] };
  const ask = () =>
    job.mode.includes("stream")
      ? client.chat.completions.stream(request).finalChatCompletion()
      : client.chat.completions.create(request);

  return async function* turn(prompt) {
    messages.push({ role: "user", content: prompt });
    for (;;) {
      const { message } = (await ask()).choices[0];
      messages.push(message);
      const calls = message.tool_calls ?? [];
      const commands = calls.map((call) => JSON.parse(call.function.arguments).command);
      yield { text: message.content ?? "", commands };
      if (calls.length === 0) return;
      calls.forEach(({ id }, index) =>
        messages.push({ role: "tool", tool_call_id: id, content: shell(commands[index]) }),
      );
    }
  };
}

function responses(client, job) {
  const request = { ...common(job), input: [], tools: [{ type: "function", ...FUNCTION }] };

  async function ask() {
    if (!job.mode.includes("stream")) return client.responses.create(request);
    let deltas = "";
    const stream = client.responses.stream(request);
    stream.on("response.output_text.delta", ({ delta }) => (deltas += delta));
    const response = await stream.finalResponse();
    assert.equal(deltas, response.output_text ?? "", "the deltas differ from the final text");
    return response;
  }

  return async function* turn(prompt) {
    request.input.push({ role: "user", content: prompt });
    for (;;) {
      const response = await ask();
      request.input.push(...response.output);
      const calls = response.output.filter((item) => item.type === "function_call");
      const commands = calls.map((call) => JSON.parse(call.arguments).command);
      yield { text: response.output_text ?? "", commands };
      if (calls.length === 0) return;
      calls.forEach(({ call_id }, index) =>
        request.input.push({ type: "function_call_output", call_id, output: shell(commands[index]) }),
      );
    }
  };
}

async function serve() {
  for await (const line of createInterface({ input: process.stdin })) {
    const job = JSON.parse(line);
    const client = new OpenAI({ baseURL: `${job.url}/v1`, apiKey: "dummy-key" });
    const turn = (job.mode.includes("chat") ? chat : responses)(client, job);
    const seen = [];
    for (const prompt of job.prompts) {
      try {
        for await (const reply of turn(prompt)) seen.push(reply);
      } catch (error) {
        seen.push({ status: error.status ?? 0, text: String(error) });
      }
    }
    console.log(JSON.stringify(seen));
  }
}

serve();
