"""Seeded runs of a browser agent that rebuilds one message at each step, and reaches a new page each time."""

import base64
import json
import random
from collections.abc import Iterator

from .apis import CHAT, MODEL, Request, encode
from .conversations import Author, Json, Step

STEPS = 20
ELEMENTS = 120
INSTRUCTION_WORDS = 2000
TAGS = ("a", "button", "input", "li", "span")


def run(author: Author, screenshot_bytes: int) -> Iterator[tuple[Request, Step]]:
    """Each request with its reply. A request retells the earlier steps, and shows only the present page."""
    instructions, task = author.prose(INSTRUCTION_WORDS), author.prose(40)
    dice = random.Random(task)
    retold: list[str] = []
    for number in range(1, STEPS + 1):
        elements = (f"[{dice.randrange(9999)}]<{dice.choice(TAGS)} />\n\t{author.prose(5)}" for _ in range(ELEMENTS))
        text = "\n".join([f"Task: {task}", *retold, f"Step {number} of {STEPS}", *elements])
        parts: list[Json] = [{"type": "text", "text": text}]
        if screenshot_bytes:
            image = base64.b64encode(dice.randbytes(screenshot_bytes)).decode()
            parts.append({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}})
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": parts}]
        memory, goal, index = author.prose(25), author.prose(12), dice.randrange(9999)
        said = {"thinking": author.prose(60), "memory": memory, "goal": goal, "action": [{"click": {"index": index}}]}
        yield Request(CHAT.path, encode({"model": MODEL, "messages": messages})), Step(json.dumps(said))
        retold += [memory, goal, f"Clicked element {index}."]
