"""What the scripted model reads and says, in terms that fit every API."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Api = Literal["chat", "responses", "anthropic", "gemini"]
Kind = Literal["system", "user", "text", "call", "result"]

OUTPUT_TOKENS = 10


class Refusal(Exception):
    """A request that a real provider would not accept."""


@dataclass(frozen=True)
class Entry:
    """One part of a history. `text` is the model's; a call and its result share an `id`."""

    kind: Kind
    text: str
    id: str = ""


@dataclass(frozen=True)
class Call:
    """A tool call. Text in place of an object makes it a Responses custom tool call."""

    name: str
    arguments: Json | str
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    """One model reply. `pause` is the seconds of silence between its headers and its body."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    pause: float = 0
    input_tokens: int = 100


@dataclass
class Request:
    """One model call, with any history that the provider holds put back in front."""

    api: Api
    number: int
    body: Json
    model: str
    stream: bool
    history: list[Entry] = field(default_factory=list)

    def texts(self, *kinds: Kind) -> list[str]:
        return [entry.text for entry in self.history if entry.kind in kinds]

    def call_id(self, index: int) -> str:
        return f"call_{self.number}_{index}"

    @property
    def notes(self) -> int:
        """How many notes the proxy has put before the model."""
        return sum(text.count("[loopfuse]") for text in self.texts("user", "result"))


Script = Callable[[Request], Reply]


def text_of(content: Any) -> str:
    """The text of a content value in string or block form."""
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    return str(content or "")


def fragments(text: str, size: int = 24) -> Iterator[str]:
    return (text[start : start + size] for start in range(0, len(text), size))


def digest(history: list[Entry]) -> str:
    return hashlib.sha256(repr(history).encode()).hexdigest()


def check_pairing(history: list[Entry]) -> None:
    """Refuses a history unless each call's result comes directly after the reply that made it."""
    waiting: list[str] = []
    for entry in history:
        if entry.kind == "call":
            waiting.append(entry.id)
        elif entry.kind == "result":
            if entry.id not in waiting:
                raise Refusal(f"the result {entry.id!r} answers no call")
            waiting.remove(entry.id)
        elif entry.kind != "text" and waiting:
            raise Refusal(f"a {entry.kind} message comes before the results of {waiting}")
    if waiting:
        raise Refusal(f"the calls {waiting} have no results")
