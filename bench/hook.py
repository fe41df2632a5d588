"""What one event of `loopfuse hook` costs late in a long run: python3 bench/hook.py LOOPFUSE"""

import hashlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

STEPS, SAMPLES, SUB_AGENTS = 500, 20, 4


def step(binary: str, home: str, number: int, agent: str = "") -> None:
    """One healthy step: a new command with 40 new lines of output."""
    words = (hashlib.sha256(f"{number} {line}".encode()).hexdigest() for line in range(40))
    output = "\n".join(f"fn {word.translate(str.maketrans('0123456789', 'ghijklmn  '))}" for word in words)
    call = {"tool_name": "Bash", "tool_input": {"command": f"cat src/part_{number}.rs"}, "tool_response": output}
    event = {"hook_event_name": "PostToolBatch", "session_id": "bench", "agent_id": agent, "tool_calls": [call]}
    command = [binary, "hook", "--agent", "claude-code"]
    done = subprocess.run(
        command, input=json.dumps(event), env={"HOME": home}, capture_output=True, text=True, check=True
    )
    assert not done.stdout, done.stdout


def measure(title: str, work: Callable[[int], object], workers: int = 1) -> None:
    def timed(number: int) -> float:
        began = time.monotonic()
        work(number)
        return time.monotonic() - began

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with ThreadPoolExecutor(workers) as pool:
        median = sorted(pool.map(timed, range(SAMPLES)))[SAMPLES // 2]
    cpu = (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / SAMPLES
    print(f"{title}: {cpu * 1000:.1f} ms of CPU, {median * 1000:.1f} ms on the clock")


def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as home:
        measure(
            "starting the program", lambda _: subprocess.run([binary, "--version"], capture_output=True, check=True)
        )
        measure("the first steps", lambda number: step(binary, home, number))
        for number in range(SAMPLES, STEPS):
            step(binary, home, number)
        measure(f"after step {STEPS}", lambda number: step(binary, home, STEPS + number))
        title = f"{SUB_AGENTS} sub-agents at once"
        measure(title, lambda number: step(binary, home, number, str(number % SUB_AGENTS)), SUB_AGENTS)


if __name__ == "__main__":
    main(sys.argv[1])
