#!/usr/bin/env python3
"""Fail when detection with default settings scores worse on the recorded runs than it used to.

    LOOPFUSE_RECORDINGS=FOLDER bench/score.py target/release/loopfuse

The runs and their scorer are not part of the repository; docs/comparison.md describes them.
"""

import argparse
import importlib.util
import os
import statistics
import sys
from pathlib import Path
from types import ModuleType

# Counts of runs, but `saved` and `lag` are in steps. Tighten them when the score improves.
AT_LEAST: dict[str, dict[str, float]] = {
    "runs": {"stopped": 64, "long": 58, "saved": 2829, "warned": 72},
    "other-runs": {"stopped": 35, "long": 28, "saved": 620, "warned": 48},
}
AT_MOST: dict[str, dict[str, float]] = {
    "runs": {"wrong": 1, "solved": 1, "noise": 27, "lag": 6.0},
    "other-runs": {"wrong": 1, "solved": 1, "noise": 3, "lag": 7},
}


def load_scorer(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("score", path)
    if not path.is_file() or spec is None or spec.loader is None:
        sys.exit(f"no scorer at {path}; set LOOPFUSE_RECORDINGS")
    module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    return module


def measure(binary: Path, recordings: Path, name: str) -> dict[str, float]:
    scorer = load_scorer(recordings / "tools/score.py")
    runs = recordings / "data" / name
    labels = scorer.table(runs / "labels.tsv")
    verdicts = scorer.replay(str(binary), sorted(runs.glob("*.jsonl.xz")))
    if absent := [run["id"] for run in labels if run["id"] not in verdicts]:
        sys.exit(f"replay reported nothing for {len(absent)} runs, such as {absent[0]}")
    scorer.report(labels, {"loopfuse": verdicts})
    score = scorer.score(labels, verdicts)
    return {
        **{key: len(score[key]) for key in ("stopped", "warned", "wrong", "solved", "noise")},
        "long": len(set(score["long"]) & set(score["stopped"])),
        "saved": score["saved"],
        "lag": statistics.median(score["lag"] or [0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    args = parser.parse_args()
    if not args.binary.is_file():
        sys.exit(f"no binary at {args.binary}")

    worse: list[str] = []
    for name, floors in AT_LEAST.items():
        now = measure(args.binary.resolve(), Path(os.environ.get("LOOPFUSE_RECORDINGS", "")), name)
        worse += [f"{name}: {key} is {now[key]}, below {n}" for key, n in floors.items() if now[key] < n]
        worse += [f"{name}: {key} is {now[key]}, above {n}" for key, n in AT_MOST[name].items() if now[key] > n]
    if worse:
        sys.exit("the score fell back: " + "; ".join(worse))


if __name__ == "__main__":
    main()
