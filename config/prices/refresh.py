"""Writes table.tsv from the installed genai-prices: pip install -U genai-prices && python config/prices/refresh.py"""

import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from genai_prices.data import providers

# Each maker's own list prices, for the names that are its own.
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
# At a host that is none of these, an open model has the price of the first that offers it.
HOSTS = {
    "openrouter": "openrouter.ai",
    "together": "together.xyz",
    "fireworks": "fireworks.ai",
    "groq": "groq.com",
    "cerebras": "cerebras.ai",
    "novita": "novita.ai",
    "baseten": "baseten.co",
    "cohere": "cohere.com",
    "aws": "amazonaws.com",
}
NOT_TEXT = re.compile("audio|image|tts|transcribe|realtime|live|voice|banana|omni|ocr|embed")
HALF_HOUR = 30
# `scan` prices old logs, so earlier prices are kept for this long.
HISTORY = timedelta(days=365)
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
# Date: {date}
# Source: genai-prices {version} (https://github.com/pydantic/genai-prices).
# Copyright (c) Pydantic Services Inc. 2025 to present, under the MIT licence: see LICENSE in this folder.
"""
Fields = dict[str, Any]


def patterns(clause: Any) -> Iterator[str]:
    """The names and prefixes that a match rule spells out. loopfuse itself takes off what may come before them."""
    for inner in [*getattr(clause, "or_", []), *getattr(clause, "and_", [])]:
        yield from patterns(inner)
    for kind, ending in (("equals", ""), ("ends_with", ""), ("starts_with", "*"), ("contains", "*")):
        if name := getattr(clause, kind, None):
            yield name.lower() + ending
    # These regular expressions are one name with a date after it.
    if dated := re.fullmatch(r"\^((?:[\w/-]|\\\.)+?)(?:-|\[-@\])\\d[-\\d{}\d]+\$", getattr(clause, "regex", "")):
        yield dated[1].replace("\\", "")


def names_of(provider: Any, model: Any) -> list[str]:
    """The model's names, in the table's spelling."""
    names = set(patterns(model.match))
    if provider.find_model(model.id) is model:
        names.add(model.id.lower())
    if provider.id in MAKERS:
        names = {name for name in names if re.match(MAKERS[provider.id], name)}
    elif provider.id == "openrouter":
        # Other gateways leave out the maker. A name without a digit, such as "auto", may be anything there.
        names |= {bare for name in names if re.search(r"\d", bare := name.rpartition("/")[2])}
    return sorted({re.sub("[.@]", "-", name) for name in names if " " not in name})


def rate(value: Any, prompt: int) -> float:
    """The rate for a prompt of this many tokens."""
    tiers = [tier.price for tier in getattr(value, "tiers", []) if prompt > tier.start]
    return float(tiers[-1] if tiers else getattr(value, "base", value))


def fields_of(prices: Any) -> Fields:
    values = {ours: vars(prices)[theirs] for ours, theirs in RATES.items() if vars(prices).get(theirs) is not None}
    if "input" not in values or "output" not in values:
        return {}
    fields: Fields = {key: rate(value, 0) for key, value in values.items()}
    if starts := [tier.start for value in values.values() for tier in getattr(value, "tiers", [])]:
        fields["long_above"] = min(starts)
        fields["long"] = {key: rate(value, max(starts) + 1) for key, value in values.items()}
    return fields


def rates_on(model: Any, day: date, context: dict[str, str] | None = None) -> Fields:
    """The highest price of the day, with the lowest as its off-peak price."""
    minutes = range(0, 24 * 60, HALF_HOUR)
    moments = {at: datetime.combine(day, time(at // 60, at % 60 + 1), UTC) for at in minutes}
    rates = {at: fields_of(model.get_prices(moment, context)) for at, moment in moments.items()}
    lowest, *_, highest = sorted(rates.values(), key=lambda fields: fields.get("output", 0))
    if lowest == highest or not lowest:
        return highest
    runs = (list(run) for is_low, run in groupby(minutes, key=lambda at: rates[at] == lowest) if is_low)
    return {**highest, "off_peak_minutes": [[run[0], run[-1] + HALF_HOUR] for run in runs], "off_peak": lowest}


def price_on(model: Any, day: date) -> Fields:
    """The day's rates, with those of each tier that differs."""
    standard, tiers = rates_on(model, day), {}
    for variant in model.price_variants or []:
        tier = variant.when.get("service_tier") or variant.when.get("speed")
        if tier and (rates := rates_on(model, day, variant.when)) != standard:
            tiers[tier] = rates
    return {**standard, "tiers": tiers} if standard and tiers else standard


def price_of(model: Any, today: date) -> Fields:
    """The price at the start of the history, and each change since, or still to come."""
    rules = [*(model.prices if isinstance(model.prices, list) else []), *(model.price_variants or [])]
    starts = {rule.constraint.start_date for rule in rules if hasattr(rule.constraint, "start_date")}
    days = [today - HISTORY, *sorted(day for day in starts if day > today - HISTORY)]
    prices = [(day, price) for day in days if (price := price_on(model, day))]
    changes = [next(same) for _, same in groupby(prices, key=lambda dated: dated[1])]
    if len(changes) > 1:
        return {**changes[0][1], "from": {str(day): price for day, price in changes[1:]}}
    return changes[0][1] if changes else {}


def rows(provider: Any, today: date) -> Iterator[str]:
    """A name belongs to the first model that has it. A maker's model that is not billed as text has the price null."""
    taken: set[str] = set()
    for model in provider.models:
        names = [name for name in names_of(provider, model) if name not in taken]
        price = None if NOT_TEXT.search(model.id) else price_of(model, today) or None
        if names and (price or provider.id in MAKERS):
            taken.update(names)
            yield f"{HOSTS.get(provider.id, '')}\t{' '.join(names)}\t{json.dumps(price, separators=(',', ':'))}\n"


def main() -> None:
    today, by_id = datetime.now(UTC).date(), {provider.id: provider for provider in providers}
    lines = [row for name in [*MAKERS, *HOSTS] for row in rows(by_id[name], today)]
    header = HEADER.format(version=version("genai-prices"), date=today)
    Path(__file__).with_name("table.tsv").write_text(header + "".join(lines))


if __name__ == "__main__":
    main()
