"""OpenAI Chat Completions."""

import json
from collections.abc import Iterator

from kit.apis import sse
from kit.model import (
    OUTPUT_TOKENS,
    Entry,
    Json,
    Refusal,
    Reply,
    Request,
    fragments,
    text_of,
)


def previous(body: Json) -> str | None:
    return None


def read(body: Json, held: list[Entry]) -> list[Entry]:
    history = list(held)
    for message in body["messages"]:
        text = text_of(message.get("content"))
        match message["role"]:
            case "system" | "developer":
                if any(entry.kind != "system" for entry in history):
                    raise Refusal("a system message must come first")
                history.append(Entry("system", text))
            case "user":
                history.append(Entry("user", text))
            case "tool":
                history.append(Entry("result", text, message["tool_call_id"]))
            case _:
                history.append(Entry("text", text))
                for call in message.get("tool_calls") or []:
                    history.append(Entry("call", call["function"]["name"], call["id"]))
    return history


def whole(request: Request, reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = _calls(request, reply)
    choice = {"index": 0, "message": message, "finish_reason": _finish_reason(reply)}
    return _head(request, "chat.completion") | {"choices": [choice], "usage": _usage(reply)}


def events(request: Request, reply: Reply) -> Iterator[bytes]:
    head = _head(request, "chat.completion.chunk")

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse.data(head | {"choices": [choice]})

    yield chunk({"role": "assistant", "content": ""})
    for text in fragments(reply.text):
        yield chunk({"content": text})
    for index, call in enumerate(_calls(request, reply)):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        yield chunk({"tool_calls": [opening]})
        for text in fragments(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": text}}]})
    yield chunk({}, _finish_reason(reply))
    if request.body.get("stream_options", {}).get("include_usage"):
        yield sse.data(head | {"choices": [], "usage": _usage(reply)})
    yield b"data: [DONE]\n\n"


def _head(request: Request, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{request.number}",
        "object": kind,
        "created": 1,
        "model": request.model,
    }


def _calls(request: Request, reply: Reply) -> list[Json]:
    return [
        {
            "id": request.call_id(index),
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(reply.calls)
    ]


def _finish_reason(reply: Reply) -> str:
    return "tool_calls" if reply.calls else "stop"


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input_tokens,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }
