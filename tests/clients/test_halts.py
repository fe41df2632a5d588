"""Frameworks that take a text halt for success raise an error when they ask for one."""

from pathlib import Path

import pytest

from kit.model import Reply, Request
from kit.proxy import serve
from kit.sandbox import DUMMY_KEY, PROGRAMS, Sandbox, installed
from kit.scripts import shell
from kit.upstream import MOST_CALLS, Upstream

pytestmark = pytest.mark.agents

OFFLINE = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_API_KEY": DUMMY_KEY,
    "GEMINI_API_KEY": DUMMY_KEY,
}


@pytest.mark.parametrize(
    ("pins", "program"),
    [
        ("node-ai", "halt_ai_sdk.cjs"),
        ("python-halts", "halt_autogen.py"),
        ("python-halts", "halt_adk.py"),
        ("python-crewai", "halt_crewai.py"),
    ],
)
def test_halt_is_caught(pins: str, program: str, sandbox: Sandbox) -> None:
    # CrewAI has a guard of its own against one call that is repeated.
    def two_in_turn(request: Request) -> Reply:
        return shell(f"echo {request.number % 2}")

    with Upstream(two_in_turn) as upstream, serve(upstream.url) as proxy:
        urls = {"OPENAI_BASE_URL": f"{proxy.url}/v1", "GOOGLE_GEMINI_BASE_URL": proxy.url}
        runtime = installed(pins, "python") if program.endswith(".py") else "node"
        modules = {"NODE_PATH": str(Path(installed(pins, "")).parent)}
        run = sandbox.run([runtime, str(PROGRAMS / program)], OFFLINE | urls | modules)

    assert run.status == 0, run.output
    assert "[loopfuse] Halted" in run.output.partition("caught ")[2], run.output
    assert len(upstream.requests) < MOST_CALLS / 2
