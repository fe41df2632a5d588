"""Real LiteLLM asks loopfuse before each model call, with the config that the manual gives."""

import json
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from kit.model import Json
from kit.proxy import serve
from kit.sandbox import DEADLINE_SECONDS, DUMMY_KEY, Sandbox, installed
from kit.scripts import FINISH, TASK
from kit.upstream import Upstream

pytestmark = pytest.mark.agents

MANUAL = Path(__file__).parents[2] / "docs/guides/providers.md"
SECRET = "a-secret-for-tests-only"


@contextmanager
def gateway(sandbox: Sandbox, model_url: str, guardrail_url: str) -> Iterator[str]:
    models = [
        {"model_name": name, "litellm_params": {"model": model, "api_base": base, "api_key": DUMMY_KEY}}
        for name, model, base in (
            ("gpt", "openai/gpt-4.1", f"{model_url}/v1"),
            ("claude", "anthropic/claude-sonnet-4-5", model_url),
        )
    ]
    (guardrails,) = re.findall(r"(?s)```yaml\n(.*?)```", MANUAL.read_text())
    sandbox.write(
        "litellm.yaml",
        f"model_list: {json.dumps(models)}\n" + guardrails.replace("http://127.0.0.1:8484", guardrail_url),
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        installed("python-litellm", "litellm"),
        "--config",
        "litellm.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    env = {
        **sandbox.env,
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_MASTER_KEY": f"sk-{SECRET}",
        "LOOPFUSE_GUARDRAIL__SECRET": SECRET,
    }
    with subprocess.Popen(command, env=env, cwd=sandbox.home) as process:
        try:
            for _ in range(DEADLINE_SECONDS):
                assert process.poll() is None
                with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def stuck_request(path: str, repeats: int) -> Json:
    history: list[Json] = [{"role": "user", "content": TASK}]
    for call_id in (f"call_{number}" for number in range(repeats)):
        call, failure = {"name": "shell", "arguments": '{"command": "make"}'}, "error: no rule"
        if path == "chat/completions":
            history.append({"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": call}]})
            history.append({"role": "tool", "tool_call_id": call_id, "content": failure})
        elif path == "responses":
            history.append({"type": "function_call", "call_id": call_id, **call})
            history.append({"type": "function_call_output", "call_id": call_id, "output": failure})
        else:
            use = {"type": "tool_use", "id": call_id, "name": "shell", "input": {"command": "make"}}
            history.append({"role": "assistant", "content": [use]})
            history.append(
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": failure}]}
            )
    if path == "responses":
        return {"model": "gpt", "input": history}
    return {"model": "claude" if path == "messages" else "gpt", "max_tokens": 100, "messages": history}


def ask(url: str, path: str, repeats: int) -> tuple[int, str]:
    headers = {"content-type": "application/json", "authorization": f"Bearer sk-{SECRET}", "x-loopfuse-session": path}
    request = urllib.request.Request(f"{url}/v1/{path}", json.dumps(stuck_request(path, repeats)).encode(), headers)
    try:
        with urllib.request.urlopen(request, timeout=DEADLINE_SECONDS) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_note_reaches_the_model_a_halt_blocks_and_an_outage_does_not(sandbox: Sandbox) -> None:
    with ExitStack() as guardrail, Upstream(lambda _: FINISH) as model:
        proxy = guardrail.enter_context(serve(model.url, {"guardrail.secret": SECRET}))
        with gateway(sandbox, model.url, proxy.url) as url:
            for path in ("chat/completions", "messages", "responses"):
                for repeats, notes in ((2, 0), (3, 1), (4, 1)):
                    status, text = ask(url, path, repeats)
                    assert (status, model.requests[-1].notes) == (200, notes), (path, repeats, text)
                    assert len(model.requests[-1].texts("result")) == repeats
                status, text = ask(url, path, 8)
                assert (status, "[loopfuse] Halted" in text) == (400, True), (path, text)
            assert proxy.count("loopfuse_detections_total", action="halt") == 3
            guardrail.close()
            assert ask(url, "chat/completions", 8)[0] == 200
