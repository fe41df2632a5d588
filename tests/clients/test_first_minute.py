"""`loopfuse run` protects agents as people have set them up, and `scan` reads what they log."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from kit.agents import CLAUDE_CODE, CODEX, GEMINI_CLI, Agent
from kit.proxy import binary
from kit.sandbox import DUMMY_KEY, PROGRAMS, Run, Sandbox, installed
from kit.scripts import FINISH, STUCK_COMMAND, TASK, Model
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

HALTED = 3
LAB = '[model_providers.lab]\nname = "lab"\nbase_url = "URL/v1"\n'
CODEX_WITH_LAB = {".codex/config.toml": CODEX.files[".codex/config.toml"] + LAB}
VERTEX = {
    "CLAUDE_CODE_USE_VERTEX": "1",
    "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
    "ANTHROPIC_VERTEX_PROJECT_ID": "p",
    "ANTHROPIC_VERTEX_BASE_URL": "URL/v1",
}
FOUNDRY = {
    "CLAUDE_CODE_USE_FOUNDRY": "1",
    "ANTHROPIC_FOUNDRY_API_KEY": "dummy-key",
    "ANTHROPIC_FOUNDRY_BASE_URL": "URL/anthropic",
}
# In each, `URL` stands for the model's address.
SET_UPS = {
    "claude-settings": replace(CLAUDE_CODE, files={".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "URL"}}'}),
    "claude-vertex": replace(CLAUDE_CODE, offline={**CLAUDE_CODE.offline, **VERTEX}),
    "claude-foundry": replace(CLAUDE_CODE, offline={**CLAUDE_CODE.offline, **FOUNDRY}),
    "codex-profile": replace(
        CODEX,
        start=["exec", "--profile", "work"],
        files={**CODEX.files, ".codex/work.config.toml": 'model_provider = "lab"\n' + LAB},
    ),
    "codex-flag": replace(CODEX, start=["exec", "-c", "model_provider=lab"], files=CODEX_WITH_LAB),
    "codex-flags-alone": replace(
        CODEX,
        start=["exec", "-c", "model_provider=p", "-c", "model_providers.p={name='p',base_url='URL/v1'}"],
    ),
    "gemini-fresh": replace(GEMINI_CLI, offline={**GEMINI_CLI.offline, "GOOGLE_GEMINI_BASE_URL": "URL"}, files={}),
}


def under_run(agent: Agent, sandbox: Sandbox, url: str) -> Run:
    for name, text in agent.files.items():
        sandbox.write(name, text.replace("URL/", f"{url}/").replace('"URL"', f'"{url}"'))
    env = {name: value.replace("URL", url) for name, value in agent.offline.items()}
    arguments = [argument.replace("URL", url) for argument in agent.start]
    command = [binary(), "run", "--", installed(*agent.program), *arguments, TASK]
    return sandbox.run(command, env)


@pytest.mark.parametrize("name", SET_UPS)
def test_run_follows_the_agents_own_set_up(name: str, sandbox: Sandbox) -> None:
    agent = SET_UPS[name]
    with Upstream(Model(agent.run, agent.finish).stuck) as upstream:
        run = under_run(agent, sandbox, upstream.url)

    assert run.status == HALTED, run.output
    assert len(upstream.requests) <= 8


def test_run_leaves_the_schemas_of_mcp_tools_deferred(sandbox: Sandbox) -> None:
    server = {"command": "python3", "args": [str(PROGRAMS / "mcp_server.py")]}
    flag = ["--mcp-config", json.dumps({"mcpServers": {"records": server}})]
    # What `run` sets before Anthropic's own host, which a test cannot call.
    printed = sandbox.run([binary(), "run", "--", "sh", "-c", "echo search=$ENABLE_TOOL_SEARCH"], {}).output
    setting = printed.partition("search=")[2].partition("\n")[0]

    def request_with(search: str) -> str:
        env = {**CLAUDE_CODE.offline, "ENABLE_TOOL_SEARCH": search}
        agent = replace(CLAUDE_CODE, start=[*flag, "--print"], offline=env)
        with Upstream(lambda _: FINISH) as upstream:
            agent.ask_under_run(sandbox, upstream.url, TASK)
        return json.dumps(upstream.requests[-1].body)

    deferred, whole = request_with(setting), request_with("false")
    assert "lookup_99" in deferred
    assert ["Looks up a record" in body for body in (deferred, whole)] == [False, True]


@pytest.mark.parametrize("agent", [CLAUDE_CODE, CODEX, GEMINI_CLI], ids=str)
def test_log_gets_the_verdict_of_its_traffic(agent: Agent, sandbox: Sandbox, tmp_path: Path) -> None:
    with Upstream(lambda it: agent.run(STUCK_COMMAND) if it.number <= 10 else FINISH) as upstream:
        agent.ask(sandbox, upstream.url, TASK)
    last_request = tmp_path / "request.json"
    last_request.write_text(json.dumps(upstream.requests[-1].body))

    def judge(*arguments: str) -> dict[str, object]:
        command = [binary(), *arguments, "--format", "json", "--explain"]
        return dict(json.loads(subprocess.check_output(command, env=sandbox.env)))

    logged, sent = judge("scan"), judge("replay", str(last_request))
    assert (logged["agent"], logged["steps"], logged["halt"]) == (agent.name, 11, 8)
    assert logged["events"] == sent["events"]
    # The last reply is in no request.
    assert isinstance(logged["trace"], list)
    assert logged["trace"][:-1] == sent["trace"]


AZURE_CALLS = {
    "python": "import openai; openai.AzureOpenAI().chat.completions.create(model='d', messages=MESSAGES)",
    "node": "new (require('openai').AzureOpenAI)().chat.completions.create({model: 'd', messages: MESSAGES})",
}


@pytest.mark.parametrize("language", AZURE_CALLS)
def test_run_follows_azures_variables(language: str, sandbox: Sandbox) -> None:
    runtime = [installed("python-sdk", "python"), "-c"] if language == "python" else ["node", "-e"]
    call = AZURE_CALLS[language].replace("MESSAGES", json.dumps([{"role": "user", "content": TASK}]))
    with Upstream(lambda _: FINISH) as upstream:
        env = {"AZURE_OPENAI_ENDPOINT": upstream.url, "AZURE_OPENAI_API_KEY": DUMMY_KEY, "OPENAI_API_VERSION": "1"}
        run = sandbox.run([binary(), "run", "--", *runtime, call], env)

    assert (run.status, len(upstream.requests)) == (0, 1), run.output
    assert "1 model call;" in run.output
