"""An agent loop on the google-genai SDK, whole or streamed."""

from collections.abc import Iterator
from typing import Any

from google import genai
from google.genai import types
from tool import shell
from worker import KEY, MODEL, PARAMETERS, Job, Seen, Turn, serve


def conversation(job: Job) -> Turn:
    client = genai.Client(api_key=KEY, http_options={"base_url": job.url})
    declaration = {"name": "shell", "parameters_json_schema": PARAMETERS}
    config: Any = {
        "tools": [{"function_declarations": [declaration]}],
        "tool_config": {"function_calling_config": {"mode": "ANY" if job.force_tool else "AUTO"}},
        "temperature": 0.2,
    }
    history: list[Any] = []

    def ask() -> list[Any]:
        request: dict[str, Any] = {"model": MODEL, "contents": history, "config": config}
        if "stream" in job.mode:
            chunks: list[Any] = list(client.models.generate_content_stream(**request))
        else:
            chunks = [client.models.generate_content(**request)]
        assert chunks[-1].candidates[0].finish_reason == "STOP", "the reply has no ending"
        return [part for chunk in chunks for part in chunk.parts or []]

    def turn(prompt: str) -> Iterator[Seen]:
        history.append(types.UserContent(prompt))
        while True:
            parts = ask()
            history.append(types.ModelContent(parts))
            commands = [part.function_call.args["command"] for part in parts if part.function_call]
            yield {"text": "".join(part.text or "" for part in parts), "commands": commands}
            if not commands:
                return
            history.append(types.UserContent([result(command) for command in commands]))

    return turn


def result(command: str) -> types.Part:
    return types.Part.from_function_response(name="shell", response={"output": shell(command)})


serve(conversation, lambda error: getattr(error, "code", None))
