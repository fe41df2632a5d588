"""The `cores` and `long` sections, in which wrk is the client and nginx the upstream."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from . import servers
from .apis import APIS, encode
from .conversations import Author, Call, Conversation, Shape, Step
from .report import BenchError, size, table
from .servers import HOST, Loopfuse

SCRIPT = Path(__file__).with_name("load.lua")
NAME = "@name@"
CONNECTIONS = 16

CORES_ROUNDS = 3
CORES_SECONDS = 3

STEPS = 10
# The last of those steps are one step again and again, which draws a warning.
REPEATS = 3
SAMPLES = 10
FEWEST_REQUESTS = 10_000
# Requests a second below which the long run is given up.
SLOWEST_RATE = 500
POLL_SECONDS = 0.1


@contextmanager
def _loaded(
    binary: Path, histories: Sequence[Conversation], seconds: int, workers: int = 0, *, fills_tables: bool = False
) -> Iterator[Loopfuse]:
    """loopfuse under full load for at most `seconds`. Each conversation sends all `histories`."""
    replies = {api.path: encode(api.reply(Step("It is done."), "$request_id")) for api in APIS}
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.nginx_model(replies) as model,
        servers.loopfuse(binary, model.port, workers, fills_tables=fills_tables) as proxy,
    ):
        for index, api in enumerate(APIS):
            for step, history in enumerate(histories):
                request = api.request(history.named(NAME))
                lines = [request.path.encode(), *request.body.split(NAME.encode())]
                Path(folder, f"{index}-{step}").write_bytes(b"\n".join(lines))
        command = ["wrk", "-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", str(SCRIPT)]
        command += [f"http://{HOST}:{proxy.port}", "--", str(len(APIS)), str(len(histories))]
        with servers.child(command, folder):
            yield proxy


def _served(proxy: Loopfuse) -> float:
    return proxy.count("requests_total", 'outcome="ok"')


def _throughput(binary: Path, history: Conversation, workers: int) -> tuple[float, float]:
    """Requests a second, and the cores that loopfuse kept busy."""
    with _loaded(binary, [history], 10 * CORES_SECONDS, workers) as proxy:
        time.sleep(0.5)
        served, cpu, began = _served(proxy), proxy.cpu_seconds(), time.monotonic()
        time.sleep(CORES_SECONDS)
        served, cpu = _served(proxy) - served, proxy.cpu_seconds() - cpu
        elapsed = time.monotonic() - began
    if not served:
        raise BenchError("wrk got no request through")
    return served / elapsed, cpu / elapsed


def cores(binary: Path) -> None:
    history = Author(seed=6).conversation()
    runs: dict[int, list[tuple[float, float]]] = {1: [], 2: []}
    for _ in range(CORES_ROUNDS):
        for workers, results in runs.items():
            results.append(_throughput(binary, history, workers))
    rates = {workers: median(rate for rate, _ in results) for workers, results in runs.items()}
    rows = [
        [
            str(workers),
            f"{rates[workers]:,.0f}",
            f"{rates[workers] / rates[1]:.2f}",
            f"{median(busy for _, busy in results):.2f}",
        ]
        for workers, results in runs.items()
    ]
    columns = ("Workers", "Cold requests a second", "Speed-up", "Cores that loopfuse got")
    table("Throughput", columns, rows)


def _samples(proxy: Loopfuse, requests: int, deadline: float) -> Iterator[list[str]]:
    for sample in range(1, SAMPLES + 1):
        due = requests * sample // SAMPLES
        while _served(proxy) < due:
            if time.monotonic() > deadline:
                raise BenchError(f"loopfuse served fewer than {SLOWEST_RATE} requests a second")
            time.sleep(POLL_SECONDS)
        yield [f"{due:,}", f"{due // STEPS:,}", size(proxy.resident())]


def long_run(binary: Path, requests: int) -> None:
    run = Author(seed=7).conversation(Shape(steps=STEPS - REPEATS, result_bytes=500))
    copies = (Step("", (Call(f"call_{copy}", "bash", {"command": "make"}, "Error 2"),)) for copy in range(REPEATS))
    run = Conversation(run.task, (*run.steps, *copies))
    histories = [run.first(done) for done in range(1, STEPS + 1)]
    seconds = requests // SLOWEST_RATE
    with _loaded(binary, histories, seconds, fills_tables=True) as proxy:
        rows = _samples(proxy, requests, time.monotonic() + seconds)
        table("Memory over a long run", ("Requests", "Conversations", "Resident size"), rows)
