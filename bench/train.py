"""Sends typical traffic through a binary that gathers a profile for the compiler: python -m bench.train BINARY.

`maturin build --pgo` runs this. The compiler makes small whatever never ran, so every usual path should run here.
"""

import asyncio
import gzip
import random
import ssl
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from . import cost, scan, servers
from .apis import APIS, CHAT, CachingAnthropic
from .conversations import Author
from .traffic import Client, Upstream

DEADLINE_SECONDS = 600
# How many batches of each workload go to each API. Few requests are cold, but one would outweigh a hundred others.
MIX: list[tuple[cost.Workload, int]] = [(cost.small, 10), (cost.agent, 10), (cost.cold, 1), (cost.stream, 4)]
BROWSER_RUNS = 3
SDK_HEADERS = (
    b"accept: application/json\r\naccept-encoding: gzip, deflate, br\r\nconnection: keep-alive\r\n"
    b"user-agent: bench/1.0\r\nx-stainless-retry-count: 0\r\nx-session-id: session-%d\r\n"
)


async def play_as_provider(client: Client, batch: cost.Batch) -> None:
    """Hosted providers compress a reply that is not a stream."""
    for request, reply in batch:
        if isinstance(reply, bytes):
            await client.call(request, gzip.compress(reply), headers=b"content-encoding: gzip\r\n")
        else:
            await cost.play(client, [(request, reply)])


async def send_traffic(binary: Path, certificate: servers.Certificate | None) -> None:
    """With a certificate, an SDK calls a hosted provider. Without, a bare client calls a local model."""
    author, tls = Author(seed=2), None
    if certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate.file, certificate.key)
    async with Upstream().listening(tls) as upstream:
        with servers.loopfuse(binary, upstream.port, ca_file=certificate.file if certificate else None) as proxy:
            client = await upstream.client(proxy)
            apis = (*APIS, CachingAnthropic())
            batches = [workload(api, author) for api in apis for workload, count in MIX for _ in range(count)]
            batches += [cost.browser(CHAT, author, size) for size in (0, cost.SCREENSHOT_BYTES) * BROWSER_RUNS]
            for number, batch in enumerate(batches):
                if certificate:
                    await play_as_provider(replace(client, headers=SDK_HEADERS % number), batch)
                else:
                    await cost.play(client, batch)


def scan_a_log(binary: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "session.jsonl").write_text(scan.session(random.Random(2)))
        subprocess.run([binary, "scan", folder], env={}, check=True, stdout=subprocess.DEVNULL)


def main() -> None:
    binary = Path(sys.argv[1]).resolve()
    with servers.certificate() as certificate:
        for front in (None, certificate):
            asyncio.run(asyncio.wait_for(send_traffic(binary, front), DEADLINE_SECONDS))
    scan_a_log(binary)


if __name__ == "__main__":
    main()
