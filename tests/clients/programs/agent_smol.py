"""One turn of a smolagents agent (`tools` or `code`), continuing the working folder's memory."""

import pickle
import sys
from pathlib import Path

from smolagents import AgentError, CodeAgent, OpenAIModel, ToolCallingAgent, tool
from tool import shell

style, prompt = sys.argv[1:]
kind = {"tools": ToolCallingAgent, "code": CodeAgent}[style]
agent = kind(tools=[tool(shell)], model=OpenAIModel("scripted"))
saved = Path("memory.pickle")
if saved.exists():
    agent.memory.steps = pickle.loads(saved.read_bytes())
try:
    print(agent.run(prompt, reset=False))
except AgentError as error:
    sys.exit(str(error))
finally:
    saved.write_bytes(pickle.dumps(agent.memory.steps))
