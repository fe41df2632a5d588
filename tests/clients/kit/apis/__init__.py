"""One module per API: requests into histories, and replies into bodies and stream events."""

from collections.abc import Iterator
from typing import Protocol

from kit.apis import anthropic, chat, gemini, responses
from kit.model import Api, Entry, Json, Reply, Request


class Dialect(Protocol):
    def previous(self, body: Json) -> str | None:
        """The id of the reply up to which the provider holds the history."""

    def read(self, body: Json, held: list[Entry]) -> list[Entry]:
        """The whole history. Raises `Refusal` for what the real provider rejects."""

    def whole(self, request: Request, reply: Reply) -> Json: ...

    def events(self, request: Request, reply: Reply) -> Iterator[bytes]: ...


DIALECTS: dict[Api, Dialect] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
}

_SUFFIXES: dict[str, Api] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/v1/messages": "anthropic",
    ":streamRawPredict": "anthropic",
    ":generateContent": "gemini",
    ":streamGenerateContent": "gemini",
}


def api_of(path: str) -> Api | None:
    return next((api for suffix, api in _SUFFIXES.items() if path.endswith(suffix)), None)
