"""The `cost` section: CPU per request and per streamed event, beside nginx."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean, median

from . import browsing, servers
from .apis import APIS, CHAT, Api, CachingAnthropic, Request, Stream, encode
from .conversations import Author, Conversation, Json, Step
from .report import duration, size, table
from .servers import Loopfuse, Server
from .traffic import Client, Upstream

ROUNDS = 11
SMALL_REQUESTS = 60
COLD_REQUESTS = 10
STREAM_EVENTS = 300
SCREENSHOT_BYTES = 150_000
COLUMNS = ("Workload", "API", "Mean request", "Upstream", "nginx", "loopfuse", "Ratio", "Memo hits")

Batch = list[tuple[Request, bytes | Stream]]
Workload = Callable[[Api, Author], Batch]

_reply_ids = (f"reply_{number}" for number in itertools.count())


def _reply(api: Api, step: Step) -> bytes:
    return encode(api.reply(step, next(_reply_ids)))


def small(api: Api, author: Author) -> Batch:
    return [
        (api.request(Conversation(author.prose(130))), _reply(api, Step(author.prose(20))))
        for _ in range(SMALL_REQUESTS)
    ]


def agent(api: Api, author: Author, tools: Sequence[Json] = ()) -> Batch:
    run = author.conversation()
    return [(api.request(run.first(done), tools=tools), _reply(api, step)) for done, step in enumerate(run.steps)]


def cold(api: Api, author: Author) -> Batch:
    return [(api.request(author.conversation()), _reply(api, Step(author.prose(20)))) for _ in range(COLD_REQUESTS)]


def browser(api: Api, author: Author, screenshot_bytes: int = 0) -> Batch:
    return [(request, _reply(api, step)) for request, step in browsing.run(author, screenshot_bytes)]


def stream(api: Api, author: Author) -> Batch:
    request = api.request(Conversation(author.prose(300)), stream=True)
    return [(request, api.stream(author.deltas(STREAM_EVENTS), next(_reply_ids)))]


@dataclass(frozen=True)
class Contest:
    upstream: Upstream
    transport: str
    nginx: Server
    proxy: Loopfuse

    async def row(self, api: Api, batches: list[Batch]) -> list[str]:
        """The proxies take turns at each batch, so that the machine's drift hits both alike."""
        clients = {server: await self.upstream.client(server) for server in (self.nginx, self.proxy)}
        costs: dict[Server, list[float]] = {server: [] for server in clients}
        hits_before, all_before = self._lookups()
        for batch in batches:
            for server, client in clients.items():
                before = server.cpu_seconds()
                units = await play(client, batch)
                costs[server].append((server.cpu_seconds() - before) / units)
        hits, lookups = self._lookups()
        hits, lookups = hits - hits_before, lookups - all_before
        # The first round warms up connections and caches.
        ours, theirs = costs[self.proxy][1:], costs[self.nginx][1:]
        return [
            api.name,
            size(mean(len(request.body) for batch in batches for request, _ in batch)),
            self.transport,
            duration(median(theirs)),
            duration(median(ours)),
            f"{median(a / b for a, b in zip(ours, theirs, strict=True)):.2f}",
            f"{hits / lookups:.0%}" if lookups else "-",
        ]

    def _lookups(self) -> tuple[float, float]:
        metric = "memo_lookups_total"
        return self.proxy.count(metric, '"hit"'), self.proxy.count(metric)


async def play(client: Client, batch: Batch) -> int:
    """Returns how many requests there were, or for streams how many events."""
    units = 0
    for request, reply in batch:
        if isinstance(reply, bytes):
            await client.call(request, reply)
            units += 1
        else:
            flowing = await client.open(request, reply)
            for event in reply.deltas[1:]:
                await flowing.relay(event)
            await flowing.end(reply.ending)
            units += len(reply.deltas)
    return units


async def run(binary: Path) -> None:
    author = Author(seed=1)
    workloads: list[tuple[str, Workload, Sequence[Api]]] = [
        ("small", small, APIS),
        ("agent", agent, APIS),
        ("agent, moving `cache_control`", agent, [CachingAnthropic()]),
        ("agent, 50 KB of tools last", partial(agent, tools=author.tools(50)), APIS),
        ("cold", cold, APIS),
        ("browser", browser, [CHAT]),
        ("browser, with screenshots", partial(browser, screenshot_bytes=SCREENSHOT_BYTES), [CHAT]),
        ("stream, per event", stream, APIS),
    ]
    rows = []
    async with Upstream().listening() as upstream:
        with (
            servers.nginx_relay(upstream.port) as nginx,
            servers.loopfuse(binary, upstream.port) as proxy,
            servers.nginx_edge(upstream.port) as (edge, certificate),
            servers.nginx_relay(edge.port, "https") as tls_nginx,
            servers.loopfuse(binary, edge.port, ca_file=certificate) as tls_proxy,
        ):
            contests = [Contest(upstream, "plain", nginx, proxy), Contest(upstream, "TLS", tls_nginx, tls_proxy)]
            for name, workload, apis in workloads:
                for api in apis:
                    batches = [workload(api, author) for _ in range(1 + ROUNDS)]
                    rows += [[name, *await contest.row(api, batches)] for contest in contests]
    table("CPU beside nginx", COLUMNS, rows)
