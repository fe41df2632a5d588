"""`loopfuse run` around an agent's interactive screen, in a real terminal."""

import json
import termios
from itertools import count

import pytest

from kit.agents import CLAUDE_CODE, CODEX, Agent
from kit.model import Reply, Request
from kit.proxy import binary
from kit.sandbox import DUMMY_KEY, Sandbox, installed
from kit.scripts import DONE, GO_ON, TASK, Model
from kit.terminal import Terminal
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

HALTED = 3
DOLLAR_A_CALL = "prices.'*' = { input = 10000, output = 0 }"


def at_screen(agent: Agent, sandbox: Sandbox, url: str, *flags: str) -> Terminal:
    """Starts the agent on the task, as a user who has been through its first dialogs."""
    trusted = {str(sandbox.work): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "projects": trusted, "customApiKeyResponses": {"approved": [DUMMY_KEY]}}
    sandbox.write(".claude.json", json.dumps(state))
    sandbox.write(
        ".claude/settings.json", json.dumps({"permissions": {"defaultMode": "default", "allow": ["Bash(echo:*)"]}})
    )
    sandbox.write(".codex/auth.json", json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": DUMMY_KEY}))
    sandbox.write(
        ".codex/config.toml", CODEX.files[".codex/config.toml"] + f"projects.'{sandbox.work}'.trust_level = 'trusted'"
    )
    sandbox.write(".config/loopfuse/config.toml", DOLLAR_A_CALL)
    command = [binary(), "run", "--upstream", url, *flags, "--", installed(*agent.program), TASK]
    return Terminal(command, {**sandbox.env, **agent.offline}, sandbox.work)


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX], ids=str)
def test_cap_leaves_the_screen_open_and_can_be_raised_from_it(agent: Agent, sandbox: Sandbox) -> None:
    numbers = count()

    def script(request: Request) -> Reply:
        return Reply(DONE) if GO_ON in json.dumps(request.body) else agent.run(f"echo {next(numbers)}")

    with Upstream(script) as model, at_screen(agent, sandbox, model.url, "--max-cost", "3") as terminal:
        terminal.wait_for("raise DOLLARS")
        terminal.type(f"!{binary()} raise 20")
        terminal.wait_for("The cap is now $20.00")
        terminal.type(GO_ON)
        terminal.wait_for(DONE)
        terminal.type("/exit")
        summary = terminal.wait_for("budgets:")

    assert "haltby" not in summary


@pytest.mark.parametrize("agent", [CODEX], ids=str)
def test_terminal_is_restored_when_the_command_is_ended(agent: Agent, sandbox: Sandbox) -> None:
    with Upstream(Model(agent.run).stuck) as model, at_screen(agent, sandbox, model.url, "--stop-on-halt") as terminal:
        terminal.wait_for("halt by repeat")
        assert terminal.process.wait() == HALTED
        assert termios.tcgetattr(terminal.own_end) == terminal.first_modes
