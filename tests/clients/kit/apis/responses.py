"""OpenAI Responses."""

import json
from collections.abc import Callable, Iterator

from kit.apis import sse
from kit.model import OUTPUT_TOKENS, Entry, Json, Reply, Request, fragments, text_of


def previous(body: Json) -> str | None:
    return body.get("previous_response_id")


def asks_for_compaction(body: Json) -> bool:
    return bool(body["input"][-1] == {"type": "compaction_trigger"})


def read(body: Json, held: list[Entry]) -> list[Entry]:
    if isinstance(body["input"], str):
        return [*held, Entry("user", body["input"])]
    history = list(held)
    for item in body["input"]:
        match item.get("type", "message"), item.get("role"):
            case "message", "user":
                history.append(Entry("user", text_of(item["content"])))
            case "message", "assistant":
                history.append(Entry("text", text_of(item["content"])))
            case "message", _:
                history.append(Entry("system", text_of(item["content"])))
            case "function_call" | "custom_tool_call", _:
                history.append(Entry("call", item["name"], item["call_id"]))
            case "function_call_output" | "custom_tool_call_output", _:
                history.append(Entry("result", text_of(item["output"]), item["call_id"]))
    return history


def whole(request: Request, reply: Reply) -> Json:
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": request.model,
        "error": None,
        "incomplete_details": None,
        "output": list(_items(request, reply)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _usage(reply),
    }


def events(request: Request, reply: Reply) -> Iterator[bytes]:
    for number, event in enumerate(_events(whole(request, reply))):
        yield sse.named(event | {"sequence_number": number})


def _items(request: Request, reply: Reply) -> Iterator[Json]:
    if asks_for_compaction(request.body):
        yield {"type": "compaction", "id": f"cmp_{request.number}", "encrypted_content": reply.text}
    elif reply.text or not reply.calls:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        yield {
            "type": "message",
            "id": f"msg_{request.number}",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
    for index, call in enumerate(reply.calls):
        item = {
            "id": f"fc_{request.number}_{index}",
            "call_id": request.call_id(index),
            "name": call.name,
            "status": "completed",
        }
        if call.namespace:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            yield {"type": "custom_tool_call", **item, "input": call.arguments}
        else:
            yield {"type": "function_call", **item, "arguments": json.dumps(call.arguments)}


def _events(response: Json) -> Iterator[Json]:
    opening: Json = response | {"status": "in_progress", "output": [], "usage": None}
    yield {"type": "response.created", "response": opening}
    yield {"type": "response.in_progress", "response": opening}
    for index, item in enumerate(response["output"]):
        place = {"output_index": index, "item_id": item["id"]}
        empty, body = _FILLERS[item["type"]](item)
        added = item | empty | {"status": "in_progress"}
        yield {"type": "response.output_item.added", "output_index": index, "item": added}
        yield from (event | place for event in body)
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _message(item: Json) -> tuple[Json, list[Json]]:
    """The fields that start empty, and the events that fill them."""
    part = item["content"][0]
    body = [
        {"type": "response.content_part.added", "part": part | {"text": ""}},
        *({"type": "response.output_text.delta", "delta": text, "logprobs": []} for text in fragments(part["text"])),
        {"type": "response.output_text.done", "text": part["text"], "logprobs": []},
        {"type": "response.content_part.done", "part": part},
    ]
    return {"content": []}, [event | {"content_index": 0} for event in body]


def _call(item: Json) -> tuple[Json, list[Json]]:
    key = "arguments" if item["type"] == "function_call" else "input"
    event = f"response.{item['type']}_{key}"
    deltas = [{"type": f"{event}.delta", "delta": text} for text in fragments(item[key])]
    return {key: ""}, [*deltas, {"type": f"{event}.done", "name": item["name"], key: item[key]}]


def _usage(reply: Reply) -> Json:
    return {
        "input_tokens": reply.input_tokens,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": reply.input_tokens + OUTPUT_TOKENS,
    }


_FILLERS: dict[str, Callable[[Json], tuple[Json, list[Json]]]] = {
    "message": _message,
    "function_call": _call,
    "custom_tool_call": _call,
    "compaction": lambda _: ({}, []),
}
