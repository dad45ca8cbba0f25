"""Pipelines of scikit-learn, LightGBM and XGBoost beside ONNX Runtime: their answers, and the time
that forests of 500 trees take.

    pip install -r tests/bench/classical-requirements.txt
    python tests/bench/classical.py [agreement] [speed] [--threads=1]

It fails if an answer differs, or if a forest is under twice as fast.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from statistics import median

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import classical_models
import numpy as np
import onnxruntime
from errors import error_of_each, strict_error_of
from ge.rt2 import Model
from report import figure, markdown

MOST_ERROR = 1e-4  # Of an element, or of 1.
LEAST_RATIO = 2


def peer_session(model, threads=1):
    """Answers come from one thread: with more, its sums change order and ties change sides."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def load_both(model, folder, threads):
    path = Path(folder, "model.onnx")
    path.write_bytes(model.SerializeToString())
    flags = [f"--model={path}", "--output=model", "--cache_mode=off"]
    atc = Path(sys.executable).with_name("atc")
    done = subprocess.run([atc, *flags], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stdout + done.stderr)
    return Model(path.with_suffix(".om").read_bytes(), threads), peer_session(model)


def difference(ours, theirs, feeds):
    """The greatest. Maps and strings are read back as the metadata says."""
    worst, custom = 0.0, ours.metadata.custom
    for output, got, wanted in zip(
        ours.outputs, ours.run(feeds), theirs.run(None, feeds), strict=True
    ):
        if keys := custom.get(f"zipmap.{output.name}"):
            wanted = np.float32([[row[key] for key in json.loads(keys)] for row in wanted])
        if labels := custom.get(f"labels.{output.name}"):
            got = np.array(json.loads(labels), object)[got]
        worst = max(worst, strict_error_of(got, wanted, error_of_each))
    return worst


def agreement(folder, options):
    lines, agreed = [["Pipeline", "Error"], ["---", "---:"]], 0
    for name, model, rows in classical_models.pipelines():
        ours, theirs = load_both(model, folder, options.threads)
        error = max(difference(ours, theirs, {"x": x}) for x in (rows, rows[:1]))
        agreed += error <= MOST_ERROR
        lines.append([name, f"{error:.0e}" + (" differs" if error > MOST_ERROR else "")])
    print(f"{markdown(lines)}\n{agreed} of {len(lines) - 2} pipelines agree\n")
    return agreed == len(lines) - 2


def seconds_each(run, batches, clock):
    start = clock()
    for feeds in batches:
        run(feeds)
    return (clock() - start) / len(batches)


def speed(folder, options):
    clock = time.process_time if options.cpu_time else time.perf_counter
    lines = [
        ["500 trees", "Rows", "omkit, µs", "ONNX Runtime, µs", "Ratio"],
        ["---", *["---:"] * 4],
    ]
    passed = True
    for name, model, rows in classical_models.forests():
        ours, theirs = load_both(model, folder, options.threads)
        passed &= difference(ours, theirs, {"x": rows}) <= MOST_ERROR
        runs = [ours.run, partial(peer_session(model, options.threads).run, None)]
        # Each call has another row, as in a service. One row again and again would stay in cache.
        for batches in [{"x": row[None]} for row in rows[:1000]], [{"x": rows}]:
            times = [[], []]
            for _ in range(options.rounds):
                for run, taken in zip(runs, times, strict=True):
                    time.sleep(0.1)  # For the other's threads to stop spinning.
                    taken.append(seconds_each(run, batches, clock))
            own, peer = map(median, times)
            passed &= peer / own >= LEAST_RATIO
            figures = map(figure, (own * 1e6, peer * 1e6, peer / own))
            lines.append([name, str(len(batches[0]["x"])), *figures])
    print(markdown(lines))
    return passed


def main():
    parts = {"agreement": agreement, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=" or ".join(parts))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--cpu_time", action="store_true", help="for one thread of a busy machine")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        results = [parts[name](folder, options) for name in options.parts]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
