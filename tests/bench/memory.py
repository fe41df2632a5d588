"""The `memory` section: resident size when idle and with many open streams."""

import asyncio
from pathlib import Path

from . import servers
from .apis import APIS, Stream
from .conversations import Author, Conversation, Shape
from .report import BenchError, size, table
from .servers import Server
from .traffic import OpenStream, Upstream

STREAMS = 2000
OPENED_AT_ONCE = 50
EVENTS = 25
SETTLE_SECONDS = 1


async def _open(
    upstream: Upstream, proxy: Server, number: int, conversation: Conversation, deltas: list[str]
) -> tuple[OpenStream, Stream]:
    api = APIS[number % len(APIS)]
    stream = api.stream(deltas, f"reply_{number}")
    client = await upstream.client(proxy)
    return await client.open(api.request(conversation.named(number), stream=True), stream), stream


async def run(binary: Path) -> None:
    author = Author(seed=5)
    conversation = author.conversation(Shape(steps=36))
    request_size = size(len(APIS[0].request(conversation).body))
    async with Upstream().listening() as upstream:
        with servers.loopfuse(binary, upstream.port) as proxy:
            await asyncio.sleep(SETTLE_SECONDS)
            rows = [["Idle", size(proxy.resident())]]

            streams: list[tuple[OpenStream, Stream]] = []
            for first in range(0, STREAMS, OPENED_AT_ONCE):
                streams += await asyncio.gather(
                    *(
                        _open(upstream, proxy, number, conversation, author.deltas(EVENTS))
                        for number in range(first, first + OPENED_AT_ONCE)
                    )
                )
            for index in range(1, EVENTS):
                await asyncio.gather(*(one.relay(stream.deltas[index]) for one, stream in streams))
            if (counted := proxy.count("open_streams")) != STREAMS:
                raise BenchError(f"loopfuse counts {counted:.0f} open streams, not {STREAMS}")
            state = f"{STREAMS:,} open streams of {request_size} requests"
            rows.append([state, size(proxy.resident())])

            await asyncio.gather(*(one.end(stream.ending) for one, stream in streams))
            rows.append(["Peak, from the first stream to the last", size(proxy.peak_resident())])
    table("Memory", ("State", "Resident size"), rows)
