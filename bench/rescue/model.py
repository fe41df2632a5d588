"""A Chat Completions server with tool calls, in front of a local Ollama model that has only plain chat."""

import functools
import json
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

Json = dict[str, Any]
OPEN, CLOSE = "<tool_call>", "</tool_call>"


def post(url: str, body: str) -> Json:
    request = urllib.request.Request(url, body.encode(), {"content-type": "application/json"})
    with urllib.request.urlopen(request, timeout=1800) as reply:
        answer: Json = json.load(reply)
    return answer


def call(number: int, name: str, arguments: Json) -> Json:
    """An assistant's message with one call."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    made = {"id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [made]}


def as_plain_chat(request: Json) -> list[Json]:
    functions = [tool["function"] for tool in request["tools"]]
    tools = ", ".join(f"{it['name']}({', '.join(it['parameters']['properties'])})" for it in functions)
    form = f'{OPEN}[{{"name": "...", "arguments": {{...}}}}]{CLOSE}'
    system = (
        f"Your tools: {tools}. Call one at a time, as {form}. If you are stuck or finished, tell the user in words."
    )
    messages = [{"role": "system", "content": system}]
    for message in request["messages"]:
        if message["role"] == "tool":
            messages.append({"role": "user", "content": f"The tool says: {message['content']}"})
        elif calls := message.get("tool_calls"):
            function = calls[0]["function"]
            written = json.dumps([{"name": function["name"], "arguments": json.loads(function["arguments"])}])
            messages.append({"role": "assistant", "content": f"{OPEN}{written}{CLOSE}"})
        else:
            messages.append(message)
    return messages


def as_message(text: str, number: int) -> Json:
    try:
        made, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
        return call(number, made["name"], dict(made.get("arguments") or {}))
    except (ValueError, KeyError, TypeError):
        return {"role": "assistant", "content": text}


class Model(HTTPServer):
    """Counts the tokens of every request that it serves, withheld ones included."""

    def __init__(self, ollama_port: int, name: str) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name = name
        self.tokens = 0
        # The seed is fixed, so an equal request has an equal answer.
        self.ask = functools.cache(functools.partial(post, f"http://127.0.0.1:{ollama_port}/v1/chat/completions"))
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request: Json) -> Json:
        settings = {"temperature": request["temperature"], "seed": 1, "max_tokens": 40, "stop": [CLOSE]}
        reply = self.ask(json.dumps({"model": self.name, "messages": as_plain_chat(request), **settings}))
        self.tokens += reply["usage"]["total_tokens"]
        message = as_message(reply["choices"][0]["message"]["content"], len(request["messages"]))
        finish = "tool_calls" if "tool_calls" in message else "stop"
        return {**reply, "choices": [{"index": 0, "message": message, "finish_reason": finish}]}


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(self.server.answer(request)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
