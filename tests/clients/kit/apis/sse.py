"""Server-sent event framing."""

import json

from kit.model import Json


def data(payload: Json) -> bytes:
    return f"data: {json.dumps(payload)}\n\n".encode()


def named(payload: Json) -> bytes:
    """An event whose name repeats its payload's type."""
    return f"event: {payload['type']}\n".encode() + data(payload)
