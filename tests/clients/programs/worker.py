"""Serves jobs from standard input, a JSON line each, so that an SDK is imported only once.

A job is `{"mode", "url", "prompts", "force_tool"}`. Its answer lists what the SDK gave back,
in order: `{"text", "commands"}` for a reply, `{"status", "text"}` for an error.
"""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Seen = dict[str, Any]
Turn = Callable[[str], Iterator[Seen]]

KEY = "dummy-key"
MODEL = "scripted"
PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string"}},
    "required": ["command"],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Job:
    mode: str
    url: str
    prompts: list[str]
    force_tool: bool


def serve(conversation: Callable[[Job], Turn], status: Callable[[Exception], int | None]) -> None:
    for line in sys.stdin:
        job = Job(**json.loads(line))
        turn = conversation(job)
        seen: list[Seen] = []
        for prompt in job.prompts:
            try:
                seen.extend(turn(prompt))
            except Exception as error:
                seen.append({"status": status(error) or 0, "text": f"{error!r}"})
        print(json.dumps(seen), flush=True)
