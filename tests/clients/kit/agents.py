"""How each real agent is started offline, pointed at a base URL, and spoken to."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from kit.apis.responses import asks_for_compaction
from kit.model import Call, Reply, Request
from kit.proxy import binary
from kit.sandbox import DUMMY_KEY, PROGRAMS, Run, Sandbox, installed
from kit.scripts import DONE, FINISH, shell


@dataclass(frozen=True)
class Setup:
    """What points a program at a base URL."""

    env: Mapping[str, str] = field(default_factory=dict)
    flags: Sequence[str] = ()


@dataclass(frozen=True)
class Agent:
    """One program. `start` and `resume` are its arguments, to which the prompt is added."""

    name: str
    program: tuple[str, str]
    start: Sequence[str]
    resume: Sequence[str] | None
    offline: Mapping[str, str]
    point_at: Callable[[str], Setup]
    run: Callable[[str], Reply] = shell
    finish: Reply = FINISH
    halts_with_error: bool = False
    files: Mapping[str, str] = field(default_factory=dict)
    is_side_call: Callable[[Request], bool] = lambda _: False

    def __str__(self) -> str:
        return self.name

    def ask(self, sandbox: Sandbox, url: str, prompt: str, *, resume: bool = False) -> Run:
        arguments = self.resume if resume else self.start
        assert arguments is not None, f"{self.name} cannot resume"
        setup = self.point_at(url)
        command = [installed(*self.program), *setup.flags, *arguments, prompt]
        return self._launch(sandbox, command, setup.env)

    def ask_under_run(self, sandbox: Sandbox, upstream: str, prompt: str) -> Run:
        """Leaves the set-up to `loopfuse run`."""
        wrapper = [binary(), "run", "--upstream", upstream, "--"]
        return self._launch(sandbox, [*wrapper, installed(*self.program), *self.start, prompt], {})

    def _launch(self, sandbox: Sandbox, command: list[str], env: Mapping[str, str]) -> Run:
        for name, text in self.files.items():
            sandbox.write(name, text)
        return sandbox.run(command, {**self.offline, **env})


def _bash(command: str) -> Reply:
    return Reply(calls=(Call("bash", {"command": command}),))


def _described(tool: str) -> Callable[[str], Reply]:
    """Words each call's description anew, as models do. Gemini CLI's own loop guard misses that."""
    attempts = count(1)

    def run(command: str) -> Reply:
        arguments = {"command": command, "description": f"Attempt {next(attempts)}"}
        return Reply(calls=(Call(tool, arguments),))

    return run


def _openai(url: str) -> Setup:
    return Setup({"OPENAI_BASE_URL": f"{url}/v1"})


_CLAUDE = ["--allowedTools", "Bash(echo:*)", "--print"]

CLAUDE_CODE = Agent(
    name="claude-code",
    program=("node-agents", "claude"),
    start=_CLAUDE,
    resume=["--continue", *_CLAUDE],
    offline={
        "ANTHROPIC_API_KEY": DUMMY_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_ERROR_REPORTING": "1",
        "DISABLE_TELEMETRY": "1",
    },
    point_at=lambda url: Setup({"ANTHROPIC_BASE_URL": url}),
    run=_described("Bash"),
    is_side_call=lambda request: "CRITICAL: Respond with TEXT ONLY" in request.texts("user")[-1],
)

_CODEX_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
"""


def _codex_exec(command: str) -> Reply:
    script = f"text(await tools.exec_command({json.dumps({'cmd': command})}));"
    return Reply(calls=(Call("exec", script),))


CODEX = Agent(
    name="codex",
    program=("node-agents", "codex"),
    start=["exec"],
    resume=["exec", "resume", "--last"],
    offline={"CODEX_API_KEY": DUMMY_KEY},
    point_at=lambda url: Setup(flags=["-c", f"openai_base_url={url}/v1"]),
    run=_codex_exec,
    is_side_call=lambda request: asks_for_compaction(request.body),
    files={".codex/config.toml": _CODEX_CONFIG},
)

_GEMINI = ["--model", "gemini-2.5-flash", "--allowed-tools", "run_shell_command(echo)", "--prompt"]
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}

GEMINI_CLI = Agent(
    name="gemini-cli",
    program=("node-agents", "gemini"),
    start=_GEMINI,
    resume=["--resume", "latest", *_GEMINI],
    offline={"GEMINI_API_KEY": DUMMY_KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
    point_at=lambda url: Setup({"GOOGLE_GEMINI_BASE_URL": url}),
    run=_described("run_shell_command"),
    files={".gemini/settings.json": json.dumps(_GEMINI_SETTINGS)},
)


_OPENCODE = ["run", "--model", "openai/gpt-4.1"]

OPENCODE = Agent(
    name="opencode",
    program=("node-agents", "opencode"),
    start=_OPENCODE,
    resume=[*_OPENCODE, "--continue"],
    offline={
        "OPENAI_API_KEY": DUMMY_KEY,
        "OPENCODE_CONFIG_CONTENT": json.dumps({"share": "disabled"}),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_CLAUDE_CODE": "1",
        "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
        "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "npm_config_offline": "true",
    },
    point_at=_openai,
    run=_bash,
    is_side_call=lambda request: "tools" not in request.body,
)


def _custom_provider(url: str) -> Setup:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": DUMMY_KEY},
        "models": {"scripted": {}},
    }
    config = {"share": "disabled", "provider": {"test": provider}}
    return Setup({"OPENCODE_CONFIG_CONTENT": json.dumps(config)})


_OPENCODE_CUSTOM = ["run", "--model", "test/scripted"]

# This one speaks Chat Completions, where the built-in provider speaks Responses.
OPENCODE_CUSTOM = replace(
    OPENCODE,
    name="opencode-custom",
    start=_OPENCODE_CUSTOM,
    resume=[*_OPENCODE_CUSTOM, "--continue"],
    point_at=_custom_provider,
)

MINI_SWE_AGENT = Agent(
    name="mini-swe-agent",
    program=("python-mini", "mini"),
    start=["--model", "openai/scripted", "--yolo", "--exit-immediately", "--task"],
    resume=None,
    offline={
        "OPENAI_API_KEY": DUMMY_KEY,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "MSWEA_CONFIGURED": "true",
        "MSWEA_COST_TRACKING": "ignore_errors",
    },
    point_at=_openai,
    halts_with_error=True,
    run=_bash,
    finish=Reply(DONE, _bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT").calls),
)


def _framework(
    name: str,
    program: str,
    *options: str,
    halts_with_error: bool = False,
    run: Callable[[str], Reply] = shell,
    finish: Reply = FINISH,
) -> Agent:
    """A program in `programs/`, which resumes from the history in its working folder."""
    arguments = [str(PROGRAMS / program), *options]
    return Agent(
        name=name,
        program=("python-frameworks", "python"),
        start=arguments,
        resume=arguments,
        offline={
            "OPENAI_API_KEY": DUMMY_KEY,
            "HF_HUB_OFFLINE": "1",
            "LANGSMITH_TRACING": "false",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
        },
        point_at=_openai,
        run=run,
        finish=finish,
        halts_with_error=halts_with_error,
    )


STREAMING_AGENTS = [CLAUDE_CODE, CODEX, GEMINI_CLI, OPENCODE, OPENCODE_CUSTOM]
AGENTS = [
    *STREAMING_AGENTS,
    MINI_SWE_AGENT,
    _framework("openai-agents", "agent_openai.py"),
    _framework("langgraph", "agent_langgraph.py"),
    _framework("pydantic-ai", "agent_pydantic.py"),
    _framework(
        "smolagents-tools",
        "agent_smol.py",
        "tools",
        halts_with_error=True,
        finish=Reply(calls=(Call("final_answer", {"answer": DONE}),)),
    ),
    _framework(
        "smolagents-code",
        "agent_smol.py",
        "code",
        halts_with_error=True,
        run=lambda command: Reply(f"Thought: Run it.\n<code>\nprint(shell({command!r}))\n</code>"),
        finish=Reply(f"Thought: That is all.\n<code>\nfinal_answer({DONE!r})\n</code>"),
    ),
]
