"""Catches a halt in AutoGen, as docs/guides/halts-in-code.md shows."""

import asyncio

import openai
from autogen_agentchat.agents import AssistantAgent
from autogen_ext.models.openai import OpenAIChatCompletionClient
from tool import shell

client = OpenAIChatCompletionClient(model="gpt-4o", default_headers={"x-loopfuse-halt": "error"})
agent = AssistantAgent("worker", client, tools=[shell], max_tool_iterations=25)
try:
    asyncio.run(agent.run(task="Go."))
except openai.PermissionDeniedError as error:
    if error.code != "loop_detected":
        raise
    print("caught", error)
