"""What the benchmark prints."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path


class BenchError(Exception):
    """A measurement could not be made, or would mislead."""


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    nginx = subprocess.run(["nginx", "-v"], capture_output=True, text=True).stderr
    processor = model[1] if model else platform.machine()
    cores = len(os.sched_getaffinity(0))
    return f"Machine: {cores} cores of {processor}, Linux, {nginx.partition(': ')[2].strip()}."


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Prints a Markdown table, each row as soon as it is measured."""
    print(f"### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)


def size(count: float) -> str:
    return f"{count / 1e6:.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} KB"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
