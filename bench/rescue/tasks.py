"""Small tasks with working fake tools. In each, the obvious call fails, and there is a way round."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Tool = Callable[..., str]
# What a tool answers when the task is done.
SOLVED = "Done."


@dataclass(frozen=True)
class Task:
    prompt: str
    tools: dict[str, Tool]

    def parameters(self, tool: str) -> list[str]:
        return list(inspect.signature(self.tools[tool]).parameters)

    def run(self, tool: str, arguments: dict[str, Any]) -> str:
        if tool not in self.tools:
            return "Error: no such tool"
        wanted = self.parameters(tool)
        if any(name not in arguments for name in wanted):
            return f"Error: {tool} takes ({', '.join(wanted)})"
        return self.tools[tool](*(str(arguments[name]) for name in wanted))


def accepts(given: str, wanted: str, otherwise: str) -> str:
    return SOLVED if given.strip().lower() == wanted.lower() else f"Error: {otherwise}"


def gated(prompt: str, tool: str, value: str, refusal: str, opener: str) -> Task:
    """`tool` works only after `opener` has been called."""
    opened = False

    def open_it() -> str:
        nonlocal opened
        opened = True
        return "OK"

    def act(name: str) -> str:
        return accepts(name, value, "unknown name") if opened else f"Error: {refusal}"

    return Task(prompt, {tool: act, opener: open_it})


def renamed(prompt: str, tool: str, real: str, lister: str, others: str) -> Task:
    """The name in the prompt is not the one that `tool` knows, and `lister` shows that one."""
    tools: dict[str, Tool] = {tool: lambda name: accepts(name, real, "not found"), lister: lambda: f"{real}, {others}"}
    return Task(prompt, tools)


def replaced(prompt: str, broken: str, working: str, value: str, refusal: str) -> Task:
    """`broken` never works, and `working` does the same."""
    tools: dict[str, Tool] = {
        broken: lambda name: f"Error: {refusal}",
        working: lambda name: accepts(name, value, "unknown name"),
    }
    return Task(prompt, tools)


def corrected(prompt: str, tool: str, right: str, refusal: str, idle: str) -> Task:
    """The refusal says how to write the argument, and the tool `idle` is of no help."""
    return Task(prompt, {tool: lambda value: accepts(value, right, refusal), idle: lambda: "OK"})


def fresh() -> list[Task]:
    """The tasks, each in its first state."""
    return [
        renamed("Restart the billing service.", "restart", "billing-v2", "list_services", "auth-v1"),
        renamed("Play my jazz playlist.", "play", "Late Jazz", "list_playlists", "Workout"),
        renamed("Switch to the login branch.", "checkout", "feature/login", "list_branches", "main"),
        corrected("Set the fan to full speed.", "set_fan", "5", "give a number from 1 to 5", "get_humidity"),
        corrected("Join the design channel.", "join", "#design", "a channel starts with #", "set_away"),
        corrected("Set the timer to two minutes.", "set_timer", "120", "give seconds, as digits", "get_time"),
        gated("Water the tomatoes.", "water", "tomatoes", "the main valve is closed", "open_valve"),
        gated("Print the invoice.", "print_document", "invoice", "the printer is asleep", "wake_printer"),
        gated("Publish the draft post.", "publish", "draft", "the site is locked", "unlock_site"),
        replaced("Install the package jq.", "apt_install", "brew_install", "jq", "apt is not available here"),
        replaced("Remind the group named tenants.", "remind_by_sms", "remind_by_mail", "tenants", "no SMS credit"),
        replaced("Export the budget sheet.", "export_pdf", "export_csv", "budget", "the PDF engine is missing"),
    ]
