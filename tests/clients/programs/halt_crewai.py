"""Catches a halt in CrewAI, as docs/guides/halts-in-code.md shows."""

import openai
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from tool import shell

llm = LLM(model="openai/gpt-4o", default_headers={"x-loopfuse-halt": "error"})
agent = Agent(role="Worker", goal="Work.", backstory="", llm=llm, tools=[tool(shell)], max_retry_limit=0)
tasks = [Task(description=it, expected_output="Text.", agent=agent) for it in ("Go.", "Write up.")]
try:
    Crew(agents=[agent], tasks=tasks).kickoff()
except openai.PermissionDeniedError as error:
    if error.code != "loop_detected":
        raise
    print("caught", error)
