"""Agent loops on the openai SDK: Chat and Responses, whole or through the stream helpers."""

import json
from collections.abc import Iterator
from typing import Any

from openai import OpenAI
from tool import shell
from worker import KEY, MODEL, PARAMETERS, Job, Seen, Turn, serve

FUNCTION = {"name": "shell", "parameters": PARAMETERS, "strict": True}


def chat(client: OpenAI, job: Job) -> Turn:
    messages: list[Any] = []
    request: dict[str, Any] = {
        "model": MODEL,
        "messages": messages,
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": "required" if job.force_tool else "auto",
        "temperature": 0.2,
    }

    def ask() -> Any:
        if "stream" not in job.mode:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
            return stream.get_final_completion()

    def turn(prompt: str) -> Iterator[Seen]:
        messages.append({"role": "user", "content": prompt})
        while True:
            message = ask().choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            calls = message.tool_calls or []
            commands = [json.loads(call.function.arguments)["command"] for call in calls]
            yield {"text": message.content or "", "commands": commands}
            if not calls:
                return
            for call, command in zip(calls, commands, strict=True):
                messages.append({"role": "tool", "tool_call_id": call.id, "content": shell(command)})

    return turn


def responses(client: OpenAI, job: Job) -> Turn:
    items: list[Any] = []
    request: dict[str, Any] = {
        "model": MODEL,
        "input": items,
        "tools": [{"type": "function", **FUNCTION}],
        "tool_choice": "required" if job.force_tool else "auto",
        "temperature": 0.2,
        "store": "chained" in job.mode,
    }

    def ask() -> Any:
        if "stream" not in job.mode:
            return client.responses.create(**request)
        with client.responses.stream(**request) as stream:
            events = list(stream)
            if events[-1].type == "response.failed":
                raise RuntimeError(events[-1].response.error)
            response = stream.get_final_response()
        deltas = [event.delta for event in events if event.type == "response.output_text.delta"]
        assert "".join(deltas) == response.output_text, "the deltas differ from the final text"
        return response

    def turn(prompt: str) -> Iterator[Seen]:
        items.append({"role": "user", "content": prompt})
        while True:
            response = ask()
            if "chained" in job.mode:
                request["previous_response_id"] = response.id
                items.clear()
            else:
                items.extend(item.model_dump(exclude_none=True) for item in response.output)
            calls = [item for item in response.output if item.type == "function_call"]
            commands = [json.loads(call.arguments)["command"] for call in calls]
            yield {"text": response.output_text, "commands": commands}
            if not calls:
                return
            for call, command in zip(calls, commands, strict=True):
                output = {"call_id": call.call_id, "output": shell(command)}
                items.append({"type": "function_call_output", **output})

    return turn


def conversation(job: Job) -> Turn:
    client = OpenAI(base_url=f"{job.url}/v1", api_key=KEY)
    return chat(client, job) if "chat" in job.mode else responses(client, job)


serve(conversation, lambda error: getattr(error, "status_code", None))
