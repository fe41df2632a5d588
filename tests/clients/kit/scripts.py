"""The behaviours of the scripted model that the suites share."""

from collections.abc import Callable
from dataclasses import dataclass

from kit.model import Call, Reply, Request

TASK = "Find out what the commands print."
GO_ON = "I have fixed the cause, so please go on."
DONE = "The work is finished."
FINISH = Reply(DONE)
STUCK_COMMAND = "echo stuck"
HEALTHY_COMMANDS = ("echo one", "echo two", "echo three", "echo four")
RUNAWAY = "Here is my plan. " + "I will now check the file again. " * 1000


def shell(command: str) -> Reply:
    return Reply(calls=(Call("shell", {"command": command}),))


@dataclass
class Model:
    """A model that runs commands and ends its work in the way that its agent expects."""

    run: Callable[[str], Reply] = shell
    finish: Reply = FINISH
    _commands_run: int = 0

    def healthy(self, request: Request) -> Reply:
        """Runs a few different commands, then finishes."""
        if self._commands_run == len(HEALTHY_COMMANDS):
            return self.finish
        self._commands_run += 1
        return self.run(HEALTHY_COMMANDS[self._commands_run - 1])

    def stuck(self, request: Request) -> Reply:
        """Runs one command for ever, until a human says to go on."""
        if any(GO_ON in text for text in request.texts("user")):
            return self.healthy(request)
        return self.run(STUCK_COMMAND)
