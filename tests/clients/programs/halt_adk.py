"""Catches a halt in Google's ADK, as docs/guides/halts-in-code.md shows."""

import asyncio

from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.genai import errors, types
from tool import shell

options = types.HttpOptions(headers={"x-loopfuse-halt": "error"})
config = types.GenerateContentConfig(http_options=options)
agent = Agent(name="worker", model="gemini-2.5-flash", tools=[shell], generate_content_config=config)
try:
    asyncio.run(InMemoryRunner(agent).run_debug("Go.", quiet=True))
except errors.ClientError as error:
    if "loop_detected" not in str(error.details):
        raise
    print("caught", error)
