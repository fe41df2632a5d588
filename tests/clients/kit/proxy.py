"""The real binary, serving on free ports."""

import os
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

ADMIN_SECRET = "a-secret-for-tests-only"
# With these settings, a held reply that pauses this long is certain to follow keep-alives.
EAGER_KEEP_ALIVE = {"server.hold_headers": "20ms", "server.keep_alive": "20ms"}
PAUSE = 0.2


@dataclass(frozen=True)
class Proxy:
    url: str
    admin_url: str

    def metrics(self) -> str:
        with urllib.request.urlopen(f"{self.admin_url}/metrics", timeout=30) as response:
            return str(response.read().decode())

    def count(self, metric: str, **labels: str) -> float:
        """The sum of the metric's series that have these labels."""
        wanted = [f'{name}="{value}"' for name, value in labels.items()]
        series = re.findall(rf"^{metric}(\{{.*\}})? (\S+)$", self.metrics(), re.MULTILINE)
        return sum(float(value) for have, value in series if all(pair in have for pair in wanted))


def binary() -> str:
    return os.environ["LOOPFUSE_BIN"]


@contextmanager
def serve(upstream: str, settings: Mapping[str, str] | None = None) -> Iterator[Proxy]:
    """Runs `loopfuse serve`, with settings such as `{"server.keep_alive": "1s"}`."""
    chosen = {"admin.secret": ADMIN_SECRET, **(settings or {})}
    env = {f"LOOPFUSE_{key.upper().replace('.', '__')}": value for key, value in chosen.items()}
    ports = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    command = [binary(), "serve", *ports, "--upstream", upstream]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, env=env | {"HOME": home}, cwd=home, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            assert process.stdout is not None
            yield Proxy(_next_address(process.stdout), _next_address(process.stdout))
        finally:
            process.kill()


def _next_address(output: IO[str]) -> str:
    for line in output:
        if address := re.search(r"http://[\d.]+:\d+", line):
            return address.group()
    raise RuntimeError("loopfuse ended before it printed its address")
