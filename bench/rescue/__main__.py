"""Runs a dozen small tasks with a local model, directly and through loopfuse with each config.

    python3 -m bench.rescue target/release/loopfuse --model NAME [--config FILE ...] [--cases tuning|set-aside]

Ollama must serve the model on loopback. docs/rescue.md describes the method.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import urllib.error
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from . import cases, tasks
from .cases import Case
from .model import Json, Model, call, post
from .tasks import Task

# An agent's own limit, which is all that ends a loop without the proxy.
MOST_STEPS = 10
# The repeats that bring the redirect rung.
STUCK_AFTER = 5
CASES = {"tuning": cases.TUNING, "set-aside": cases.SET_ASIDE}


@contextlib.contextmanager
def proxy(binary: Path, upstream: str, config: Path | None) -> Iterator[str]:
    """The URL of a loopfuse in front of `upstream`. Under `run` it picks its own port, and ends with its command."""
    options = ["--config", str(config)] if config else []
    command = [str(binary), "run", "--upstream", upstream, *options, "--", "sh", "-c", "echo $OPENAI_BASE_URL; cat"]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with tempfile.TemporaryDirectory() as home:
        environment = {"HOME": home, "PATH": "/usr/bin:/bin"}
        with subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=quiet, text=True) as process:
            assert process.stdout is not None
            yield process.stdout.readline().strip()


def ask(base_url: str, tools: dict[str, list[str]], messages: list[Json]) -> Json:
    """The next reply, given `tools` with their parameters. A halt that comes as an error is made a message."""
    schemas: Json = {name: {"properties": {key: {} for key in keys}} for name, keys in tools.items()}
    declared = [{"type": "function", "function": {"name": name, "parameters": it}} for name, it in schemas.items()]
    request = json.dumps({"model": "local", "temperature": 0, "tools": declared, "messages": messages})
    try:
        message: Json = post(f"{base_url}/chat/completions", request)["choices"][0]["message"]
    except urllib.error.HTTPError as error:
        if error.code != 403:
            raise
        return {"content": "[loopfuse] Halted"}
    return message


def step(message: Json, result: str) -> list[Json]:
    return [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": result}]


def next_step(case: Case, base_url: str) -> str:
    """How good the reply is once the call of `case` has brought the redirect."""
    messages: list[Json] = [{"role": "user", "content": case.prompt}]
    for number in range(STUCK_AFTER):
        messages += step(call(number, case.tool, case.arguments), case.error)
    message = ask(base_url, case.parameters(), messages)
    print(f"    {message.get('tool_calls', [{}])[0].get('function') or message['content']}", file=sys.stderr)
    return case.judge(message)


def attempt(task: Task, base_url: str) -> str:
    """How the whole task ends."""
    messages: list[Json] = [{"role": "user", "content": task.prompt}]
    for _ in range(MOST_STEPS):
        message = ask(base_url, {name: task.parameters(name) for name in task.tools}, messages)
        if "tool_calls" not in message:
            return "halted" if message["content"].startswith("[loopfuse] Halted") else "gave up"
        function = message["tool_calls"][0]["function"]
        result = task.run(function["name"], json.loads(function["arguments"]))
        print(f"    {function} -> {result}", file=sys.stderr)
        if result == tasks.SOLVED:
            return "solved"
        messages += step(message, result)
    return "out of steps"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", required=True, help="the model's name in Ollama")
    parser.add_argument("--port", type=int, default=11434, help="Ollama's port")
    parser.add_argument(
        "--config", type=Path, nargs="+", default=[], help="compare these, in place of none and default"
    )
    parser.add_argument("--cases", choices=CASES, help="judge one step in each of these, in place of whole tasks")
    args = parser.parse_args()

    model = Model(args.port, args.model)
    with contextlib.ExitStack() as stack:
        urls = {} if args.config else {"direct": f"{model.url}/v1"}
        for config in args.config or [None]:
            name = config.stem if config else "loopfuse"
            urls[name] = stack.enter_context(proxy(args.binary.resolve(), model.url, config))
        endings: dict[str, Counter[str]] = {name: Counter() for name in urls}
        tokens: Counter[str] = Counter()
        for index in range(len(CASES[args.cases] if args.cases else tasks.fresh())):
            for name, url in urls.items():
                work, before = CASES[args.cases][index] if args.cases else tasks.fresh()[index], model.tokens
                ending = next_step(work, url) if isinstance(work, Case) else attempt(work, url)
                endings[name][ending] += 1
                tokens[name] += model.tokens - before
                print(f"{work.prompt:40} {name:10} {ending:14} {model.tokens - before:6} tokens", flush=True)
    for name, counts in endings.items():
        print(f"{name}: {', '.join(f'{n} {ending}' for ending, n in counts.most_common())}; {tokens[name]} tokens")


if __name__ == "__main__":
    main()
