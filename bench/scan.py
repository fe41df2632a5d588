#!/usr/bin/env python3
"""Times `loopfuse scan` on a gigabyte of made-up Claude Code logs: bench/scan.py BINARY."""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

SESSIONS, STEPS, LINES = 400, 400, 84


def session(chance: random.Random) -> str:
    """One healthy session, in which `@` stands for its id."""
    words = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(3, 9))) for _ in range(9999)]

    def line(kind: str, message: dict[str, Any]) -> str:
        fields = {"type": kind, "sessionId": "@", "timestamp": "2026-01-02T00:00:00Z"}
        return json.dumps({**fields, "message": message}) + "\n"

    lines = [line("user", {"content": "Read the project."})]
    for step in range(STEPS):
        call = {"type": "tool_use", "id": f"c{step}", "name": "Bash"}
        blocks = [{**call, "input": {"command": f"cat src/{chance.choice(words)}.rs"}}]
        usage = {"input_tokens": 900, "cache_read_input_tokens": 900 * step, "output_tokens": 50}
        reply = {"id": f"@{step}", "model": "claude-sonnet-4-5", "usage": usage, "content": blocks}
        text = "\n".join(" ".join(chance.choices(words, k=10)) for _ in range(LINES))
        result = {"type": "tool_result", "tool_use_id": f"c{step}", "content": text}
        lines += [line("assistant", reply), line("user", {"content": [result]})]
    return "".join(lines)


def main() -> None:
    log = session(random.Random(1))
    with tempfile.TemporaryDirectory() as folder:
        size = sum(
            Path(folder, f"{number}.jsonl").write_text(log.replace("@", f"s{number}-")) for number in range(SESSIONS)
        )
        start = time.monotonic()
        subprocess.run([sys.argv[1], "scan", folder], env={}, check=True)
        seconds = time.monotonic() - start
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, memory = used.ru_utime + used.ru_stime, used.ru_maxrss / 1000
    print(f"{size / 1e9:.2f} GB: {seconds:.1f} s, {cpu:.1f} s of CPU, {memory:.0f} MB")


if __name__ == "__main__":
    main()
