"""The SDKs under test, each in a long-lived process of its own (see `programs/worker.py`)."""

import json
import subprocess
import threading
from dataclasses import dataclass, field

from kit.sandbox import DEADLINE_SECONDS, PROGRAMS, Sandbox, installed


@dataclass(frozen=True)
class Sdk:
    """One way to use one SDK. The words of `mode` select the API and the helper."""

    program: str
    mode: str

    @property
    def streams(self) -> bool:
        return "stream" in self.mode

    @property
    def provider_holds_history(self) -> bool:
        return "chained" in self.mode or "runner" in self.mode

    def __str__(self) -> str:
        return f"{self.program.removeprefix('sdk_')}-{self.mode}"


_OPENAI = ["chat", "chat-stream", "responses", "responses-stream"]
_MODES = {
    "sdk_openai.py": [*_OPENAI, "responses-chained", "responses-chained-stream"],
    "sdk_openai.cjs": _OPENAI,
    "sdk_anthropic.py": ["messages", "messages-stream", "runner", "runner-stream"],
    "sdk_genai.py": ["generate", "generate-stream"],
}
SDKS = [Sdk(program, mode) for program, modes in _MODES.items() for mode in modes]


@dataclass(frozen=True)
class Seen:
    """A reply as the SDK returned it or, with a `status`, an error that it raised."""

    text: str
    commands: list[str] = field(default_factory=list)
    status: int | None = None

    @property
    def is_error(self) -> bool:
        return self.status is not None


class Workers:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def converse(self, sdk: Sdk, url: str, *prompts: str, force_tool: bool = False) -> list[Seen]:
        if sdk.program not in self._processes:
            self._processes[sdk.program] = self._start(sdk.program)
        process = self._processes[sdk.program]
        assert process.stdin is not None
        assert process.stdout is not None
        job = {"mode": sdk.mode, "url": url, "prompts": prompts, "force_tool": force_tool}
        print(json.dumps(job), file=process.stdin, flush=True)
        watchdog = threading.Timer(DEADLINE_SECONDS, process.kill)
        watchdog.start()
        try:
            return [Seen(**seen) for seen in json.loads(process.stdout.readline())]
        finally:
            watchdog.cancel()

    def close(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.communicate()

    def _start(self, program: str) -> subprocess.Popen[str]:
        runtime = ("python-sdk", "python") if program.endswith(".py") else ("node-sdk", "node")
        return subprocess.Popen(
            [installed(*runtime), PROGRAMS / program],
            env=self._sandbox.env,
            cwd=self._sandbox.work,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
