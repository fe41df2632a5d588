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
    "runs": {"stopped": 52, "long": 47, "saved": 2340, "warned": 70},
    "other-runs": {"stopped": 31, "long": 24, "saved": 488, "warned": 49},
    "third-runs": {"stopped": 20, "long": 19, "saved": 736, "warned": 45},
}
AT_MOST: dict[str, dict[str, float]] = {
    "runs": {"wrong": 1, "healthy": 0, "solved": 1, "noise": 27, "lag": 6.0},
    "other-runs": {"wrong": 1, "healthy": 0, "solved": 1, "noise": 4, "lag": 9},
    "third-runs": {"wrong": 6, "healthy": 0, "solved": 1, "noise": 10},
}
# Sources that nothing is tuned on. Their runs are neither read nor scored, except with `--set-aside`.
SET_ASIDE = {"third-runs": {"browseruse-gpt4o", "dacode"}}


def load_scorer(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location("score", path)
    if not path.is_file() or spec is None or spec.loader is None:
        sys.exit(f"no scorer at {path}; set LOOPFUSE_RECORDINGS")
    module = importlib.util.module_from_spec(spec)
    sys.dont_write_bytecode = True
    spec.loader.exec_module(module)
    return module


def chosen_runs(
    scorer: ModuleType, recordings: Path, name: str, set_aside: bool
) -> tuple[list[Path], list[dict[str, str]]]:
    """The files and labels of the set `name`: either of its sources that are set aside, or of all the others."""
    runs = recordings / "data" / name
    sources = {path.name.removesuffix(".jsonl.xz"): path for path in sorted(runs.glob("*.jsonl.xz"))}
    chosen = {source: path for source, path in sources.items() if (source in SET_ASIDE.get(name, ())) == set_aside}
    if not chosen:
        sys.exit(f"{runs} has no such runs")
    labels = [run for run in scorer.table(runs / "labels.tsv") if run["file"].removesuffix(".jsonl.xz") in chosen]
    return list(chosen.values()), labels


def measure(binary: Path, recordings: Path, name: str, set_aside: bool = False) -> dict[str, float]:
    scorer = load_scorer(recordings / "tools/score.py")
    files, labels = chosen_runs(scorer, recordings, name, set_aside)
    verdicts = scorer.replay(str(binary), files)
    if absent := [run["id"] for run in labels if run["id"] not in verdicts]:
        sys.exit(f"replay reported nothing for {len(absent)} runs, such as {absent[0]}")
    scorer.report(labels, {**scorer.peers(recordings / "data" / name / "peers.tsv"), "loopfuse": verdicts})
    score = scorer.score(labels, verdicts)
    return {
        **{key: len(score[key]) for key in ("stopped", "warned", "wrong", "healthy", "solved", "noise")},
        "long": len(set(score["long"]) & set(score["stopped"])),
        "saved": score["saved"],
        "lag": statistics.median(score["lag"] or [0]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--set-aside", action="store_true", help="score only the sources that nothing is tuned on")
    args = parser.parse_args()
    if not args.binary.is_file():
        sys.exit(f"no binary at {args.binary}")

    recordings = Path(os.environ.get("LOOPFUSE_RECORDINGS", ""))
    if args.set_aside:
        for name in SET_ASIDE:
            measure(args.binary.resolve(), recordings, name, set_aside=True)
        return

    worse: list[str] = []
    for name, floors in AT_LEAST.items():
        now = measure(args.binary.resolve(), recordings, name)
        worse += [f"{name}: {key} is {now[key]}, below {n}" for key, n in floors.items() if now[key] < n]
        worse += [f"{name}: {key} is {now[key]}, above {n}" for key, n in AT_MOST[name].items() if now[key] > n]
    if worse:
        sys.exit("the score fell back: " + "; ".join(worse))


if __name__ == "__main__":
    main()
