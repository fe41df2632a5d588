"""One turn of a pydantic-ai agent, which continues the history in the working folder."""

import sys
from pathlib import Path

from pydantic_ai import Agent, ModelMessagesTypeAdapter
from tool import shell

saved = Path("history.json")
history = ModelMessagesTypeAdapter.validate_json(saved.read_bytes()) if saved.exists() else None
result = Agent("openai:scripted", tools=[shell]).run_sync(sys.argv[1], message_history=history)
saved.write_bytes(result.all_messages_json())
print(result.output)
