"""Loopback servers that stand in for a provider."""

import json
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import urlsplit

from kit.apis import DIALECTS, api_of
from kit.model import Api, Entry, Json, Refusal, Reply, Request, Script, check_pairing

# Ends a test whose client the proxy failed to stop.
MOST_CALLS = 30


@dataclass(frozen=True)
class Answer:
    status: int
    content_type: str
    chunks: Iterable[bytes]
    pause: float = 0


class Server:
    """Answers each POST with `answer(target, body)` while its `with` block lasts."""

    def __init__(self, answer: Callable[[str, bytes], Answer]) -> None:
        class Handler(_Handler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["content-length"]))
                self.send(answer(self.path, body))

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class Upstream(Server):
    """A model that follows `script` on all four APIs, as strict about histories as a real one."""

    def __init__(self, script: Script, most_calls: int = MOST_CALLS) -> None:
        super().__init__(self._answer)
        self._most_calls = most_calls
        self.script = script
        self.requests: list[Request] = []
        self.refusals: list[str] = []
        self._held: dict[str, list[Entry]] = {}
        self._lock = threading.Lock()

    def _answer(self, target: str, body: bytes) -> Answer:
        path = urlsplit(target).path
        api = api_of(path)
        if api is None:
            return _error(404, f"nothing is served at {path}")
        with self._lock:
            try:
                request = self._read(api, path, json.loads(body))
            except Refusal as refusal:
                self.refusals.append(str(refusal))
                return _error(400, str(refusal))
            reply = self.script(request)
            whole = DIALECTS[api].whole(request, reply)
            if "id" in whole:
                self._held[whole["id"]] = request.history + _entries(request, reply)
        if request.stream:
            events = DIALECTS[api].events(request, reply)
            return Answer(200, "text/event-stream", events, reply.pause)
        return Answer(200, "application/json", [json.dumps(whole).encode()], reply.pause)

    def _read(self, api: Api, path: str, body: Json) -> Request:
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        stream = bool(body.get("stream")) or path.endswith(":streamGenerateContent")
        request = Request(api, len(self.requests) + 1, body, model, stream)
        self.requests.append(request)
        if request.number > self._most_calls:
            raise Refusal(f"more than {self._most_calls} model calls")
        previous = DIALECTS[api].previous(body)
        if previous and previous not in self._held:
            raise Refusal(f"the previous reply {previous!r} is unknown")
        request.history = DIALECTS[api].read(body, self._held[previous] if previous else [])
        check_pairing(request.history)
        return request


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # The proxy hangs up on a reply that it cuts.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        # 426 spares Codex its WebSocket retries when it talks to this server directly.
        self.send(_error(426 if "upgrade" in self.headers else 404, "only POST is served"))

    def send(self, answer: Answer) -> None:
        self.send_response(answer.status)
        if answer.content_type:
            self.send_header("content-type", answer.content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        time.sleep(answer.pause)
        for chunk in filter(None, answer.chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _entries(request: Request, reply: Reply) -> list[Entry]:
    calls = [Entry("call", call.name, request.call_id(n)) for n, call in enumerate(reply.calls)]
    return [Entry("text", reply.text), *calls] if reply.text else calls


def _error(status: int, message: str) -> Answer:
    """An error in a shape that every API's clients can read."""
    error = {"type": "invalid_request_error", "code": status, "message": message}
    body = json.dumps({"type": "error", "error": error}).encode()
    return Answer(status, "application/json", [body])
