"""One turn of an openai-agents agent, which continues the session in the working folder."""

import sys

from agents import Agent, Runner, SQLiteSession, function_tool
from tool import shell

agent = Agent(name="worker", model="scripted", tools=[function_tool(shell)])
session = SQLiteSession("only", "session.db")
# The default limit of 10 turns would stop the loop whether or not the proxy does.
print(Runner.run_sync(agent, sys.argv[1], session=session, max_turns=50).final_output)
