"""Real agents under `loopfuse run --max-cost`: a fan-out, compactions and an outer loop all end at the cap."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import replace

import pytest

from kit.agents import CLAUDE_CODE, CODEX, GEMINI_CLI, Agent
from kit.apis.anthropic import UNBOUND_THINKING
from kit.model import Call, Reply, Request
from kit.proxy import binary, serve
from kit.sandbox import Run, Sandbox, installed
from kit.scripts import DONE, TASK
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

HALTED = 3
SUB_AGENTS = 200
AT_ONCE = 10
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
    assert done.status == HALTED, done.output
    # Claude Code keeps its latest thinking after a summary, which the scripted model refuses.
    assert set(upstream.refusals) <= {UNBOUND_THINKING}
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
    assert len(upstream.requests) - len(upstream.refusals) == 10
    assert any(agent.is_side_call(request) for request in upstream.requests)


def spawn(agent: Agent, number: int) -> Call:
    prompt = f"{PART} {number}."
    if agent is CODEX:
        task = {"task_name": f"part_{number}", "message": prompt, "fork_turns": "none"}
        return Call("spawn_agent", task, namespace="collaboration")
    return Call("Agent", {"description": f"Part {number}", "prompt": prompt, "run_in_background": False})


def is_sub_agents(agent: Agent, request: Request) -> bool:
    if agent is CODEX:
        return '"recipient": "/root/part_' in json.dumps(request.body)
    return any(PART in text for text in request.texts("user"))


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_two_hundred_sub_agents_end_at_the_cap(agent: Agent, sandbox: Sandbox) -> None:
    batches = iter(range(0, SUB_AGENTS, AT_ONCE))

    def script(request: Request) -> Reply:
        first = None if is_sub_agents(agent, request) else next(batches, None)
        if first is None:
            return Reply(DONE)
        return Reply(calls=tuple(spawn(agent, first + number) for number in range(AT_ONCE)))

    threads = ["-c", f"features.multi_agent_v2.max_concurrent_threads_per_session={AT_ONCE + 1}"]
    with Upstream(script, most_calls=2 * SUB_AGENTS) as upstream:
        done = run(agent, sandbox, upstream, ["--max-cost", "50"], command(agent) + (threads if agent is CODEX else []))
    assert 50 <= len(upstream.requests) <= 51, done.output
    assert sum(is_sub_agents(agent, request) for request in upstream.requests) >= 30


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_chain_of_sub_agents_at_one_wall_is_warned(agent: Agent, sandbox: Sandbox) -> None:
    def script(request: Request) -> Reply:
        match len(request.texts("result")):
            case 0:
                return agent.run("echo no rule to make target")
            case 1 if not request.notes:
                return Reply(calls=(spawn(agent, request.number),))
            case 2 if agent is CODEX:
                return Reply(calls=(Call("wait_agent", {"timeout_ms": 60_000}, namespace="collaboration"),))
        return Reply(DONE)

    with Upstream(script) as upstream:
        done = agent.ask_under_run(sandbox, upstream.url, TASK)

    assert (done.status, upstream.refusals) == (0, []), done.output
    assert "warn by recurrence: 3 agents in a row" in done.output


# Claude Code has a guard of its own against this, which acts first.
def test_codex_is_halted_when_each_summary_leads_to_the_next(sandbox: Sandbox) -> None:
    def script(request: Request) -> Reply:
        reply = Reply(f"Summary {request.number}.") if CODEX.is_side_call(request) else CODEX.run("echo too much")
        return replace(reply, input_tokens=990_000)

    with Upstream(script) as upstream:
        done = run(CODEX, sandbox, upstream, ["--stop-on-halt"], command(CODEX))
    assert sum(CODEX.is_side_call(request) for request in upstream.requests) == 6
    assert "5 summaries in a row" in done.output


@pytest.mark.parametrize(
    ("agent", "alias"),
    [(CLAUDE_CODE, None), (CLAUDE_CODE, "haiku"), (CODEX, None), (GEMINI_CLI, "pro"), (GEMINI_CLI, "flash")],
    ids=str,
)
def test_default_models_have_a_price(agent: Agent, alias: str | None, sandbox: Sandbox) -> None:
    start = agent.start[2:] if agent.start[0] == "--model" else agent.start
    agent = replace(agent, start=["--model", alias, *start] if alias else start)
    with Upstream(lambda _: Reply(DONE)) as upstream, serve(upstream.url) as proxy:
        agent.ask(sandbox, proxy.url, TASK)
        models = {request.model for request in upstream.requests}
        assert proxy.count("loopfuse_unpriced_replies_total") == 0, models
        assert proxy.count("loopfuse_cost_dollars_total") > 0, models
