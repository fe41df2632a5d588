"""The programs that these checks drive: promtool, Prometheus and Chromium."""

import json
import re
import shutil
import subprocess
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
        raise FileNotFoundError(f"{program} is not on PATH; on Debian, install prometheus and chromium")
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
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find("chromium"), args=["--disable-gpu", "--disable-quic"])
