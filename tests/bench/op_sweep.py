"""Times the cases of single_ops.py beside ONNX Runtime, and gives each family its worst ratio."""

import atexit
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import report
import single_ops
from workers import REFERENCE, Worker, greatest_error, outputs

# There are hundreds of models, so the turns are few and short.
ROUNDS = 3
SECONDS = 0.01


@dataclass(frozen=True)
class Family:
    name: str
    worst: dict[str, tuple[float, str]]  # For each size, the lowest ratio and its case.


@cache
def worker_of(engine):
    """One process serves the whole sweep."""
    worker = Worker(engine)
    atexit.register(worker.__exit__)
    return worker


def race(bench, case, workers):
    """Returns the seconds of a run in each worker. The first one's outputs are checked."""
    threads = bench.options.threads
    with TemporaryDirectory(dir=bench.folder) as folder:
        source, inputs = Path(folder, "single.onnx"), Path(folder, "inputs.npz")
        onnx.save(case.model(), source)
        np.savez(inputs, **case.inputs)
        for worker in workers:
            worker.call("compile", source, folder, threads)
            worker.call("load", source, folder, threads, [inputs])
        error = greatest_error(*(outputs(bench, worker, [inputs]) for worker in workers))
        if not error <= case.tolerance:
            sys.exit(f"{case.name}: the outputs differ by {error:.1e} of their range")
        turns = [[median(one.call("time", SECONDS)) for one in workers] for _ in range(ROUNDS)]
    return np.median(turns, axis=0)


def measure(bench, family):
    workers = [worker_of("omkit"), worker_of(REFERENCE)]
    worst = {}
    for size, pick in single_ops.SIZES.items():
        ratios = []
        for case in single_ops.FAMILIES[family](pick):
            ours, theirs = race(bench, case, workers)
            ratios.append((theirs / ours, case.name))
            times = f"{ours * 1e6:9.1f} µs, {REFERENCE} {theirs * 1e6:9.1f} µs"
            print(f"{case.name:>30}, {size}: {theirs / ours:6.2f} {times}", flush=True)
        worst[size] = min(ratios)
    return Family(family, worst)


def table(families):
    header = [
        "Family",
        *(cell for size in single_ops.SIZES for cell in (size.title(), "Worst case")),
    ]
    lines = [header, ["---", *["---:", "---"] * len(single_ops.SIZES)]]
    for family in families:
        cells = [cell for ratio, case in family.worst.values() for cell in (f"{ratio:.2f}", case)]
        lines.append([family.name, *cells])
    return report.markdown(lines)
