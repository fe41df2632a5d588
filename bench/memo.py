"""The `memo` section: how many requests resume from a known state, as more conversations take turns."""

from pathlib import Path

from . import servers
from .apis import APIS, encode
from .conversations import Author, Conversation, Shape
from .report import size, table
from .traffic import Upstream

FLEETS = (2500, 3500, 5000, 10_000)
STEPS = 40
# The first round fills the memo, and only the last one is counted.
ROUNDS = 4


async def _measure(binary: Path, count: int, run: Conversation) -> list[str]:
    api = APIS[0]
    async with Upstream().listening() as upstream:
        with servers.loopfuse(binary, upstream.port) as proxy:
            client = await upstream.client(proxy)
            hits_before = 0.0
            for done in range(STEPS - ROUNDS, STEPS):
                hits_before = proxy.count("memo_lookups_total", '"hit"')
                history, reply = run.first(done), encode(api.reply(run.steps[done], f"reply_{done}"))
                for number in range(count):
                    await client.call(api.request(history.named(number)), reply)
            hits = proxy.count("memo_lookups_total", '"hit"') - hits_before
            return [f"{count:,}", f"{hits / count:.0%}", size(proxy.resident())]


async def run(binary: Path) -> None:
    conversation = Author(seed=9).conversation(Shape(steps=STEPS, result_bytes=200))
    rows = [await _measure(binary, count, conversation) for count in FLEETS]
    table("The memo", ("Active conversations", "Hits", "Resident size"), rows)
