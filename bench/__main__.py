"""Measures loopfuse on loopback and prints Markdown tables. Needs Linux, nginx, openssl and wrk.

sections (all of them by default):
  cost     CPU per request and per streamed event beside nginx, to a plain and a TLS upstream
  memo     the memo's hits as more conversations take turns
  scaling  time and memory at 1, 10 and 100 times the usual size; stalls of other streams
  cores    throughput with one worker and with two
  memory   resident size when idle and with up to 2,000 open streams
  edge     2,000 streams at once and 8,000 requests through a TLS nginx
  long     resident size over a million requests in sessions with budgets and loops (takes minutes)
"""

import argparse
import asyncio
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from . import cost, edge, load, memo, memory, scaling
from .report import BenchError, machine

ROOT = Path(__file__).resolve().parents[1]
SECTION_SECONDS = 300

SECTIONS: dict[str, Callable[[Path, int], None]] = {
    "cost": lambda binary, _: asyncio.run(asyncio.wait_for(cost.run(binary), SECTION_SECONDS)),
    "memo": lambda binary, _: asyncio.run(asyncio.wait_for(memo.run(binary), SECTION_SECONDS)),
    "scaling": lambda binary, _: asyncio.run(asyncio.wait_for(scaling.run(binary), SECTION_SECONDS)),
    "cores": lambda binary, _: load.cores(binary),
    "memory": lambda binary, _: asyncio.run(asyncio.wait_for(memory.run(binary), SECTION_SECONDS)),
    "edge": lambda binary, _: asyncio.run(asyncio.wait_for(edge.run(binary), SECTION_SECONDS)),
    "long": load.long_run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--binary", type=Path, help="default: a release build, made now")
    parser.add_argument("--requests", type=int, default=1_000_000, help="length of `long` (default: %(default)s)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in SECTIONS]:
        parser.error(f"no section is named {unknown[0]}; choose from {', '.join(SECTIONS)}")
    if arguments.requests < load.FEWEST_REQUESTS:
        parser.error(f"--requests must be {load.FEWEST_REQUESTS} or more")
    if missing := [tool for tool in ("nginx", "openssl", "wrk") if not shutil.which(tool)]:
        parser.error(f"not on PATH: {', '.join(missing)}")
    if arguments.binary and not arguments.binary.is_file():
        parser.error(f"--binary: {arguments.binary} is not a file")
    return arguments


def build() -> Path:
    if subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT).returncode:
        raise BenchError("the release build failed")
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "loopfuse"


def main() -> None:
    arguments = parse_arguments()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        binary = (arguments.binary or build()).resolve()
        print(f"{machine()}\n", flush=True)
        for name in arguments.sections or SECTIONS:
            SECTIONS[name](binary, arguments.requests)
    except TimeoutError:
        sys.exit("error: a request or a reply did not get through the proxy in time")
    except (BenchError, OSError, EOFError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
