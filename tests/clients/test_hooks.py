"""Real agents with the hook installed, and no proxy in the path."""

import json
from dataclasses import replace
from itertools import count

import pytest

from kit.agents import CLAUDE_CODE, CODEX, GEMINI_CLI, Agent
from kit.model import Call, Reply, Request
from kit.proxy import binary, serve
from kit.sandbox import Sandbox
from kit.scripts import DONE, GO_ON, HEALTHY_COMMANDS, STUCK_COMMAND, TASK, Model
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

TRUST = "--dangerously-bypass-hook-trust"
TRUSTING_CODEX = replace(CODEX, start=["exec", TRUST], resume=["exec", TRUST, "resume", "--last"])
AGENTS = [CLAUDE_CODE, TRUSTING_CODEX, GEMINI_CLI]
# As through the proxy: five calls run, and two more are refused.
CALLS_RUN, CALLS_TO_HALT = 5, 7
DOLLAR_A_CALL = "prices.'*' = { input = 10000, output = 0 }"


@pytest.fixture(autouse=True)
def _notes_inside_scripts(agent: Agent, monkeypatch: pytest.MonkeyPatch) -> None:
    """Codex puts a hook's note between a script and its result."""
    if agent is TRUSTING_CODEX:
        monkeypatch.setattr("kit.upstream.check_pairing", lambda _: None)


def with_hook(agent: Agent, sandbox: Sandbox, config: str = "") -> Agent:
    for name, text in {**agent.files, ".config/loopfuse/config.toml": config}.items():
        sandbox.write(name, text)
    installed = sandbox.run([binary(), "hook", "install", agent.name], {})
    assert installed.status == 0, installed.output
    return replace(agent, files={})


def mentions(request: Request, text: str) -> int:
    return json.dumps(request.body).count(text)


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_healthy_run_is_untouched(agent: Agent, sandbox: Sandbox) -> None:
    with Upstream(Model(agent.run).healthy) as model:
        run = with_hook(agent, sandbox).ask(sandbox, model.url, TASK)

    assert (run.status, DONE in run.output, "[loopfuse]" in run.output) == (0, True, False), run.output
    assert [mentions(one, "[loopfuse]") for one in model.requests] == [0] * (len(HEALTHY_COMMANDS) + 1)


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_loop_is_stopped_and_a_human_releases_it(agent: Agent, sandbox: Sandbox) -> None:
    stuck = Model(agent.run).stuck

    def script(request: Request) -> Reply:
        # Codex cannot be stopped, so there it is the model that must give up.
        gives_up = agent.name == "codex" and mentions(request, "Halted") > 1 and not mentions(request, GO_ON)
        return Reply("I am halted.") if gives_up else stuck(request)

    hooked = with_hook(agent, sandbox)
    with Upstream(script) as model:
        halted = hooked.ask(sandbox, model.url, TASK)
        asked = list(model.requests)
        resumed = hooked.ask(sandbox, model.url, GO_ON, resume=True)

    assert len(asked) == CALLS_TO_HALT + (2 if agent.name == "codex" else 0), halted.output
    assert [mentions(one, "[loopfuse]") > 0 for one in asked[:4]] == [False, False, False, True]
    assert sum("[loopfuse]" not in result for result in asked[-1].texts("result")) <= CALLS_RUN
    assert mentions(asked[CALLS_TO_HALT - 1], "This call was not run") == 1
    assert (resumed.status, DONE in resumed.output) == (0, True), resumed.output


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_cap_holds_a_step_late_at_most(agent: Agent, sandbox: Sandbox) -> None:
    numbers = count()

    def script(request: Request) -> Reply:
        return Reply("I am halted.") if mentions(request, "Halted") else agent.run(f"echo {next(numbers)}")

    with Upstream(script) as model:
        run = with_hook(agent, sandbox, f"{DOLLAR_A_CALL}\nsession_budget.cost = 3").ask(sandbox, model.url, TASK)

    assert len(model.requests) in (3, 4), run.output


@pytest.mark.parametrize("agent", [CLAUDE_CODE], ids=str)
def test_under_run_only_the_proxy_warns(agent: Agent, sandbox: Sandbox) -> None:
    replies = iter([*(agent.run(STUCK_COMMAND) for _ in range(3)), agent.finish])
    with Upstream(lambda _: next(replies)) as model:
        with_hook(agent, sandbox).ask_under_run(sandbox, model.url, TASK)

    assert mentions(model.requests[-1], "[loopfuse]") == 1


@pytest.mark.parametrize("agent", AGENTS, ids=str)
def test_behind_serve_only_the_proxy_warns(agent: Agent, sandbox: Sandbox) -> None:
    replies = iter([*(agent.run(STUCK_COMMAND) for _ in range(3)), agent.finish])
    same_folder = {"store.dir": str(sandbox.home / ".local/state/loopfuse")}
    with Upstream(lambda _: next(replies)) as model, serve(model.url, same_folder) as proxy:
        with_hook(agent, sandbox).ask(sandbox, proxy.url, TASK)

    assert mentions(model.requests[-1], "[loopfuse]") == 1


@pytest.mark.parametrize("agent", [CLAUDE_CODE], ids=str)
def test_stuck_sub_agent_is_stopped_alone_and_charged_to_the_session(agent: Agent, sandbox: Sandbox) -> None:
    task = "Look into the one command."
    delegate = Call("Agent", {"description": "Look", "prompt": task, "run_in_background": False})
    of_main = iter([Reply(calls=(delegate,)), agent.run("sleep 1"), agent.finish])

    def script(request: Request) -> Reply:
        return agent.run(STUCK_COMMAND) if any(task in text for text in request.texts("user")) else next(of_main)

    hooked = with_hook(agent, sandbox, f"{DOLLAR_A_CALL}\nowner_budget.cost = 100")
    with Upstream(script) as model:
        run = hooked.ask(sandbox, model.url, TASK)

    assert (DONE in run.output, len(model.requests)) == (True, CALLS_TO_HALT + 3), run.output
    # The last reply may not have been in the transcript yet.
    assert sandbox.run([binary(), "status"], {}).output in (f"${spent}.00 of $100.00 today\n" for spent in (9, 10))
