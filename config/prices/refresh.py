"""Writes table.toml from the installed genai-prices: pip install -U genai-prices && python config/prices/refresh.py"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from genai_prices.data import providers

# Each maker's own list prices, for the names that are its own. A host's price for an open model cannot be told by name.
MAKERS = {
    "anthropic": "claude-",
    "openai": r"gpt-(?!oss)|chatgpt-|codex-|computer-use|o\d",
    "google": "gemini-",
    "x-ai": "grok-",
    "deepseek": "deepseek-",
    "mistral": r"\w+tral-",
    "moonshotai": "kimi-",
    "zai": "glm-",
    "minimax": "minimax-",
}
NOT_TEXT = re.compile("audio|image|tts|transcribe|realtime|live|voice|banana|omni|ocr|embed")
HALF_HOUR = 30
RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "searches": "web_searches_kcount",
}
HEADER = """\
# List prices in US dollars per million tokens, and per thousand searches. Written by refresh.py; do not edit.
# Source: genai-prices {version} (https://github.com/pydantic/genai-prices), as of {date}.
# Copyright (c) Pydantic Services Inc. 2025 to present, under the MIT licence: see LICENSE in this folder.
"""


def literals(clause: Any) -> Iterator[str]:
    """The names that a model's match rule spells out."""
    for inner in [*getattr(clause, "or_", []), *getattr(clause, "and_", [])]:
        yield from literals(inner)
    for kind in ("equals", "starts_with", "contains"):
        if name := getattr(clause, kind, None):
            yield name


def rate(value: Any, prompt: int) -> float:
    """The rate for a prompt of this many tokens."""
    tiers = [tier.price for tier in getattr(value, "tiers", []) if prompt > tier.start]
    return float(tiers[-1] if tiers else getattr(value, "base", value))


def inline(fields: dict[str, Any]) -> str:
    return "{ " + ", ".join(f"{key} = {value}" for key, value in fields.items()) + " }"


def fields_of(prices: Any) -> dict[str, Any]:
    values = {ours: vars(prices)[theirs] for ours, theirs in RATES.items() if vars(prices).get(theirs) is not None}
    if "input" not in values or "output" not in values:
        return {}
    fields: dict[str, Any] = {key: rate(value, 0) for key, value in values.items()}
    if starts := [tier.start for value in values.values() for tier in getattr(value, "tiers", [])]:
        fields["long_above"] = min(starts)
        fields["long"] = inline({key: rate(value, max(starts) + 1) for key, value in values.items()})
    return fields


def row(model: Any, today: datetime) -> str | None:
    """The highest price of the day, with the lowest as its off-peak price."""
    minutes = range(0, 24 * 60, HALF_HOUR)
    day = {at: fields_of(model.get_prices(today.replace(hour=at // 60, minute=at % 60 + 1))) for at in minutes}
    lowest, *_, highest = sorted(day.values(), key=lambda fields: fields.get("output", 0))
    if lowest == highest:
        return inline(highest) if highest else None
    runs = (list(run) for is_low, run in groupby(minutes, key=lambda at: day[at] == lowest) if is_low)
    spans = [[run[0], run[-1] + HALF_HOUR] for run in runs]
    return inline({**highest, "off_peak_minutes": spans, "off_peak": inline(lowest)})


def main() -> None:
    today = datetime.now(UTC)
    rows: dict[str, str] = {}
    for provider in (provider for provider in providers if provider.id in MAKERS):
        for model in provider.models:
            if NOT_TEXT.search(model.id) or not (prices := row(model, today)):
                continue
            for name in sorted(
                {model.id.lower(), *map(str.lower, literals(model.match))}, key=lambda it: (len(it), it)
            ):
                if not re.match(MAKERS[provider.id], name) or provider.find_model(name) is not model:
                    continue
                key = re.sub("[.@]", "-", name).rstrip("-")
                undated = re.sub(r"-(latest|preview|\d{4}-\d\d-\d\d|\d{3,8})$", "", key)
                # loopfuse finds a dated name by its undated one.
                if rows.get(undated) != prices:
                    rows.setdefault(key, prices)
    header = HEADER.format(version=version("genai-prices"), date=today.date())
    lines = "".join(f'"{name}" = {prices}\n' for name, prices in sorted(rows.items()))
    Path(__file__).with_name("table.toml").write_text(f"{header}\n{lines}")


if __name__ == "__main__":
    main()
