"""The programs that these checks drive: promtool, Prometheus, Redis, a gateway and Chromium."""

import http.client
import itertools
import json
import re
import shutil
import socket
import subprocess
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml
from playwright.sync_api import Browser, sync_playwright

ROOT = Path(__file__).parents[2]
DASHBOARDS = ROOT / "dashboards"
COMPOSE = ROOT / "config" / "compose"


def find(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise FileNotFoundError(
            f"{program} is not on PATH; Debian has it in prometheus, redis-server, chromium or pngquant"
        )
    return path


def promtool(*arguments: str | Path, text: str = "") -> None:
    done = subprocess.run([find("promtool"), *arguments], input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.1)


@dataclass(frozen=True)
class Prometheus:
    url: str

    def get(self, path: str, parameters: dict[str, str]) -> Any:
        with urllib.request.urlopen(
            f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}", timeout=30
        ) as got:
            return json.load(got)["data"]

    def values(self, query: str) -> list[float]:
        return [float(series["value"][1]) for series in self.get("query", {"query": query})["result"]]

    def await_scrapes(self, count: int) -> None:
        """Waits until this many more scrapes have succeeded."""

        def scrapes() -> float:
            return sum(self.values("sum_over_time(up[1h])"))

        before = scrapes()
        wait_until("a scrape", lambda: scrapes() >= before + count)


@contextmanager
def prometheus(target: str, folder: Path) -> Iterator[Prometheus]:
    """Runs Prometheus with the Compose file's settings, but scraping `target` and more often."""
    settings = yaml.safe_load((COMPOSE / "prometheus.yml").read_text())
    settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings["scrape_configs"][0]["static_configs"] = [{"targets": [target]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    shutil.copy(DASHBOARDS / "alerts.yml", folder)
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"]
    log = folder / "log"
    with log.open("w") as errors, subprocess.Popen([find("prometheus"), *flags], cwd=folder, stderr=errors) as process:
        try:
            wait_until(f"Prometheus to start (see {log})", lambda: "Server is ready" in log.read_text())
            address = re.findall(r'"Listening on".* address=(\S+)', log.read_text())[0]
            yield Prometheus(f"http://{address}")
        finally:
            process.kill()


@contextmanager
def redis() -> Iterator[str]:
    """Runs an empty Redis, and gives its URL."""
    with socket.socket() as reservation:
        # Bound but never listening: Redis can bind the port too, and nobody else is given it meanwhile.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        command = [find("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout is not None
                assert any("Ready to accept" in line for line in process.stdout)
                yield f"redis://127.0.0.1:{port}"
            finally:
                process.kill()


@contextmanager
def gateway(prefix: str, replicas: Sequence[str]) -> Iterator[str]:
    """Serves the `replicas` in turn under the path `prefix` and nowhere else, and gives the address."""
    hosts = itertools.cycle(url.removeprefix("http://") for url in replicas)

    class Handler(BaseHTTPRequestHandler):
        def relay(self) -> None:
            if not self.path.startswith(f"{prefix}/"):
                self.send_error(404)
                return
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            with closing(http.client.HTTPConnection(next(hosts), timeout=30)) as connection:
                connection.request(self.command, self.path.removeprefix(prefix), body, dict(self.headers))
                answer = connection.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/"
        finally:
            server.shutdown()


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find("chromium"), args=["--disable-gpu", "--disable-quic"])
