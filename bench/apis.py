"""Conversations, replies and streams as each of the four APIs writes them."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from .conversations import SYSTEM_PROMPT, Conversation, Json, Step

MODEL = "bench-model"
TOKENS = {"input_tokens": 900, "output_tokens": 90}


@dataclass(frozen=True)
class Request:
    path: str
    body: bytes


@dataclass(frozen=True)
class Stream:
    opening: bytes
    deltas: list[bytes]
    ending: bytes


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _data(value: Json) -> bytes:
    return b"data: %s\n\n" % encode(value)


def _event(kind: str, **fields: object) -> bytes:
    return b"event: %s\n%s" % (kind.encode(), _data({"type": kind, **fields}))


class Api(ABC):
    name: str
    path: str

    def request(self, conversation: Conversation, *, tools: Sequence[Json] = (), stream: bool = False) -> Request:
        """The request for the conversation's next step. Any tools follow the history."""
        body = {"model": MODEL, "stream": stream} | self.history(conversation)
        return Request(self.path, encode(body | self.tools(tools)))

    @abstractmethod
    def history(self, conversation: Conversation) -> Json: ...

    @abstractmethod
    def tools(self, tools: Sequence[Json]) -> Json: ...

    @abstractmethod
    def reply(self, step: Step, reply_id: str) -> Json: ...

    @abstractmethod
    def stream(self, deltas: Sequence[str], reply_id: str) -> Stream: ...


class Chat(Api):
    name, path = "Chat Completions", "/v1/chat/completions"

    def history(self, conversation: Conversation) -> Json:
        messages: list[Json] = [
            {"role": "system", "content": SYSTEM_PROMPT},
            {"role": "user", "content": conversation.task},
        ]
        for step in conversation.steps:
            messages.append(self._message(step))
            messages += ({"role": "tool", "tool_call_id": call.id, "content": call.result} for call in step.calls)
        return {"messages": messages}

    def tools(self, tools: Sequence[Json]) -> Json:
        return {"tools": [{"type": "function", "function": tool} for tool in tools]}

    def reply(self, step: Step, reply_id: str) -> Json:
        reason = "tool_calls" if step.calls else "stop"
        choice = {"index": 0, "message": self._message(step), "finish_reason": reason}
        usage = {"prompt_tokens": 900, "completion_tokens": 90}
        head = {"id": reply_id, "object": "chat.completion", "created": 1, "model": MODEL}
        return head | {"choices": [choice], "usage": usage}

    def stream(self, deltas: Sequence[str], reply_id: str) -> Stream:
        def chunk(delta: Json, reason: str | None = None) -> bytes:
            head = {"id": reply_id, "object": "chat.completion.chunk", "created": 1, "model": MODEL}
            return _data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

        return Stream(
            chunk({"role": "assistant", "content": ""}),
            [chunk({"content": text}) for text in deltas],
            chunk({}, "stop") + b"data: [DONE]\n\n",
        )

    def _message(self, step: Step) -> Json:
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json.dumps(call.arguments)},
            }
            for call in step.calls
        ]
        return {
            "role": "assistant",
            "content": step.text,
            **({"tool_calls": calls} if calls else {}),
        }


class Anthropic(Api):
    name, path = "Anthropic Messages", "/v1/messages"

    def history(self, conversation: Conversation) -> Json:
        task = [{"type": "text", "text": conversation.task}]
        messages: list[Json] = [{"role": "user", "content": task}]
        for step in conversation.steps:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.result} for call in step.calls]
            messages.append({"role": "assistant", "content": self._blocks(step)})
            messages.append({"role": "user", "content": results})
        return {"max_tokens": 8192, "system": SYSTEM_PROMPT, "messages": messages}

    def tools(self, tools: Sequence[Json]) -> Json:
        keys = {"name": "name", "description": "description", "input_schema": "parameters"}
        return {"tools": [{key: tool[source] for key, source in keys.items()} for tool in tools]}

    def reply(self, step: Step, reply_id: str) -> Json:
        head = {"id": reply_id, "type": "message", "role": "assistant", "model": MODEL}
        reason = "tool_use" if step.calls else "end_turn"
        return head | {"content": self._blocks(step), "stop_reason": reason, "usage": TOKENS}

    def stream(self, deltas: Sequence[str], reply_id: str) -> Stream:
        message: Json = self.reply(Step(""), reply_id) | {"content": [], "stop_reason": None}
        return Stream(
            _event("message_start", message=message)
            + _event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
            [_event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}) for text in deltas],
            _event("content_block_stop", index=0)
            + _event("message_delta", delta={"stop_reason": "end_turn"}, usage=TOKENS)
            + _event("message_stop"),
        )

    def _blocks(self, step: Step) -> list[Json]:
        uses = ({"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments} for call in step.calls)
        return [{"type": "text", "text": step.text}, *uses]


class CachingAnthropic(Anthropic):
    """A client that moves its `cache_control` marker to the last block of each request."""

    def history(self, conversation: Conversation) -> Json:
        body = super().history(conversation)
        body["messages"][-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        return body


class Responses(Api):
    name, path = "Responses", "/v1/responses"

    def history(self, conversation: Conversation) -> Json:
        items: list[Json] = [{"role": "user", "content": conversation.task}]
        for step in conversation.steps:
            items += self._items(step)
            items += (
                {"type": "function_call_output", "call_id": call.id, "output": call.result} for call in step.calls
            )
        return {"instructions": SYSTEM_PROMPT, "input": items}

    def tools(self, tools: Sequence[Json]) -> Json:
        return {"tools": [{"type": "function", **tool} for tool in tools]}

    def reply(self, step: Step, reply_id: str) -> Json:
        head = {"id": reply_id, "object": "response", "created_at": 1, "model": MODEL}
        return head | {"status": "completed", "output": self._items(step), "usage": TOKENS}

    def stream(self, deltas: Sequence[str], reply_id: str) -> Stream:
        done = self.reply(Step("".join(deltas)), reply_id)
        begun: Json = done | {"status": "in_progress", "output": [], "usage": None}
        item = done["output"][0] | {"id": "msg_1"}
        part = item["content"][0]
        place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
        events: list[tuple[str, Json]] = [
            ("created", {"response": begun}),
            ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
            ("content_part.added", place | {"part": part | {"text": ""}}),
            *(("output_text.delta", place | {"delta": text}) for text in deltas),
            ("output_text.done", place | {"text": part["text"]}),
            ("content_part.done", place | {"part": part}),
            ("output_item.done", {"output_index": 0, "item": item}),
            ("completed", {"response": done}),
        ]
        frames = [
            _event(f"response.{kind}", sequence_number=number, **fields) for number, (kind, fields) in enumerate(events)
        ]
        return Stream(b"".join(frames[:3]), frames[3:-4], b"".join(frames[-4:]))

    def _items(self, step: Step) -> list[Json]:
        text = [{"type": "output_text", "text": step.text}]
        calls = (
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.tool,
                "arguments": json.dumps(call.arguments),
            }
            for call in step.calls
        )
        return [{"type": "message", "role": "assistant", "content": text}, *calls]


class Gemini(Api):
    name, path = "Gemini", f"/v1beta/models/{MODEL}:generateContent"

    def request(self, conversation: Conversation, *, tools: Sequence[Json] = (), stream: bool = False) -> Request:
        path = f"/v1beta/models/{MODEL}:streamGenerateContent?alt=sse" if stream else self.path
        return Request(path, encode(self.history(conversation) | self.tools(tools)))

    def history(self, conversation: Conversation) -> Json:
        contents: list[Json] = [{"role": "user", "parts": [{"text": conversation.task}]}]
        for step in conversation.steps:
            results = [
                {"functionResponse": {"name": call.tool, "response": {"output": call.result}}} for call in step.calls
            ]
            contents += [self._content(step), {"role": "user", "parts": results}]
        return {"systemInstruction": {"parts": [{"text": SYSTEM_PROMPT}]}, "contents": contents}

    def tools(self, tools: Sequence[Json]) -> Json:
        return {"tools": [{"functionDeclarations": tools}]}

    def reply(self, step: Step, reply_id: str) -> Json:
        return self._response({"content": self._content(step), "finishReason": "STOP"}, reply_id)

    def stream(self, deltas: Sequence[str], reply_id: str) -> Stream:
        chunks = (self._response({"content": self._content(Step(t))}, reply_id) for t in deltas)
        return Stream(b"", list(map(_data, chunks)), _data(self.reply(Step(""), reply_id)))

    def _content(self, step: Step) -> Json:
        calls = ({"functionCall": {"name": c.tool, "args": c.arguments}} for c in step.calls)
        return {"role": "model", "parts": [{"text": step.text}, *calls]}

    def _response(self, candidate: Json, reply_id: str) -> Json:
        return {
            "candidates": [candidate | {"index": 0}],
            "usageMetadata": {"promptTokenCount": 900, "candidatesTokenCount": 90},
            "modelVersion": MODEL,
            "responseId": reply_id,
        }


CHAT = Chat()
APIS: tuple[Api, ...] = (CHAT, Anthropic(), Responses(), Gemini())
