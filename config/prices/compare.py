"""Sends recorded exchanges through loopfuse, and compares each one's cost with that from genai-prices.

usage: python config/prices/compare.py LOOPFUSE_BINARY FOLDER_OF_RECORDED_EXCHANGES
"""

import json
import lzma
import re
import subprocess
import sys
import tempfile
import threading
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from genai_prices import calc_price, extract_usage

# The recordings of a model's own maker, whose prices hold at any address.
MAKERS = {
    "api.anthropic.com": "anthropic",
    "api.openai.com": "openai",
    "generativelanguage.googleapis.com": "google",
    "aiplatform.googleapis.com": "google",
    "api.x.ai": "x-ai",
    "api.deepseek.com": "deepseek",
    "api.mistral.ai": "mistral",
    "api.z.ai": "zai",
}
Json = dict[str, Any]


class Recording(BaseHTTPRequestHandler):
    """Answers with the present exchange."""

    exchange: Json

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        body = self.exchange["response_body"].encode()
        self.send_response(200)
        self.send_header("content-type", self.exchange["content_type"])
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def exchanges(folder: Path) -> Iterator[Json]:
    for api in ("anthropic", "chat", "gemini", "responses"):
        with lzma.open(folder / f"{api}.jsonl.xz") as lines:
            yield from (one for one in map(json.loads, lines) if one["status"] == 200 and one["provider"] in MAKERS)


def whole_reply(body: str) -> Json:
    """The reply, or for a stream one object with the latest value of each field."""
    try:
        parsed = json.loads(body)
    except ValueError:
        parsed = [json.loads(data) for data in re.findall(r"^data: ?(\{.*)$", body, re.MULTILINE)]
    whole: Json = {}
    for event in parsed if isinstance(parsed, list) else [parsed]:
        fields = event.get("message") or event.get("response") or event
        usage = {**whole.get("usage", {}), **(fields.get("usage") or {})}
        whole |= {**fields, "usage": usage}
    return whole


def tier_of(reply: Json) -> dict[str, str]:
    named = {"service_tier": reply.get("service_tier"), "speed": reply["usage"].get("speed")}
    return {key: tier for key, tier in named.items() if tier}


def their_cost(exchange: Json) -> float | None:
    provider, reply = MAKERS[exchange["provider"]], whole_reply(exchange["response_body"])
    for flavor in (exchange["dialect"], "default"):
        with suppress(LookupError, ValueError):
            found = extract_usage(reply, provider_id=provider, api_flavor=flavor)
            if found.model:
                price = calc_price(found.usage, found.model.id, provider_id=provider, price_context=tier_of(reply))
                return float(price.total_price)
    return None


def totals(admin: str) -> list[float]:
    with urllib.request.urlopen(f"{admin}/metrics") as response:
        text = response.read().decode()
    series = (rf"^loopfuse_{name}_total\S* (\S+)$" for name in ("cost_dollars", "unpriced_replies"))
    return [sum(map(float, re.findall(pattern, text, re.MULTILINE))) for pattern in series]


def compare(proxy: str, admin: str, exchange: Json) -> str:
    Recording.exchange, before = exchange, totals(admin)
    with urllib.request.urlopen(proxy + exchange["url_path"], exchange["request_body"].encode()) as response:
        response.read()
    ours, unpriced = (now - then for now, then in zip(totals(admin), before, strict=True))
    theirs = their_cost(exchange)
    if theirs is None or unpriced:
        return f"unknown to {'both' if theirs is None and unpriced else 'loopfuse' if unpriced else 'genai-prices'}"
    if abs(ours - theirs) <= theirs / 100:
        return "within 1%"
    reply = whole_reply(exchange["response_body"])
    print(exchange["id"], reply.get("model") or reply.get("modelVersion"), f"ours {ours:.6f} theirs {theirs:.6f}")
    return "different"


def main(binary: str, folder: str) -> None:
    upstream = ThreadingHTTPServer(("127.0.0.1", 0), Recording)
    threading.Thread(target=upstream.serve_forever, daemon=True).start()
    flags = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0", "--mode", "observe"]
    command = [binary, "serve", *flags, "--upstream", f"http://127.0.0.1:{upstream.server_port}"]
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(command, env={"HOME": home}, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            addresses = (found[0] for line in process.stdout or [] if (found := re.findall(r"http://[\d.:]+", line)))
            proxy, admin = next(addresses), next(addresses)
            print(Counter(compare(proxy, admin, exchange) for exchange in exchanges(Path(folder))))
        finally:
            process.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
