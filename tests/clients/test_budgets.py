"""Real agents under `loopfuse run --max-cost`: a fan-out, compactions and an outer loop all end at the cap."""

import shlex
from collections.abc import Sequence
from dataclasses import replace

import pytest

from kit.agents import CLAUDE_CODE, CODEX, Agent
from kit.model import Call, Reply, Request
from kit.proxy import binary
from kit.sandbox import Run, Sandbox, installed
from kit.scripts import DONE, TASK
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

HALTED = 3
SUB_AGENTS = 200
PART = "Look into part"
# Each reply has ten output tokens, and so costs one dollar.
PRICES = "prices.'*' = { input = 0, output = 100_000 }\n"


def command(agent: Agent) -> list[str]:
    return [installed(*agent.program), *agent.start, TASK]


def in_a_loop(agent: Agent) -> list[str]:
    """Codex is found by name, since that is how a script's Codex is pointed at the proxy."""
    program, *arguments = command(agent)
    return ["sh", "-c", f"for _ in $(seq 40); do {shlex.join([program.rpartition('/')[2], *arguments])}; done"]


def run(agent: Agent, sandbox: Sandbox, upstream: Upstream, flags: Sequence[str], what: Sequence[str]) -> Run:
    for name, text in {**agent.files, "prices.toml": PRICES}.items():
        sandbox.write(name, text)
    path = f"{sandbox.env['PATH']}:{installed(*agent.program).rpartition('/')[0]}"
    wrapper = [binary(), "run", "--upstream", upstream.url, "--config", str(sandbox.home / "prices.toml"), *flags]
    done = sandbox.run([*wrapper, "--", *what], {**agent.offline, "PATH": path})
    assert (done.status, upstream.refusals) == (HALTED, []), done.output
    return done


def one_step(agent: Agent, request: Request, step: str) -> Reply:
    return Reply(DONE) if request.texts("result") else agent.run(step)


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_outer_loop_ends_at_the_cap(agent: Agent, sandbox: Sandbox) -> None:
    with Upstream(lambda request: one_step(agent, request, f"echo round {request.number}")) as upstream:
        done = run(agent, sandbox, upstream, ["--max-cost", "5"], in_a_loop(agent))
    assert len(upstream.requests) == 5
    assert "spent $5.00" in done.output


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_outer_loop_that_gets_nowhere_is_halted_without_a_cap(agent: Agent, sandbox: Sandbox) -> None:
    with Upstream(lambda request: one_step(agent, request, "echo nothing to do")) as upstream:
        done = run(agent, sandbox, upstream, ["--stop-on-halt"], in_a_loop(agent))
    assert len(upstream.requests) == 29
    assert "15 runs in a row" in done.output


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_compactions_share_the_cap(agent: Agent, sandbox: Sandbox) -> None:
    def script(request: Request) -> Reply:
        if agent.is_side_call(request):
            return Reply(f"Summary {request.number}: some commands were run.")
        is_full = len(request.texts("result")) >= 2
        return replace(agent.run(f"echo part {request.number}"), input_tokens=990_000 if is_full else 100)

    with Upstream(script) as upstream:
        run(agent, sandbox, upstream, ["--max-cost", "10"], command(agent))
    assert len(upstream.requests) == 10
    assert any(agent.is_side_call(request) for request in upstream.requests)


def spawn(agent: Agent, parts: range) -> Reply:
    if agent is CODEX:
        tasks = ({"task_name": f"part_{n}", "message": f"{PART} {n}.", "fork_turns": "none"} for n in parts)
        return Reply(calls=tuple(Call("spawn_agent", task) for task in tasks))
    tasks = ({"description": f"Part {n}", "prompt": f"{PART} {n}.", "subagent_type": "general-purpose"} for n in parts)
    return Reply(calls=tuple(Call("Agent", task) for task in tasks))


def test_two_hundred_sub_agents_end_at_the_cap(sandbox: Sandbox) -> None:
    batches = iter(range(0, SUB_AGENTS, 10))

    def script(request: Request) -> Reply:
        if any(PART in text for text in request.texts("user")):
            return Reply(DONE)
        first = next(batches, None)
        return Reply(DONE) if first is None else spawn(CLAUDE_CODE, range(first, first + 10))

    with Upstream(script, most_calls=2 * SUB_AGENTS) as upstream:
        done = run(CLAUDE_CODE, sandbox, upstream, ["--max-cost", "50"], command(CLAUDE_CODE))
    assert 50 <= len(upstream.requests) <= 60, done.output
