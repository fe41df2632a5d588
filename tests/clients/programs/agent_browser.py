"""Drives Chromium with browser-use, and catches a halt as docs/guides/halts-in-code.md shows."""

import asyncio
import os
import shutil
import sys

from browser_use import Agent, Browser, ChatOpenAI


async def main() -> None:
    browser = Browser(
        executable_path=shutil.which("chromium"),
        headless=True,
        chromium_sandbox=os.geteuid() != 0,
        enable_default_extensions=False,
    )
    agent = Agent(
        task="Press Next until the last page.",
        llm=ChatOpenAI(model="gpt-4o"),
        browser=browser,
        initial_actions=[{"navigate": {"url": sys.argv[1]}}],
        max_failures=1,
        use_judge=False,
    )
    history = await agent.run(max_steps=24)
    halts = [error for error in history.errors() if error and "[loopfuse] Halted" in error]
    print("caught" if halts else "finished", halts or history.final_result())


asyncio.run(main())
