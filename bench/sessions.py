"""Session budgets at scale: memory over 100,000 sessions, and how soon another replica knows of a total.

usage: python bench/sessions.py LOOPFUSE_BINARY
"""

import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path

SESSIONS = 100_000
TRIALS = 200
CALL = {"id": "call_A9xq7KpZ3mWb2LcV8d", "type": "function", "function": {"name": "ls", "arguments": "{}"}}
CHOICE = {"message": {"role": "assistant", "tool_calls": [CALL]}, "finish_reason": "tool_calls"}
REPLY = json.dumps({"choices": [CHOICE], "usage": {"prompt_tokens": 10, "completion_tokens": 5}})
REQUEST = json.dumps({"model": "gpt-5", "messages": [{"role": "user", "content": "List the files."}]})
NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{port}; default_type application/json;
    if ($http_x_probe) {{ return 429; }}
    location / {{ return 200 '{reply}'; }} }} }}"""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def started(command: list[str], env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ask(proxy: HTTPConnection, session: str, *, probe: bool = False) -> bool:
    """Whether the request was halted. A probe is refused by the upstream, and so adds nothing to the totals."""
    proxy.request(
        "POST", "/v1/chat/completions", REQUEST.encode(), {"x-loopfuse-session": session, "x-probe": "1" * probe}
    )
    response = proxy.getresponse()
    response.read()
    return response.getheader("x-loopfuse-action") == "halt"


def main(binary: str) -> None:
    with ExitStack() as stack:
        folder, upstream, redis = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port(), free_port()
        (folder / "nginx.conf").write_text(NGINX.format(port=upstream, reply=REPLY))
        stack.enter_context(started(["nginx", "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]))
        stack.enter_context(started(["redis-server", "--bind", "127.0.0.1", "--port", str(redis), "--save", ""]))
        time.sleep(1)

        def replica(name: str, **settings: str) -> tuple[int, HTTPConnection]:
            flags = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
            env = {"HOME": str(folder / name), "LOOPFUSE_SESSION_BUDGET__STEPS": "1", "LOOPFUSE_LOG__LEVEL": "error"}
            command = [binary, "serve", *flags, "--upstream", f"http://127.0.0.1:{upstream}"]
            process = stack.enter_context(started(command, env | settings))
            address = next(found[0] for line in process.stdout or [] if (found := re.findall(r"//([\d.:]+)", line)))
            return process.pid, HTTPConnection(address)

        one, other = (replica(name, LOOPFUSE_STORE__URL=f"redis://127.0.0.1:{redis}")[1] for name in ("one", "other"))
        delays = []
        for trial in range(TRIALS):
            ask(one, f"trial-{trial}")
            began = time.perf_counter()
            while not ask(other, f"trial-{trial}", probe=True) and time.perf_counter() - began < 5:
                pass
            delays.append((time.perf_counter() - began) * 1000)
        print(f"halted on the other replica after {statistics.median(delays):.1f} ms, {max(delays):.1f} ms at most")

        pid, proxy = replica("alone")
        for session in range(1, SESSIONS + 1):
            ask(proxy, f"job-{session}")
            if session % (SESSIONS // 5) == 0:
                resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
                stored = sum(file.stat().st_size for file in folder.glob("alone/.local/state/loopfuse/record.*"))
                print(
                    f"{session} sessions: {int(resident) / 1024:.0f} MiB resident, {stored / 2**20:.0f} MiB on disk",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1])
