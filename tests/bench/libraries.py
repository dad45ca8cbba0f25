"""Times published libraries on ONNX Runtime and through `python -m ge.onnxruntime`, unchanged.

It fails if their results differ. docs/onnxruntime.md says how to make the Python that it needs.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import environment
import library_cases
import numpy as np
from errors import error_of
from report import figure, markdown

TOLERANCE = 1e-4  # The numbers are embeddings, scores and shares of a picture: none is above 1.
ENGINES = {"onnxruntime": [], "ge.onnxruntime": ["-m", "ge.onnxruntime"]}
HEADER = [
    "Library", "ONNX Runtime, ms", "omkit, ms", "Ratio",
    "First result: ONNX Runtime, ms", "omkit, ms", "omkit with an empty cache, ms", "Error",
]  # fmt: skip


def prepared(options, case):
    folder = options.models.absolute() / case.removesuffix("-binding")
    if not (folder / "complete").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        command = [options.python, library_cases.__file__, "prepare", case, folder]
        subprocess.run(command, check=True, stdout=sys.stderr)
        (folder / "complete").touch()
    return folder


def run(options, engine, case, folder, cache, runs):
    env = os.environ | {"PYTHONPATH": str(environment.ROOT / "build/site"), "ATC_CACHE_DIR": cache}
    command = [options.python, *ENGINES[engine], library_cases.__file__, "run", case, folder]
    done = subprocess.run([*command, str(runs)], env=env, capture_output=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{case} failed on {engine}:\n{done.stderr.decode()}")
    report = json.loads(done.stdout.splitlines()[-1])
    if not report["engine"].startswith(f"{engine}."):
        sys.exit(f"{case} ran on {report['engine']}, and not on {engine}")
    return report


def difference(ours, theirs):
    numbers = [np.array(report.get("numbers", [0])) for report in (ours, theirs)]
    return error_of(*numbers, unit=1) if ours.get("exact") == theirs.get("exact") else np.inf


def measure(options, case):
    folder, clock = prepared(options, case), options.clock
    with TemporaryDirectory(prefix="omkit-bench-") as cache:
        cold = run(options, "ge.onnxruntime", case, folder, cache, 0)
        rounds = [
            [run(options, engine, case, folder, cache, options.runs) for engine in ENGINES]
            for _ in range(options.rounds)
        ]
    turns = list(zip(*rounds, strict=True))
    later = [median(call[clock] for turn in own for call in turn["later"]) for own in turns]
    first = [median(turn["first"][clock] for turn in own) for own in turns]
    error = np.max([difference(ours, turns[0][0]) for ours in (cold, *turns[1])])
    times = [figure(seconds * 1e3) for seconds in (*later, *first, cold["first"]["wall"])]
    ratio = f"{later[0] / later[1]:.2f}" if error <= TOLERANCE else "results differ"
    return [case, *times[:2], ratio, *times[2:], f"{error:.0e}"], error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="one with library-requirements.txt")
    parser.add_argument("--models", type=Path, default=environment.HOME / "libraries")
    parser.add_argument("--only", nargs="+", choices=library_cases.CASES)
    parser.add_argument("--rounds", type=int, default=3, help="processes of each engine")
    parser.add_argument("--runs", type=int, default=10, help="timed calls in each process")
    parser.add_argument("--clock", choices=("wall", "cpu"), default="wall")
    options = parser.parse_args()
    environment.compile_package()
    print(markdown([HEADER, ["---", *["---:"] * (len(HEADER) - 1)]]), end="", flush=True)
    agreed = []
    for case in options.only or library_cases.CASES:
        cells, agrees = measure(options, case)
        print(markdown([cells]), end="", flush=True)
        agreed.append(agrees)
    sys.exit(not all(agreed))


if __name__ == "__main__":
    main()
