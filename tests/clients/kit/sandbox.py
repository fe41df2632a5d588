"""Runs a client with nothing of the caller's: no variables, no home folder and no real key."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "programs"
DUMMY_KEY = "dummy-key"
DEADLINE_SECONDS = 300


@dataclass(frozen=True)
class Run:
    status: int
    output: str


def installed(pins: str, program: str) -> str:
    """A program that `run` installed from `pins/PINS.txt`."""
    folder = "bin" if pins.startswith("python") else "node_modules/.bin"
    return str(Path(os.environ["LOOPFUSE_CLIENTS"], pins, folder, program))


class Sandbox:
    def __init__(self, folder: Path) -> None:
        self.home = folder / "home"
        self.work = folder / "work"
        self.home.mkdir(parents=True)
        # Codex works only inside a repository.
        subprocess.run(["git", "init", "--quiet", str(self.work)], check=True)
        node = Path(installed("node-sdk", "node"))
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{node.parent}:/usr/bin:/bin",
            "NODE_PATH": str(node.parents[1]),
        }

    def write(self, name: str, text: str) -> None:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, command: Sequence[str], env: Mapping[str, str]) -> Run:
        with subprocess.Popen(
            command,
            env={**self.env, **env},
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=DEADLINE_SECONDS)
            except BaseException:
                # The whole group, since the launchers from npm leave the work to a child.
                os.killpg(process.pid, signal.SIGKILL)
                raise
        return Run(process.returncode, output)
