"""How far a model is from the time that its multiply-adds take at the CPU's peak, and why."""

import json
import sys
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

import environment
from report import figure, markdown
from workers import output_of

LEAST_SHARE = 0.03  # Of the time, for a kernel to be named.


@dataclass(frozen=True)
class Profile:
    model: str
    peak: float
    seconds: Counter  # By kernel, as are the operations.
    operations: Counter


@cache
def peak_of_one_core():
    return float(output_of(environment.build_program("peak")))


def traced_steps(folder, inputs, options):
    """--bench warms the model up, and the trace is of one more run."""
    flags = [f"--inputs={inputs}", f"--threads={options.threads}", f"--seconds={options.seconds}"]
    omrun = Path(sys.executable).with_name("omrun")
    output_of(omrun, "model.om", *flags, "--bench", "--trace=trace.json", folder=folder)
    return json.loads((folder / "trace.json").read_text())["traceEvents"]


def measure(model, folder, inputs, options):
    runs = [traced_steps(folder, inputs, options) for _ in range(options.rounds)]
    seconds, operations = Counter(), Counter()
    for step in zip(*runs, strict=True):
        seconds[step[0]["name"]] += median(run["dur"] for run in step) * 1e-6
        operations[step[0]["name"]] += step[0]["args"]["flops"]
    return Profile(model, peak_of_one_core() * options.threads, seconds, operations)


def shares(profile):
    for kernel, seconds in profile.seconds.most_common():
        share = seconds / profile.seconds.total()
        rate = profile.operations[kernel] / seconds / 1e9
        if share >= LEAST_SHARE:
            yield f"{kernel} {share:.0%}" + (f" at {rate:.0f}" if rate else "")


def table(profiles):
    floor = f"Floor at {profiles[0].peak / 1e9:.0f} GFLOP/s, ms"
    lines = [
        ["Model", "GFLOP", floor, "Steps, ms", "Share of the time, at GFLOP/s"],
        ["---", "---:", "---:", "---:", "---"],
    ]
    for profile in profiles:
        work = profile.operations.total()
        figures = (work / 1e9, work / profile.peak * 1e3, profile.seconds.total() * 1e3)
        lines.append([profile.model, *map(figure, figures), "; ".join(shares(profile))])
    return markdown(lines)
