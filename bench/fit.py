#!/usr/bin/env python3
"""Fit the screen's weights on labelled runs, and print them as settings.

    loopfuse replay --explain --format json runs.jsonl > traces.jsonl
    bench/fit.py --labels labels.tsv traces.jsonl > screen.toml

The labels are a table with tabs, and these columns: `id`; `loop`, which is `none` or `stuck`; `onset`, the first step
of a stuck run's loop; and `file`, the run's source. Runs with another label or with none are left out. It needs numpy.
"""

import argparse
import csv
import json
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Steps this near before and after an onset may be either, and are left out.
BEFORE_ONSET, AFTER_ONSET = 5, 3
# A longer loop weighs no more than one of this many steps, and the same for a healthy stretch.
LOOP_STEPS, HEALTHY_STEPS = 12, 60
# A source with more runs of a kind weighs no more than one with this many.
STUCK_RUNS, HEALTHY_RUNS = 15, 100
# Loops are rare, and the screen is there to find them: a stuck step weighs as much as this many healthy ones.
STUCK_WEIGHT = 8
# How strongly the weights are drawn towards zero.
PENALTY = 10.0
NEWTON_STEPS = 30
# The score at which `--check` counts a run as flagged.
FLAGGED = 0.8


@dataclass
class Run:
    id: str
    source: str
    onset: int | None
    steps: NDArray[np.int64]
    # For each step, each signal's two averages in turn.
    averages: Floats


def read_runs(label_files: list[Path], trace_files: list[Path]) -> tuple[list[str], list[Run]]:
    labels: dict[str, dict[str, str]] = {}
    for path in label_files:
        with path.open(newline="", encoding="utf-8-sig") as file:
            table = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
            if missing := {"id", "loop", "onset", "file"} - set(table.fieldnames or ()):
                sys.exit(f"{path} lacks the columns {', '.join(sorted(missing))}")
            labels |= {row["id"]: row for row in table if row["loop"] in ("none", "stuck")}
    signals, runs = [], []
    for path in trace_files:
        with path.open(encoding="utf-8-sig") as file:
            for line in map(json.loads, filter(str.strip, file)):
                if "signals" not in line:
                    sys.exit(f"{path} is not the output of `loopfuse replay --explain --format json`")
                signals, label = line["signals"], labels.get(str(line["id"]))
                screened = [step for step in line["trace"] if step["averages"]]
                if label is None or not screened:
                    continue
                if label["loop"] == "stuck" and not label["onset"].isdigit():
                    sys.exit(f"the stuck run {label['id']} has no onset")
                averages = np.array([step["averages"] for step in screened]).reshape(len(screened), -1) / 1000
                onset = int(label["onset"]) if label["loop"] == "stuck" else None
                runs.append(Run(label["id"], label["file"], onset, np.array([s["step"] for s in screened]), averages))
    if len({run.onset is None for run in runs}) < 2:
        sys.exit("the traces must hold both a healthy and a stuck run whose id is in the labels")
    return signals, runs


def examples(runs: list[Run]) -> tuple[Floats, Floats, Floats]:
    """Each step's averages, whether it is stuck, and how much it weighs."""
    alike = Counter((run.source, run.onset is None) for run in runs)
    inputs, targets, shares = [], [], []
    for run in runs:
        if run.onset is None:
            parts = [(run.averages, 0.0, HEALTHY_STEPS)]
        else:
            before, after = run.steps < run.onset - BEFORE_ONSET, run.steps >= run.onset + AFTER_ONSET
            parts = [(run.averages[before], 0.0, HEALTHY_STEPS), (run.averages[after], 1.0, LOOP_STEPS)]
        of_source = min(1, (HEALTHY_RUNS if run.onset is None else STUCK_RUNS) / alike[run.source, run.onset is None])
        for averages, target, most in parts:
            of_step = STUCK_WEIGHT if target else 1
            inputs.append(averages)
            targets.append(np.full(len(averages), target))
            shares.append(np.full(len(averages), of_source * of_step * min(1, most / max(len(averages), 1))))
    return np.concatenate(inputs), np.concatenate(targets), np.concatenate(shares)


@dataclass
class Model:
    bias: float
    weights: Floats
    # Each signal's mean in healthy steps, twice.
    usual: Floats

    def scores(self, averages: Floats) -> Floats:
        return logistic((averages - self.usual) @ self.weights + self.bias)


def logistic(log_odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))


def fit(signals: list[str], runs: list[Run]) -> Model:
    """Logistic regression. Only a length may have a negative weight, so that a warning's reasons are true."""
    inputs, targets, shares = examples(runs)
    usual = np.average(inputs[:, ::2], axis=0, weights=shares * (1 - targets)).repeat(2)
    inputs = np.column_stack([inputs - usual, np.ones(len(inputs))])
    is_free = np.array([name.endswith("_length") for name in signals for _ in range(2)] + [True])
    weights = np.zeros(inputs.shape[1])
    for _ in range(NEWTON_STEPS):
        scores = logistic(inputs @ weights)
        slope = inputs.T @ (shares * (targets - scores)) - PENALTY * weights
        curvature = (inputs.T * (shares * scores * (1 - scores))) @ inputs + PENALTY * np.eye(len(weights))
        moved = best_step(weights, slope, curvature, is_free)
        weights, change = moved, np.abs(moved - weights).max()
        if change < 1e-3:
            break
    return Model(float(weights[-1]), weights[:-1], usual)


def best_step(start: Floats, slope: Floats, curvature: Floats, is_free: NDArray[np.bool_]) -> Floats:
    """One step of Newton's method, found a weight at a time so that none falls below zero unless it `is_free`."""
    weights = start.copy()
    for _ in range(200):
        for at in range(len(weights)):
            best = weights[at] + (slope[at] - curvature[at] @ (weights - start)) / curvature[at, at]
            weights[at] = best if is_free[at] else max(best, 0)
    return weights


def check(signals: list[str], runs: list[Run]) -> None:
    """Scores each source with weights that were fitted on the others."""
    print(f"source left out: stuck and healthy runs whose score reaches {FLAGGED}", file=sys.stderr)
    for source in sorted({run.source for run in runs}):
        others = [run for run in runs if run.source != source]
        if len({run.onset is None for run in others}) < 2:
            continue
        model = fit(signals, others)
        own = [
            (run.onset is not None, model.scores(run.averages).max() >= FLAGGED) for run in runs if run.source == source
        ]
        stuck, healthy = ([flagged for is_stuck, flagged in own if is_stuck == kind] for kind in (True, False))
        print(f"{source:24} {sum(stuck):3} of {len(stuck):3}   {sum(healthy):3} of {len(healthy):3}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("traces", type=Path, nargs="+")
    parser.add_argument("--labels", type=Path, action="append", required=True)
    parser.add_argument("--check", action="store_true", help="also leave out one source at a time, and score it")
    args = parser.parse_args()
    try:
        signals, runs = read_runs(args.labels, args.traces)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read the input: {error}")
    if args.check:
        check(signals, runs)
    model = fit(signals, runs)
    stuck = sum(run.onset is not None for run in runs)
    print(f"# The screen's weights, as bench/fit.py fitted them on {len(runs)} runs, {stuck} of them stuck.\n")
    print(f"[detectors.stall.weights]\nbias = {model.bias:.2f}\n")
    print("# The weight of each signal's recent average, that of its longer one, and its usual value in a healthy run.")
    print("[detectors.stall.weights.signals]")
    for name, (recent, longer), usual in zip(signals, model.weights.reshape(-1, 2), model.usual[::2], strict=True):
        print(f"{name} = [{recent:.2f}, {longer:.2f}, {usual:.3f}]")


if __name__ == "__main__":
    main()
