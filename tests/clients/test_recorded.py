"""Recorded traffic of real providers crosses the binary byte for byte.

When enforcing, a few failed exchanges are exempt, since their recorder made every message the same.
"""

import json
import lzma
import os
import random
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path

import pytest

from kit.apis import DIALECTS
from kit.model import Json
from kit.proxy import serve
from kit.sandbox import DUMMY_KEY
from kit.upstream import Answer, Server

RECORDINGS = Path(os.environ.get("LOOPFUSE_RECORDINGS", "")) / "data/wire"
EXCHANGES = 1401
# Their recorder replaced every message with one placeholder, so these histories truly repeat.
REPETITIVE = [
    "chat-5df7ef88-00",
    "chat-940d0bf5-00",
    "chat-4adb952d-00",
    "chat-e18ffb2f-00",
    "chat-048ced9d-00",
    "anthropic-f5341dcb-00",
    "gemini-0ab0ed0c-01",
    "gemini-abe3170c-00",
]

pytestmark = pytest.mark.skipif(not RECORDINGS.is_dir(), reason="needs the recordings in LOOPFUSE_RECORDINGS")


@dataclass
class Playback:
    """Answers with the current recording, cut at arbitrary bytes, and notes what arrived."""

    recording: Json = field(default_factory=dict)
    received: list[tuple[str, bytes]] = field(default_factory=list)

    def answer(self, target: str, body: bytes) -> Answer:
        self.received.append((target, body))
        reply = self.recording["response_body"].encode()
        chunks = pieces(reply, random.Random(self.recording["id"]))
        return Answer(self.recording["status"], self.recording["content_type"], chunks)

    def crosses_unchanged(self, recording: Json, proxy: HTTPConnection) -> bool:
        self.recording, self.received = recording, []
        target, body = recording["url_path"], recording["request_body"].encode()
        headers = {"content-type": "application/json", "authorization": f"Bearer {DUMMY_KEY}"}
        proxy.request(recording["method"], target, body, headers)
        reply = proxy.getresponse()
        got = (reply.status, reply.getheader("content-type", ""), reply.read())
        sent = (recording["status"], recording["content_type"], recording["response_body"].encode())
        return self.received == [(target, body)] and got == sent


def pieces(body: bytes, chance: random.Random) -> Iterator[bytes]:
    start = 0
    while start < len(body):
        end = start + chance.randint(1, 2048)
        yield body[start:end]
        start = end


@pytest.fixture(scope="module")
def recordings() -> list[Json]:
    found: list[Json] = []
    for api in DIALECTS:
        with lzma.open(RECORDINGS / f"{api}.jsonl.xz") as lines:
            found.extend(map(json.loads, lines))
    assert len(found) == EXCHANGES
    return found


def play(recordings: list[Json], mode: str) -> tuple[list[str], float]:
    """The ids of the exchanges that were changed, and how many could not be read."""
    playback = Playback()
    with (
        Server(playback.answer) as upstream,
        serve(upstream.url, {"mode": mode}) as proxy,
        closing(HTTPConnection(proxy.url.removeprefix("http://"), timeout=60)) as connection,
    ):
        changed = [one["id"] for one in recordings if not playback.crosses_unchanged(one, connection)]
        # A recording may continue a history that was not recorded.
        lost = proxy.count("loopfuse_uninspected_total", reason="chain")
        return changed, proxy.count("loopfuse_uninspected_total") - lost


@pytest.mark.parametrize("mode", ["observe", "enforce"])
def test_successful_exchanges_are_read_and_cross_unchanged(recordings: list[Json], mode: str) -> None:
    changed, uninspected = play([one for one in recordings if one["status"] < 300], mode)

    assert changed == []
    assert uninspected == 0


@pytest.mark.parametrize(("mode", "expected"), [("observe", []), ("enforce", REPETITIVE)])
def test_failed_exchanges_cross_unchanged(recordings: list[Json], mode: str, expected: list[str]) -> None:
    changed, _ = play([one for one in recordings if one["status"] >= 300], mode)

    assert changed == expected
