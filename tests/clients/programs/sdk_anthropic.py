"""Agent loops on the anthropic SDK: by hand, or by its tool runner, which uses a `thread`."""

from collections.abc import Iterator
from typing import Any

from anthropic import Anthropic, beta_tool
from tool import shell
from worker import KEY, MODEL, PARAMETERS, Job, Seen, Turn, serve


def conversation(job: Job) -> Turn:
    client = Anthropic(base_url=job.url, api_key=KEY)
    messages: list[Any] = []
    request: dict[str, Any] = {"model": MODEL, "max_tokens": 4096, "messages": messages}
    if job.force_tool:
        request["tool_choice"] = {"type": "any"}
    else:
        request["thinking"] = {"type": "adaptive"}

    def by_hand() -> Iterator[Any]:
        tools: Any = [{"name": "shell", "input_schema": PARAMETERS}]
        while messages[-1]["role"] == "user":
            if "stream" not in job.mode:
                yield client.messages.create(**request, tools=tools)
                continue
            with client.messages.stream(**request, tools=tools) as stream:
                yield stream.get_final_message()

    def by_runner() -> Iterator[Any]:
        own: Any = request | {"messages": list(messages), "stream": "stream" in job.mode}
        for reply in client.beta.messages.tool_runner(**own, tools=[beta_tool(shell)]):
            yield reply.get_final_message() if own["stream"] else reply

    def turn(prompt: str) -> Iterator[Seen]:
        messages.append({"role": "user", "content": prompt})
        for message in by_runner() if "runner" in job.mode else by_hand():
            messages.append({"role": "assistant", "content": message.content})
            calls = [block for block in message.content if block.type == "tool_use"]
            text = "".join(block.text for block in message.content if block.type == "text")
            yield {"text": text, "commands": [call.input["command"] for call in calls]}
            if calls:
                assert message.stop_reason == "tool_use", message.stop_reason
                messages.append({"role": "user", "content": [result(call) for call in calls]})

    return turn


def result(call: Any) -> Seen:
    return {"type": "tool_result", "tool_use_id": call.id, "content": shell(**call.input)}


serve(conversation, lambda error: getattr(error, "status_code", None))
