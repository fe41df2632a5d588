"""browser-use, which rebuilds one message at each step, in a real browser."""

import json
import re
import shutil
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from kit.model import Reply, Request
from kit.proxy import binary
from kit.sandbox import DUMMY_KEY, PROGRAMS, Run, Sandbox, installed
from kit.upstream import Upstream

pytestmark = [pytest.mark.agents, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]

PAGES = 14
OFFLINE = {"ANONYMIZED_TELEMETRY": "false", "BROWSER_USE_VERSION_CHECK": "false", "OPENAI_API_KEY": DUMMY_KEY}
MOODS = ["Perhaps", "Surely", "I suppose", "It seems that", "No doubt"]
PLANS = ["one more press will do", "the page was slow", "the button is ready now", "this time it takes"]


@pytest.fixture
def site(tmp_path: Path) -> Iterator[str]:
    """Pages 1 to 14, each with a link to the next, and `dead.html`, whose button does nothing."""
    (tmp_path / "dead.html").write_text("<h1>Checkout</h1><p>Total 12 EUR</p><button>Next</button>")
    for page in range(1, PAGES + 1):
        link = f'<a href="{page + 1}.html">Next</a>' * (page < PAGES)
        (tmp_path / f"{page}.html").write_text(f"<h1>Catalogue</h1><p>This kettle costs {page * 7} EUR</p>{link}")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def press_next(request: Request) -> Reply:
    thought = f"{MOODS[request.number % len(MOODS)]} {PLANS[request.number % len(PLANS)]}."
    control = re.search(r"\[(\d+)\]<(?:a|button)\b[^\n]*\s+Next", "\n".join(request.texts("user")))
    action = {"click": {"index": int(control[1])}} if control else {"done": {"text": "Seen.", "success": True}}
    said = {"thinking": thought, "evaluation_previous_goal": "Unsure.", "memory": thought, "next_goal": "Press Next."}
    return Reply(text=json.dumps(said | {"action": [action]}))


def browse(url: str, upstream: Upstream, sandbox: Sandbox) -> Run:
    agent = [installed("python-browser", "python"), str(PROGRAMS / "agent_browser.py"), url]
    return sandbox.run([binary(), "run", "--explain", "--upstream", upstream.url, "--", *agent], OFFLINE)


def test_dead_button_is_halted(site: str, sandbox: Sandbox) -> None:
    with Upstream(press_next) as upstream:
        run = browse(f"{site}/dead.html", upstream, sandbox)

    assert run.status == 3, run.output
    assert "[loopfuse] Halted" in run.output.partition("caught ")[2], run.output
    assert "click, progress no (same_result) -> warn (repeat)" in run.output, run.output
    assert len(upstream.requests) <= 16, run.output


def test_healthy_pages_are_untouched(site: str, sandbox: Sandbox) -> None:
    with Upstream(press_next) as upstream:
        run = browse(f"{site}/1.html", upstream, sandbox)

    assert run.status == 0, run.output
    assert "finished Seen." in run.output, run.output
    assert f"{PAGES} model calls; no loops" in run.output, run.output
    assert [request.notes for request in upstream.requests] == [0] * PAGES
