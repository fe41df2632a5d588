"""The `edge` section: many streams and requests to an upstream behind TLS, which also offers HTTP/2."""

import asyncio
from pathlib import Path

from . import servers
from .apis import APIS, encode
from .conversations import Author, Conversation, Shape, Step
from .memory import stream_at_once
from .report import table
from .servers import Server
from .traffic import Upstream

STREAMS = 2000
AGENTS = 80
REQUESTS_EACH = 100


async def _work(upstream: Upstream, proxy: Server, number: int, conversation: Conversation) -> None:
    api = APIS[number % len(APIS)]
    client = await upstream.client(proxy)
    for index in range(REQUESTS_EACH):
        name = f"{number}_{index}"
        await client.call(api.request(conversation.named(name)), encode(api.reply(Step("It is done."), name)))


async def run(binary: Path) -> None:
    conversation = Author(seed=8).conversation(Shape(steps=5))
    async with Upstream().listening() as upstream:
        with (
            servers.nginx_edge(upstream.port) as (edge, certificate),
            servers.loopfuse(binary, edge.port, ca_file=certificate) as proxy,
        ):

            def row(load: str, before: float) -> list[str]:
                answered = proxy.count("requests_total", 'outcome="ok"') - before
                return [load, f"{answered:,.0f}", f"{proxy.count('requests_total', '_error'):.0f}"]

            await stream_at_once(upstream, proxy, STREAMS, conversation)
            rows = [row(f"{STREAMS:,} streams, all open at once", 0)]
            await asyncio.gather(*(_work(upstream, proxy, number, conversation) for number in range(AGENTS)))
            rows.append(row(f"{AGENTS * REQUESTS_EACH:,} requests from {AGENTS} agents", STREAMS))
    table("Through a TLS nginx", ("Load", "Answered", "Errors"), rows)
