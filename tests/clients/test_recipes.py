"""Each row of docs/guides/providers.md takes its client's call to the provider's own path, and inspects it."""

import json
import urllib.request

import pytest

from kit.proxy import serve
from kit.upstream import Answer, Server

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
AZURE = "/openai/deployments/d/chat/completions?api-version=1"
VERTEX = "/v1/projects/p/locations/l/publishers"
# The upstream's path, the path that the client calls, the one that the provider serves, the API.
RECIPES = {
    "ollama": ("", "/api/chat", "/api/chat", "ollama"),
    "vllm": ("", "/v1/chat/completions", "/v1/chat/completions", "chat"),
    "openrouter": ("/api/v1", "/v1/chat/completions", "/api/v1/chat/completions", "chat"),
    "azure": ("", AZURE, AZURE, "chat"),
    "azure-v1": ("/openai/v1", "/v1/chat/completions", "/openai/v1/chat/completions", "chat"),
    "vertex": ("", *[f"{VERTEX}/google/models/m:generateContent"] * 2, "gemini"),
    "vertex-claude": ("", *[f"{VERTEX}/anthropic/models/m:rawPredict"] * 2, "anthropic"),
    "bedrock": ("/openai/v1", "/v1/chat/completions", "/openai/v1/chat/completions", "chat"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_call_arrives_at_the_providers_path_and_is_inspected(name: str) -> None:
    base, called, served, api = RECIPES[name]
    body = json.dumps(GEMINI if api == "gemini" else CHAT).encode()

    def echo(target: str, _: bytes) -> Answer:
        return Answer(200, "text/plain", [target.encode()])

    with Server(echo) as provider, serve(provider.url + base) as proxy:
        with urllib.request.urlopen(proxy.url + called, body, timeout=30) as response:
            assert response.read().decode() == served
        assert proxy.count("loopfuse_requests_total", api=api) == 1
        assert proxy.count("loopfuse_uninspected_total", reason="api") == 0
