"""Seeded conversations of a coding agent that makes progress at every step."""

import random
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]

SYSTEM_PROMPT = "You work on a Python repository. Use the tools, and stop when the tests pass."
SYLLABLES = [first + second for first in "bcdfgklmnprstvz" for second in ("a", "en", "i", "or", "u")]
FILLERS = ("the", "a", "in", "of", "and", "when", "is", "so", "with", "that", "from", "not")


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Json
    result: str


@dataclass(frozen=True)
class Step:
    text: str
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True)
class Conversation:
    task: str
    steps: tuple[Step, ...] = ()

    def first(self, steps: int) -> "Conversation":
        return replace(self, steps=self.steps[:steps])

    def named(self, name: object) -> "Conversation":
        """The same steps after another opening, which makes the whole history new to the proxy."""
        return replace(self, task=f"Ticket {name}. {self.task}")


@dataclass(frozen=True)
class Shape:
    """The defaults make a last request of about 110 KB."""

    steps: int = 40
    parallel_calls: int = 1
    result_bytes: int = 2600


USUAL = Shape()


class Author:
    """Writes prose, code and test output that never repeat."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._words = ["".join(self._random.choices(SYLLABLES, k=3)) for _ in range(4000)]

    def conversation(self, shape: Shape = USUAL, task_words: int = 300) -> Conversation:
        steps = tuple(self._step(number, shape) for number in range(shape.steps))
        return Conversation(self.prose(task_words), steps)

    def prose(self, words: int) -> str:
        pools = self._random.choices([self._words, FILLERS], weights=[2, 1], k=words)
        return " ".join(self._random.choice(pool) for pool in pools).capitalize() + "."

    def deltas(self, count: int) -> list[str]:
        """The pieces of a streamed text, a word each."""
        return [f" {word}" for word in self.prose(count).split()]

    def tools(self, count: int) -> list[Json]:
        """Tool definitions of about 1 KB each."""
        return [self._tool() for _ in range(count)]

    def _tool(self) -> Json:
        fields = {self._name(): {"type": "string", "description": self.prose(12)} for _ in range(4)}
        schema = {"type": "object", "properties": fields}
        return {"name": self._name(), "description": self.prose(58), "parameters": schema}

    def _step(self, number: int, shape: Shape) -> Step:
        kinds = range(number, number + shape.parallel_calls)
        return Step(self.prose(20), tuple(self._call(kind, shape.result_bytes) for kind in kinds))

    def _call(self, kind: int, result_bytes: int) -> Call:
        call_id = f"call_{self._random.getrandbits(96):024x}"
        path = f"src/{self._name()}.py"
        length = int(result_bytes * self._random.uniform(0.4, 1.6))
        match kind % 4:
            case 0:
                command = {"command": f"grep -rn '{self._name()}' src | head -n 200"}
                lines = enumerate(self._code(length // 2).splitlines(), 1)
                found = "".join(f"{path}:{number}:{line}\n" for number, line in lines)
                return Call(call_id, "bash", command, found)
            case 1:
                return Call(call_id, "read_file", {"path": path}, self._code(length))
            case 2:
                edit = {"path": path, "old_string": self._code(1), "new_string": self._code(200)}
                return Call(call_id, "edit_file", edit, f"Edited {path}.")
            case _:
                command = {"command": f"python -m pytest -v tests/test_{self._name()}.py"}
                return Call(call_id, "bash", command, self._test_output(length))

    def _name(self) -> str:
        return "_".join(self._random.choices(self._words, k=2))

    def _code(self, length: int) -> str:
        functions, written = [], 0
        while written < length:
            name, value, key, other = self._random.choices(self._words, k=4)
            functions.append(
                f"def {name}({value}, limit={self._random.randrange(500)}):\n"
                f'    """{self.prose(6)}"""\n'
                f'    if not re.match(r"^{key}\\s+\\d+$", {value}["{other}"]):\n'
                f'        raise ValueError(f"bad {key}: {{{value}!r}}\\n")\n'
                f"    return {other}.{self._name()}({value}[:limit])\n\n"
            )
            written += len(functions[-1])
        return "".join(functions)

    def _test_output(self, length: int) -> str:
        count, module = length // 70 + 1, self._name()
        lines = [
            f"tests/test_{module}.py::test_{self._name()} \x1b[32mPASSED\x1b[0m [{done:3}%]"
            for done in (100 * number // count for number in range(1, count + 1))
        ]
        return "\n".join([*lines, f"✓ {count} passed in {self._random.uniform(0, 9):.2f}s"])
