"""Times the cases of single_ops.py beside ONNX Runtime, and gives each family its mean ratio."""

import atexit
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import report
import single_ops
from errors import greatest_error
from workers import REFERENCE, Worker, outputs

# There are hundreds of models, so the turns are few and short.
ROUNDS = 3
SECONDS = 0.01


@dataclass(frozen=True)
class Family:
    name: str
    ratios: dict[str, dict[str, float]]  # By size, and then by case.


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
    ratios = {size: {} for size in single_ops.SIZES}
    for size, pick in single_ops.SIZES.items():
        for case in single_ops.FAMILIES[family](pick):
            ours, theirs = race(bench, case, workers)
            ratios[size][case.name] = theirs / ours
            times = f"{ours * 1e6:9.1f} µs, {REFERENCE} {theirs * 1e6:9.1f} µs"
            print(f"{case.name:>30}, {size}: {theirs / ours:6.2f} {times}", flush=True)
    return Family(family, ratios)


def table(families):
    """For each size, the geometric mean of a family's cases. Then the worst case of either."""
    sizes = single_ops.SIZES
    lines = [["Family", *map(str.title, sizes), "Lowest", "Its case"]]
    lines.append(["---", *["---:"] * (len(sizes) + 1), "---"])
    for family in families:
        means = [geometric_mean(family.ratios[size].values()) for size in sizes]
        lowest, case = min(
            (ratio, f"{name}, {size}")
            for size in sizes
            for name, ratio in family.ratios[size].items()
        )
        lines.append([family.name, *(f"{x:.2f}" for x in (*means, lowest)), case])
    return report.markdown(lines)
