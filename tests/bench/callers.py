"""The throughput of two callers of one model, beside that of two one-thread processes.

As a program, it is the Python twin of rt2_throughput, and takes the same arguments.
"""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import median

import engines
import environment
import numpy as np
from report import figure, markdown
from workers import run_to_end

PROGRAMS = {
    "C++": [environment.ROOT / "build/bin/rt2_throughput"],
    "Python": [sys.executable, __file__],
}


def runs_per_second(model, feeds, seconds):
    """The last run is left out, since other callers may have stopped during it."""
    start, rate = time.perf_counter(), 0
    for runs in itertools.count(1):
        model.run(feeds)
        elapsed = time.perf_counter() - start
        if elapsed > seconds and rate:
            break
        rate = runs / elapsed
    return rate


def serve(path, inputs, callers, threads):
    from ge.rt2 import Model

    model, feeds = Model(path, int(threads)), dict(np.load(inputs))
    for line in sys.stdin:
        with ThreadPoolExecutor(int(callers)) as pool:
            arguments = (runs_per_second, model, feeds, float(line))
            rates = [pool.submit(*arguments) for _ in range(int(callers))]
        print(sum(rate.result() for rate in rates), flush=True)


def total_rate(processes, seconds):
    for process in processes:
        print(seconds, file=process.stdin, flush=True)
    return sum(float(process.stdout.readline()) for process in processes)


def compare(command, options):
    """Returns the callers' runs per second, the processes', and the ratio."""
    with ExitStack() as stack:

        def start(callers, threads):
            words, pipe = map(str, [*command, callers, threads]), subprocess.PIPE
            return stack.enter_context(subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True))

        sides = [[start(2, threads=0)], [start(1, threads=1), start(1, threads=1)]]
        turns = [
            [total_rate(side, options.seconds) for side in sides] for _ in range(options.rounds + 1)
        ][1:]  # The first warms up.
    return *map(median, zip(*turns, strict=True)), median(ours / theirs for ours, theirs in turns)


def measure(bench, model):
    source = bench.source(model)
    run_to_end(engines.Omkit.compile_command(source, "."), bench.folder)
    files = [bench.folder / "model.om", source.with_suffix(".npz")]
    return [
        [model, api, *map(figure, compare([*program, *files], bench.options))]
        for api, program in PROGRAMS.items()
    ]


def table(rows):
    header = ["Model", "API", "Two callers, runs/s", "Two processes, runs/s", "Ratio"]
    return markdown([header, ["---", "---", *["---:"] * 3], *itertools.chain(*rows)])


if __name__ == "__main__":
    serve(*sys.argv[1:])
