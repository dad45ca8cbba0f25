"""Suites in which each engine may be less exact: within an error budget, or in a 16-bit mode."""

import json
import math
from contextlib import ExitStack
from dataclasses import dataclass
from statistics import median

import environment
import report
from errors import greatest_error
from workers import REFERENCE, Setting, outputs, start

BFLOAT16 = "OpenVINO bf16"


PEER_SETTINGS = (
    *(Setting(engine) for engine in (REFERENCE, "OpenVINO", BFLOAT16)),
    *(Setting(engine, how) for engine in (REFERENCE, "OpenVINO") for how in ("static", "dynamic")),
    *(Setting(engine, "nncf") for engine in ("OpenVINO", BFLOAT16)),
)


@dataclass(frozen=True)
class Row:
    model: str
    results: dict[str, float]
    peer: str
    errors: tuple[float, float]  # Ours, then the peer's.

    @property
    def agrees(self):
        """False for a wrong shape or a stray NaN."""
        return math.isfinite(self.errors[0])


def peer_errors(bench, source):
    """On the samples that the quantisers saw, which favours them. Kept beside the model."""
    kept = source.with_suffix(".errors.json")
    if not kept.exists():
        samples = sorted(source.with_suffix(".samples").glob("*.npz"))
        errors, expected = {}, None
        for setting in PEER_SETTINGS:
            with start(bench, source, setting, samples[:1]) as worker:
                actual = outputs(bench, worker, samples)
            expected = expected or actual
            errors[str(setting)] = greatest_error(actual, expected)
        kept.write_text(json.dumps(errors, indent=1))
    return json.loads(kept.read_text())


def race(bench, model, source, inputs, judged_on, ours, peers):
    timed = bench.save_inputs(inputs)
    with ExitStack() as stack:
        workers = {
            setting: stack.enter_context(start(bench, source, setting, timed))
            for setting in dict.fromkeys([Setting(REFERENCE), ours, *peers])
        }
        seconds = bench.alternate(
            [ours, *peers], lambda one: median(workers[one].call("time", bench.options.seconds))
        )
        best = min(peers, key=seconds.get)
        expected = outputs(bench, workers[Setting(REFERENCE)], judged_on)
        errors = tuple(
            greatest_error(outputs(bench, workers[one], judged_on), expected)
            for one in (ours, best)
        )
    return Row(model, {"omkit": seconds[ours], "peer": seconds[best]}, str(best), errors)


def within_budget(bench, model, max_error, way):
    def locate(name):
        return environment.published_path(bench.options.models, name)

    source, inputs = way(model, locate)
    errors = peer_errors(bench, locate(model))
    peers = [setting for setting in PEER_SETTINGS if errors[str(setting)] <= max_error]
    flags = (
        f"--max_error={max_error}",
        f"--samples={source.with_suffix('.samples')}",
        f"--cache_dir={bench.options.models.resolve() / 'cache'}",
    )
    unseen = sorted(source.with_suffix(".unseen").glob("*.npz"))
    return race(bench, model, source, inputs, unseen, Setting("omkit", flags=flags), peers)


def in_mode(bench, model, mode, way):
    source, inputs = way(model, bench.source)
    ours = Setting("omkit", flags=(f"--precision_mode_v2={mode}",))
    judged_on = [source.with_suffix(".npz")]
    return race(bench, model, source, inputs, judged_on, ours, [Setting(BFLOAT16)])


def table(rows):
    header = ["Model", "omkit, ms", "Peer, ms", "Peer / omkit", "omkit's error", "Peer's error"]
    lines = [[*header, "Peer"], ["---", *["---:"] * 5, "---"]]
    for row in rows:
        times = [report.figure(seconds * 1e3) for seconds in row.results.values()]
        errors = [f"{error:.1e}" for error in row.errors]
        lines.append([row.model, *times, f"{report.ratio(row):.2f}", *errors, row.peer])
    mean = report.mean_ratio({row.model: report.ratio(row) for row in rows})
    lines.append([report.MEAN, "", "", f"**{mean:.2f}**", "", "", ""])
    return report.markdown(lines)
