"""The one tool that the programs here give their model."""


def shell(command: str) -> str:
    """Runs a command.

    Args:
        command: The command line.
    """
    return command.removeprefix("echo ")
