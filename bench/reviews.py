"""Measure the reviewer on the recorded runs, with answers from a file.

    export LOOPFUSE_RECORDINGS=FOLDER
    python3 -m bench.reviews target/release/loopfuse third-runs --digests digests.jsonl
    python3 -m bench.reviews target/release/loopfuse third-runs --answers answers.jsonl

The first line of the digests has the reviewer's `instructions`. Each other has an `id` and a `digest`, in the order of
their hashes and with no label. An answer is a line such as {"id": "…", "stuck": 0.9}. A digest without one counts as
"not stuck", and only those are written.
"""

import argparse
import hashlib
import json
import lzma
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from bench.score import chosen_runs, load_scorer


class Reviewer(ThreadingHTTPServer):
    """A Chat Completions server that answers from `answers`, and keeps the digests that have none."""

    def __init__(self, answers: dict[str, float]) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers = answers
        self.instructions = ""
        self.unanswered: dict[str, Any] = {}


class Handler(BaseHTTPRequestHandler):
    server: Reviewer

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.instructions, digest = (message["content"] for message in request["messages"])
        name = hashlib.sha256(digest.encode()).hexdigest()[:10]
        if name not in self.server.answers:
            self.server.unanswered[name] = json.loads(digest)
        message = {"role": "assistant", "content": json.dumps({"stuck": self.server.answers.get(name, 0)})}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode())

    def log_message(self, *_: Any) -> None:
        pass


def replay(binary: Path, files: list[Path], reviewer: Reviewer, most: int) -> dict[str, dict[str, Any]]:
    """Each run's line of output, by its id."""
    settings = {"model": "file", "check": False, "max_per_hour": 10**9, "max_per_session": most}
    settings["url"] = f"http://127.0.0.1:{reviewer.server_port}/v1"
    lines: dict[str, dict[str, Any]] = {}
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as config:
        config.write("".join(f"reviewer.{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        config.flush()
        for path in files:
            command = [str(binary), "replay", "--format", "json", "--config", config.name]
            done = subprocess.run(command, input=lzma.decompress(path.read_bytes()), capture_output=True, check=False)
            if done.returncode or b" failed" in done.stderr:
                sys.exit(f"replay of {path.name} failed: {done.stderr.decode()}")
            lines |= {line["id"]: line for line in map(json.loads, done.stdout.splitlines())}
    return lines


def report_reviews(scorer: Any, labels: list[dict[str, str]], lines: dict[str, dict[str, Any]]) -> None:
    score = scorer.score(labels, {name: (line["first_warning"], line["halt"]) for name, line in lines.items()})

    def is_reached(run: dict[str, str]) -> bool:
        # An answer takes effect a step later, and a halt must come before the last step.
        in_time = range(int(run["onset"]) - scorer.SLACK, int(run["steps"]) - 1)
        reviews = sum(step in in_time for step in lines[run["id"]].get("reviewed_at", ()))
        return run["id"] in score["stopped"] or reviews >= 2

    reached = sum(is_reached(run) for run in labels if run["id"] in score["long"])
    healthy = [lines[name] for name in score["none"]]
    rate = 1000 * sum(len(line.get("reviewed_at", ())) for line in healthy) / sum(line["steps"] for line in healthy)
    print(f"long loops halted, or reviewed twice in time: {reached} of {len(score['long'])}")
    print(f"reviews per 1,000 steps of healthy runs: {rate:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("set", help="the set of runs, such as third-runs")
    parser.add_argument("--set-aside", action="store_true", help="take only the sources that nothing is tuned on")
    parser.add_argument("--digests", type=Path, help="write the digests that have no answer to this file")
    parser.add_argument("--answers", type=Path, help="read answers from this file")
    parser.add_argument("--most", type=int, default=30, help="the most reviews of one run")
    args = parser.parse_args()

    recordings = Path(os.environ.get("LOOPFUSE_RECORDINGS", ""))
    scorer = load_scorer(recordings / "tools/score.py")
    files, labels = chosen_runs(scorer, recordings, args.set, args.set_aside)
    given = map(json.loads, filter(str.strip, args.answers.read_text().splitlines() if args.answers else []))
    with Reviewer({answer["id"]: answer["stuck"] for answer in given}) as reviewer:
        threading.Thread(target=reviewer.serve_forever, daemon=True).start()
        lines = replay(args.binary.resolve(), files, reviewer, args.most)
    verdicts = {name: (line["first_warning"], line["halt"]) for name, line in lines.items()}
    peers = scorer.peers(recordings / "data" / args.set / "peers.tsv")
    scorer.report(labels, {**peers, "with answers" if args.answers else "loopfuse": verdicts})
    report_reviews(scorer, labels, lines)
    print(f"digests with no answer: {len(reviewer.unanswered)}")
    if args.digests:
        rows = [{"id": name, "digest": digest} for name, digest in sorted(reviewer.unanswered.items())]
        rows.insert(0, {"instructions": reviewer.instructions})
        args.digests.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


if __name__ == "__main__":
    main()
