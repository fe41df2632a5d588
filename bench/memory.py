"""The `memory` section: resident size when idle and with many open streams."""

import asyncio
from pathlib import Path

from . import servers
from .apis import APIS, Stream
from .conversations import Author, Conversation, Shape
from .report import BenchError, size, table
from .servers import Loopfuse, Server
from .traffic import OpenStream, Upstream

# How many streams are open, and the shape of each one's request.
FLEETS = (
    (2000, Shape(steps=36)),
    (2000, Shape(steps=40, result_bytes=32_000)),
    (500, Shape(steps=40, result_bytes=125_000)),
)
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


async def stream_at_once(upstream: Upstream, proxy: Loopfuse, count: int, conversation: Conversation) -> None:
    """Opens `count` streams in all four APIs, and ends none until each has had all its events."""
    author = Author(seed=5)
    streams: list[tuple[OpenStream, Stream]] = []
    for first in range(0, count, OPENED_AT_ONCE):
        streams += await asyncio.gather(
            *(
                _open(upstream, proxy, number, conversation, author.deltas(EVENTS))
                for number in range(first, first + OPENED_AT_ONCE)
            )
        )
    for index in range(1, EVENTS):
        await asyncio.gather(*(one.relay(stream.deltas[index]) for one, stream in streams))
    if (counted := proxy.count("open_streams")) != count:
        raise BenchError(f"loopfuse counts {counted:.0f} open streams, not {count}")
    await asyncio.gather(*(one.end(stream.ending) for one, stream in streams))


async def _measure(binary: Path, count: int, shape: Shape) -> list[str]:
    conversation = Author(seed=5).conversation(shape)
    request_size = size(len(APIS[0].request(conversation).body))
    async with Upstream().listening() as upstream:
        with servers.loopfuse(binary, upstream.port) as proxy:
            await asyncio.sleep(SETTLE_SECONDS)
            idle = proxy.resident()
            await stream_at_once(upstream, proxy, count, conversation)
            not_kept = proxy.count("requests_not_kept_total")
            return [f"{count:,}", request_size, size(idle), size(proxy.peak_resident()), f"{not_kept:,.0f}"]


async def run(binary: Path) -> None:
    rows = [await _measure(binary, count, shape) for count, shape in FLEETS]
    table("Memory", ("Open streams", "Each request", "Idle", "Peak resident size", "Requests not kept"), rows)
