"""The `scaling` section: how one request's cost grows, and what it does to other clients."""

import asyncio
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from . import servers
from .apis import CHAT, Request, encode
from .conversations import USUAL, Author, Conversation, Shape, Step
from .report import duration, size, table
from .servers import Server
from .traffic import Upstream

FACTORS = (1, 10, 100)
REPEATS = 5
STREAM_EVENTS = 20_000
EVENT_PAUSE = 0.001
GROWTH_COLUMNS = ("What grows", "Times", "Request", "CPU", "CPU per MB", "Added peak memory")
STALL_COLUMNS = ("Request", "Proxy", "Time to its reply", "Longest gap in the other stream")
REPLY = encode(CHAT.reply(Step("The tests pass now."), "reply"))


def _shapes(factor: int) -> dict[str, Shape]:
    return {
        "bytes per result": replace(USUAL, result_bytes=USUAL.result_bytes * factor),
        "steps": replace(USUAL, steps=USUAL.steps * factor),
        "parallel calls": replace(USUAL, steps=4, parallel_calls=10 * factor),
    }


def _unseen(conversation: Conversation) -> list[Request]:
    return [CHAT.request(conversation.named(number)) for number in range(REPEATS)]


async def _growth(binary: Path, upstream: Upstream, requests: list[Request]) -> list[str]:
    """A fresh process each time, since its peak size cannot be measured twice."""
    with servers.loopfuse(binary, upstream.port, workers=1) as proxy:
        client = await upstream.client(proxy)
        await client.call(CHAT.request(Author(seed=2).conversation(Shape(steps=4))), REPLY)
        resident = proxy.resident()
        costs, peaks = [], []
        for request in requests:
            before = proxy.cpu_seconds()
            await client.call(request, REPLY)
            costs.append(proxy.cpu_seconds() - before)
            peaks.append(proxy.peak_resident())
    length, cpu = len(requests[0].body), median(costs)
    return [size(length), duration(cpu), duration(cpu / length * 1e6), size(peaks[0] - resident)]


async def _stall(proxy: Server, upstream: Upstream, requests: list[Request]) -> list[str]:
    """Sends each request while another client's stream gets an event every millisecond."""
    stream = CHAT.stream(Author(seed=3).deltas(STREAM_EVENTS), "reply")
    listener, sender = await upstream.client(proxy), await upstream.client(proxy)
    flowing = await listener.open(CHAT.request(Conversation("Explain it."), stream=True), stream)
    events = iter(stream.deltas[1:])
    durations, longest_gaps = [], []
    for request in requests:
        arrivals = [time.perf_counter()]
        call = asyncio.create_task(sender.call(request, REPLY))
        for event in events:
            await asyncio.sleep(EVENT_PAUSE)
            await flowing.relay(event)
            arrivals.append(time.perf_counter())
            if call.done():
                break
        await call
        durations.append(arrivals[-1] - arrivals[0])
        longest_gaps.append(max(later - earlier for earlier, later in pairwise(arrivals)))
    await flowing.end(stream.ending)
    return [duration(median(durations)), duration(median(longest_gaps))]


async def run(binary: Path) -> None:
    author = Author(seed=4)
    growth, stalls = [], []
    async with Upstream().listening() as upstream:
        for name in _shapes(1):
            for factor in FACTORS:
                requests = _unseen(author.conversation(_shapes(factor)[name]))
                growth.append([name, str(factor), *await _growth(binary, upstream, requests)])
        with (
            servers.nginx_relay(upstream.port) as nginx,
            servers.loopfuse(binary, upstream.port, workers=1) as proxy,
        ):
            for factor in FACTORS:
                requests = _unseen(author.conversation(_shapes(factor)["steps"]))
                for name, server in (("nginx", nginx), ("loopfuse", proxy)):
                    measured = await _stall(server, upstream, requests)
                    stalls.append([size(len(requests[0].body)), name, *measured])
    table("Growth with the size of a request", GROWTH_COLUMNS, growth)
    table("Another client's stream during a large request", STALL_COLUMNS, stalls)
