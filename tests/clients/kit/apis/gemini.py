"""Gemini generateContent. Calls have no ids here, so results pair with them by name."""

import json
from collections.abc import Iterator

from kit.apis import sse
from kit.model import OUTPUT_TOKENS, Entry, Json, Refusal, Reply, Request, fragments


def previous(body: Json) -> str | None:
    return None


def read(body: Json, held: list[Entry]) -> list[Entry]:
    history = list(held)
    for content in body["contents"]:
        answers = False
        for part in content["parts"]:
            if call := part.get("functionCall"):
                history.append(Entry("call", call["name"], call["name"]))
            elif result := part.get("functionResponse"):
                history.append(Entry("result", json.dumps(result["response"]), result["name"]))
                answers = True
            elif answers:
                raise Refusal("text follows a function response in one content")
            else:
                from_model = content.get("role") == "model"
                history.append(Entry("text" if from_model else "user", part.get("text", "")))
    return history


def whole(request: Request, reply: Reply) -> Json:
    text = [{"text": reply.text}] if reply.text or not reply.calls else []
    return _response(request, reply, text + _calls(reply), last=True)


def events(request: Request, reply: Reply) -> Iterator[bytes]:
    parts = [{"text": text} for text in fragments(reply.text)] + _calls(reply)
    *earlier, final = parts or [{"text": ""}]
    for part in earlier:
        yield sse.data(_response(request, reply, [part], last=False))
    yield sse.data(_response(request, reply, [final], last=True))


def _calls(reply: Reply) -> list[Json]:
    return [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]


def _response(request: Request, reply: Reply, parts: list[Json], *, last: bool) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    if last:
        candidate["finishReason"] = "STOP"
    return {
        "candidates": [candidate],
        "usageMetadata": _usage(reply),
        "modelVersion": request.model,
        "responseId": f"reply-{request.number}",
    }


def _usage(reply: Reply) -> Json:
    return {
        "promptTokenCount": reply.input_tokens,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": reply.input_tokens + OUTPUT_TOKENS,
    }
