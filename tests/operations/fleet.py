"""Scripted agents that work, loop and recover behind the real proxy."""

import json
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from kit.model import Call, Json, Reply, Request
from kit.proxy import ADMIN_SECRET, Proxy, serve
from kit.upstream import Upstream

MOST_STEPS = 25
DONE = "The work is finished."
# The scripted model reports 100 input and 10 output tokens, so each reply costs 12 cents.
PRICED = {"clients.owner_header": "x-team", "prices": '{"*": {"input": 1000, "output": 2000}}'}


@dataclass(frozen=True)
class Agent:
    """Makes the `opening` calls, then those of `loop` for ever, or until its first note if it `listens`."""

    model: str
    opening: tuple[Call, ...]
    loop: tuple[Call, ...] = ()
    listens: bool = False

    def reply(self, request: Request) -> Reply:
        made = request.texts("call")
        if len(made) < len(self.opening):
            return Reply(calls=(self.opening[len(made)],))
        if not self.loop or made[-1:] == [WAY_OUT.name]:
            return Reply(DONE)
        if self.listens and request.notes:
            return Reply(calls=(WAY_OUT,))
        return Reply(calls=(self.loop[(len(made) - len(self.opening)) % len(self.loop)],))


def reads(*paths: str) -> tuple[Call, ...]:
    return tuple(Call("read_file", {"path": path}) for path in paths)


WAY_OUT = Call("list_files", {"path": "."})
HEALTHY = Agent("gpt-5", reads("README.md", "setup.py", "app/models.py", "app/views.py", "app/urls.py"))
STUCK = Agent("qwen3-coder", reads("Makefile", "README.md", "build.c"), (Call("bash", {"command": "make"}),))
CYCLING = Agent(
    "gpt-5-mini",
    reads("app/parser.py", "tests/parser.py"),
    (Call("edit_file", {"path": "app/parser.py", "old": "a", "new": "b"}), Call("run_tests", {"path": "tests"})),
)
RECOVERING = Agent("gpt-5", reads("docs/index.md", "mkdocs.yml"), (Call("search", {"query": "timeout"}),), listens=True)


class Fleet:
    """A proxy with a scripted model behind it."""

    def __init__(self, proxy: Proxy, upstream: Upstream) -> None:
        self.proxy = proxy
        self._upstream = upstream
        self._runs = 0
        self.headers: dict[str, str] = {}
        self.messages: list[Json] = []

    def by(self, owner: str = "", session: str = "") -> Self:
        """Names the owner and the session of the requests that follow."""
        self.headers = {"x-team": owner, "x-loopfuse-session": session}
        return self

    @classmethod
    @contextmanager
    def start(cls, settings: Mapping[str, str] | None = None) -> Iterator[Self]:
        with Upstream(HEALTHY.reply) as upstream, serve(upstream.url, settings) as proxy:
            yield cls(proxy, upstream)

    def run(self, agent: Agent, steps: int = MOST_STEPS, task: str = "") -> str:
        """Runs a new conversation, on a new task unless one is given, and returns the text that ended it."""
        self._begin(agent)
        self.messages = [{"role": "user", "content": task or f"Work on task {self._runs}."}]
        for _ in range(steps):
            _, body = self.chat({"model": agent.model, "messages": self.messages})
            message = json.loads(body)["choices"][0]["message"]
            if not message.get("tool_calls"):
                return str(message["content"])
            self.messages += [message, *map(_result, message["tool_calls"])]
        return f"still running after {steps} steps"

    def replay(self, calls: Sequence[Call], *, goes_on: bool = False) -> None:
        """Sends one request with `calls` in its history, which is a new one unless it `goes_on` from the last."""
        if not goes_on:
            self._begin(STUCK)
            self.messages = [{"role": "user", "content": f"Work on task {self._runs}."}]
        for call in calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            made = {"id": f"call_{self._runs}_{len(self.messages)}", "type": "function", "function": function}
            self.messages += [{"role": "assistant", "tool_calls": [made]}, _result(made)]
        self.chat({"model": STUCK.model, "messages": self.messages})

    def ask(self, *, stream: bool = False) -> int:
        """Makes one healthy request, and returns its status."""
        self._begin(HEALTHY)
        messages = [{"role": "user", "content": f"Work on task {self._runs}."}]
        return self.chat({"model": HEALTHY.model, "messages": messages, "stream": stream})[0]

    def chat(self, body: Json) -> tuple[int, bytes]:
        tools = [{"type": "function", "function": {"name": WAY_OUT.name, "parameters": {"type": "object"}}}]
        headers = {"authorization": "Bearer dummy-key", "content-type": "application/json"} | self.headers
        data = json.dumps(body | {"tools": tools}).encode()
        return _send(urllib.request.Request(f"{self.proxy.url}/v1/chat/completions", data, headers))

    def admin(self, path: str, body: Json | None = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.proxy.admin_url}/api/{path}", data, {"x-admin-secret": ADMIN_SECRET})
        return json.loads(_send(request)[1])

    def _begin(self, agent: Agent) -> None:
        self._runs += 1
        self._upstream.script = agent.reply
        # The scripted model's cap on calls is meant for one conversation.
        self._upstream.requests.clear()


def _result(call: Json) -> Json:
    function = call["function"]
    return {"role": "tool", "tool_call_id": call["id"], "content": f"{function['name']} saw {function['arguments']}"}


def _send(request: urllib.request.Request) -> tuple[int, bytes]:
    try:
        with urllib.request.urlopen(request, timeout=30) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
