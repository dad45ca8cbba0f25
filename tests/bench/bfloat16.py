"""The suite bf16: both engines that have bfloat16, with their errors against float32."""

from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

import report
from workers import Worker

OURS, PEER = "omkit bf16", "OpenVINO bf16"
NO_INSTRUCTIONS = """
This CPU has no bfloat16 instructions, so this is no comparison of bfloat16 arithmetic:
OpenVINO runs in float32, and omkit widens its bfloat16 weights to float32.
"""


@dataclass(frozen=True)
class Row:
    model: str
    seconds: dict[str, float]
    errors: dict[str, float]
    native: bool


def measure(bench, model, reference):
    source = bench.source(model)
    loading = source, bench.folder, bench.options.threads
    with ExitStack() as stack:
        workers = {name: stack.enter_context(Worker(name)) for name in (OURS, PEER, reference)}
        for worker in workers.values():
            worker.call("compile", *loading)
            worker.call("load", *loading, [source.with_suffix(".npz")])
        errors = {
            name: bench.error(model, workers[name], workers[reference]) for name in (OURS, PEER)
        }
        seconds = bench.alternate(
            errors, lambda name: median(workers[name].call("time", bench.options.seconds))
        )
        return Row(model, seconds, errors, workers[PEER].call("precision") == "bf16")


def table(rows):
    ratios = {row.model: row.seconds[PEER] / row.seconds[OURS] for row in rows}
    header = ["Model", "omkit, ms", "OpenVINO, ms", "OpenVINO / omkit"]
    lines = [[*header, "omkit's error", "OpenVINO's error"], ["---", *["---:"] * 5]]
    for row in rows:
        times = [report.figure(seconds * 1e3) for seconds in row.seconds.values()]
        errors = [f"{error:.0e}" for error in row.errors.values()]
        lines.append([row.model, *times, f"{ratios[row.model]:.2f}", *errors])
    lines.append([report.MEAN, "", "", f"**{report.mean_ratio(ratios):.2f}**", "", ""])
    return report.markdown(lines) + ("" if rows[0].native else NO_INSTRUCTIONS)
