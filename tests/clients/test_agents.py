"""Real agents work as before while healthy, stop when stuck, and go on when a human says so."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from kit.agents import (
    AGENTS,
    CLAUDE_CODE,
    CODEX,
    OPENCODE,
    OPENCODE_CUSTOM,
    STREAMING_AGENTS,
    Agent,
)
from kit.apis.anthropic import UNBOUND_THINKING
from kit.model import Reply, Request, Script
from kit.proxy import EAGER_KEEP_ALIVE, PAUSE, serve
from kit.sandbox import Sandbox
from kit.scripts import DONE, GO_ON, HEALTHY_COMMANDS, RUNAWAY, STUCK_COMMAND, TASK, Model
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

MOST_CALLS_WHEN_STUCK = 8
HALTED = 3
SUMMARY = "Some commands were run."


@contextmanager
def model_for(agent: Agent, script: Script, refusals: Sequence[str] = ()) -> Iterator[Upstream]:
    def answer(request: Request) -> Reply:
        return Reply(SUMMARY) if agent.is_side_call(request) else script(request)

    with Upstream(answer) as upstream:
        yield upstream
    assert upstream.refusals == list(refusals)


def steps(agent: Agent, upstream: Upstream) -> list[Request]:
    return [one for one in upstream.requests if one.history and not agent.is_side_call(one)]


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_healthy_run_ends_as_without_the_proxy(agent: Agent, tmp_path: Path) -> None:
    with model_for(agent, Model(agent.run, agent.finish).healthy) as alone:
        direct = agent.ask(Sandbox(tmp_path / "direct"), alone.url, TASK)
    with (
        model_for(agent, Model(agent.run, agent.finish).healthy) as upstream,
        serve(upstream.url) as proxy,
    ):
        proxied = agent.ask(Sandbox(tmp_path / "proxied"), proxy.url, TASK)
        assert proxy.count("loopfuse_detections_total") == 0
        assert proxy.count("loopfuse_uninspected_total") == 0

    for run, model in ((direct, alone), (proxied, upstream)):
        assert run.status == 0, run.output
        assert DONE in run.output
        assert [request.notes for request in steps(agent, model)] == [0] * 5


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_stuck_run_is_halted_and_a_human_releases_it(agent: Agent, sandbox: Sandbox) -> None:
    with (
        model_for(agent, Model(agent.run, agent.finish).stuck) as upstream,
        serve(upstream.url) as proxy,
    ):
        halted = agent.ask(sandbox, proxy.url, TASK)
        calls = len(steps(agent, upstream))
        assert calls <= MOST_CALLS_WHEN_STUCK
        assert "[loopfuse] Halted" in halted.output
        assert halted.status == int(agent.halts_with_error)
        # One halt, and one more as an error for an agent that takes no text for an answer.
        assert proxy.count("loopfuse_requests_total", outcome="halted") in (1, 2)
        if agent.resume is None:
            return

        resumed = agent.ask(sandbox, proxy.url, GO_ON, resume=True)

    assert resumed.status == 0, resumed.output
    assert DONE in resumed.output
    assert len(steps(agent, upstream)) == calls + len(HEALTHY_COMMANDS) + 1
    assert steps(agent, upstream)[-1].notes > 0


@pytest.mark.parametrize("agent", STREAMING_AGENTS, ids=str)
def test_reply_that_was_asked_for_again_follows_keep_alives(agent: Agent, sandbox: Sandbox) -> None:
    held = [replace(agent.run(command), pause=PAUSE) for command in (STUCK_COMMAND, "echo other")]
    replies = iter([*(agent.run(STUCK_COMMAND) for _ in range(5)), *held, agent.finish])

    with (
        model_for(agent, lambda _: next(replies)) as upstream,
        serve(upstream.url, EAGER_KEEP_ALIVE) as proxy,
    ):
        run = agent.ask(sandbox, proxy.url, TASK)

    assert (run.status, DONE in run.output) == (0, True), run.output
    results = steps(agent, upstream)[-1].texts("result")
    # The rewind has left one of the five.
    assert ["stuck" in result for result in results] == [True, False]


# Gemini CLI has a guard of its own against repeated text, which acts first.
@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX, OPENCODE], ids=str)
def test_runaway_reply_is_cut_and_not_asked_for_again(agent: Agent, sandbox: Sandbox) -> None:
    with model_for(agent, lambda _: Reply(RUNAWAY)) as upstream, serve(upstream.url) as proxy:
        run = agent.ask(sandbox, proxy.url, TASK)

    assert (run.status, "[loopfuse]" in run.output) == (0, True), run.output
    assert len(steps(agent, upstream)) == 1


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX, OPENCODE], ids=str)
def test_compaction_inside_a_loop_reaches_the_model(agent: Agent, sandbox: Sandbox) -> None:
    answered = count(1)

    def script(_: Request) -> Reply:
        # The context fills up just as the proxy starts to withhold replies.
        tokens = 2_000_000 if next(answered) == 5 else 100
        return replace(agent.run(STUCK_COMMAND), input_tokens=tokens)

    # Claude Code keeps its last thinking block across a compaction, and drops it once refused.
    refusals = [UNBOUND_THINKING] if agent is CLAUDE_CODE else []
    with model_for(agent, script, refusals) as upstream, serve(upstream.url) as proxy:
        run = agent.ask(sandbox, proxy.url, TASK)
        assert proxy.count("loopfuse_uninspected_total") == 0

    assert SUMMARY in json.dumps(upstream.requests[-1].body)
    assert "[loopfuse]" in run.output
    assert len(steps(agent, upstream)) <= 5 + MOST_CALLS_WHEN_STUCK


# No variable sets the base URL of a custom provider.
@pytest.mark.parametrize("agent", [one for one in AGENTS if one is not OPENCODE_CUSTOM], ids=str)
def test_run_needs_no_set_up_and_exits_3_after_a_halt(agent: Agent, sandbox: Sandbox) -> None:
    with model_for(agent, Model(agent.run, agent.finish).stuck) as upstream:
        run = agent.ask_under_run(sandbox, upstream.url, TASK)

    assert run.status == HALTED, run.output
    assert len(steps(agent, upstream)) <= MOST_CALLS_WHEN_STUCK
