"""Anthropic Messages, with each thinking block bound to the history that produced it."""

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
    digest,
    fragments,
    text_of,
)

UNBOUND_THINKING = "a thinking block is bound to a different conversation"


def previous(body: Json) -> str | None:
    held: str | None = body.get("thread", {}).get("previous_message_id")
    return held


def read(body: Json, held: list[Entry]) -> list[Entry]:
    history = list(held)
    for message in body["messages"]:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        before = digest(history)
        for block in blocks:
            match block["type"], message["role"]:
                case "thinking", _ if block["signature"] != before:
                    raise Refusal(UNBOUND_THINKING)
                case "text", _ if not block["text"]:
                    raise Refusal("text blocks must not be empty")
                case "text", "assistant":
                    history.append(Entry("text", block["text"]))
                case "text", role:
                    history.append(Entry(role, block["text"]))
                case "tool_use", _:
                    history.append(Entry("call", block["name"], block["id"]))
                case "tool_result", _:
                    text = text_of(block.get("content"))
                    history.append(Entry("result", text, block["tool_use_id"]))
    return history


def whole(request: Request, reply: Reply) -> Json:
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": list(_blocks(request, reply)),
        "stop_reason": "tool_use" if reply.calls else "end_turn",
        "stop_sequence": None,
        "usage": {"input_tokens": reply.input_tokens, "output_tokens": OUTPUT_TOKENS},
    }


def events(request: Request, reply: Reply) -> Iterator[bytes]:
    message = whole(request, reply)
    opening: Json = message | {"content": [], "stop_reason": None}
    yield sse.named({"type": "message_start", "message": opening})
    for index, block in enumerate(message["content"]):
        empty, deltas = _deltas(block)
        start = {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield sse.named(start)
        for delta in deltas:
            yield sse.named({"type": "content_block_delta", "index": index, "delta": delta})
        yield sse.named({"type": "content_block_stop", "index": index})
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield sse.named({"type": "message_delta", "delta": ending, "usage": message["usage"]})
    yield sse.named({"type": "message_stop"})


def _blocks(request: Request, reply: Reply) -> Iterator[Json]:
    if reply.calls and request.body.get("thinking", {}).get("type", "disabled") != "disabled":
        yield {"type": "thinking", "thinking": "Let me see.", "signature": digest(request.history)}
    if reply.text:
        yield {"type": "text", "text": reply.text}
    for index, call in enumerate(reply.calls):
        call_id = request.call_id(index)
        yield {"type": "tool_use", "id": call_id, "name": call.name, "input": call.arguments}


def _deltas(block: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the deltas that fill them."""
    match block["type"]:
        case "thinking":
            return {"thinking": "", "signature": ""}, [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": block["signature"]},
            ]
        case "text":
            parts = fragments(block["text"])
            return {"text": ""}, [{"type": "text_delta", "text": text} for text in parts]
        case _:
            parts = fragments(json.dumps(block["input"]))
            deltas = [{"type": "input_json_delta", "partial_json": text} for text in parts]
            return {"input": {}}, deltas
