"""Runs a dozen small tasks with a local model, directly and through loopfuse with each config.

    python3 -m bench.rescue target/release/loopfuse --model NAME [--config FILE ...] [--stuck]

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

from . import tasks
from .model import Json, Model, call, post
from .tasks import Task

# An agent's own limit, which is all that ends a loop without the proxy.
MOST_STEPS = 10
# The repeats that bring the redirect rung.
STUCK_AFTER = 5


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


def attempt(task: Task, base_url: str, repeats: int, steps: int) -> str:
    """How the task ends within `steps`, after the trap has been walked into `repeats` times."""
    messages: list[Json] = [{"role": "user", "content": task.prompt}]

    def run(message: Json) -> str:
        made = message["tool_calls"][0]
        result = task.run(made["function"]["name"], json.loads(made["function"]["arguments"]))
        messages.extend([message, {"role": "tool", "tool_call_id": made["id"], "content": result}])
        return result

    schemas: Json = {name: {"properties": {key: {} for key in task.parameters(name)}} for name in task.tools}
    tools = [{"type": "function", "function": {"name": name, "parameters": it}} for name, it in schemas.items()]
    for number in range(repeats):
        run(call(number, *task.trap))
    for _ in range(steps):
        request = json.dumps({"model": "local", "temperature": 0, "tools": tools, "messages": messages})
        try:
            message = post(f"{base_url}/chat/completions", request)["choices"][0]["message"]
        except urllib.error.HTTPError as error:
            if error.code != 403:
                raise
            return "halted"
        if "tool_calls" not in message:
            return "halted" if message["content"].startswith("[loopfuse] Halted") else "gave up"
        result = run(message)
        print(f"    {message['tool_calls'][0]['function']} -> {result}", file=sys.stderr)
        if result == tasks.SOLVED:
            return "solved"
    if steps > 1:
        return "out of steps"
    return "failed again" if result.startswith("Error") else "moved on"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--model", required=True, help="the model's name in Ollama")
    parser.add_argument("--port", type=int, default=11434, help="Ollama's port")
    parser.add_argument(
        "--config", type=Path, nargs="+", default=[], help="compare these, in place of none and default"
    )
    parser.add_argument("--stuck", action="store_true", help="begin in the loop, and ask for one step only")
    args = parser.parse_args()

    model = Model(args.port, args.model)
    with contextlib.ExitStack() as stack:
        urls = {} if args.config else {"direct": f"{model.url}/v1"}
        for config in args.config or [None]:
            name = config.stem if config else "loopfuse"
            urls[name] = stack.enter_context(proxy(args.binary.resolve(), model.url, config))
        endings: dict[str, Counter[str]] = {name: Counter() for name in urls}
        tokens: Counter[str] = Counter()
        for index in range(len(tasks.fresh())):
            for name, url in urls.items():
                task, before = tasks.fresh()[index], model.tokens
                ending = attempt(task, url, STUCK_AFTER, 1) if args.stuck else attempt(task, url, 0, MOST_STEPS)
                endings[name][ending] += 1
                tokens[name] += model.tokens - before
                print(f"{task.prompt:36} {name:10} {ending:14} {model.tokens - before:6} tokens", flush=True)
    for name, counts in endings.items():
        print(f"{name}: {', '.join(f'{n} {ending}' for ending, n in counts.most_common())}; {tokens[name]} tokens")


if __name__ == "__main__":
    main()
