"""A pseudo-terminal, with a command in its foreground."""

import os
import re
import select
import signal
import subprocess
import termios
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

DEADLINE_SECONDS = 120
# A screen takes keys that come faster than this for pasted text.
BETWEEN_KEYS = 0.7
# Screens move the cursor in place of writing spaces, so text is compared without either.
NOT_TEXT = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\s")
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}


class Terminal:
    def __init__(self, command: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self.own_end, self._other_end = os.openpty()
        termios.tcsetwinsize(self.own_end, (50, 400))
        self.first_modes = termios.tcgetattr(self.own_end)
        self._shown = b""
        end, env = self._other_end, {**env, "TERM": "xterm-256color"}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command], env=env, cwd=folder, stdin=end, stdout=end, stderr=end
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.own_end)
        os.close(self._other_end)

    def type(self, line: str) -> None:
        for keys in (line[0], line[1:], "\r"):
            self._read(BETWEEN_KEYS)
            os.write(self.own_end, keys.encode())

    def wait_for(self, text: str) -> str:
        """Waits until `text` is shown, and gives what has followed it."""
        deadline, wanted = time.monotonic() + DEADLINE_SECONDS, NOT_TEXT.sub("", text)
        while wanted not in (shown := NOT_TEXT.sub("", self._shown.decode(errors="replace"))):
            assert time.monotonic() < deadline, f"{text!r} is not in {shown[-3000:]!r}"
            self._read(BETWEEN_KEYS)
        self._shown = b""
        return shown.partition(wanted)[2]

    def _read(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0 and select.select([self.own_end], [], [], left)[0]:
            piece = os.read(self.own_end, 1 << 16)
            self._shown += piece
            for question, answer in ANSWERS.items():
                os.write(self.own_end, answer * piece.count(question))
