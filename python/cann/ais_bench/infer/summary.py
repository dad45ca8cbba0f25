"""The figures of a benchmark. Scripts search what is printed, so its wording is ais_bench's."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np


def _statistics(milliseconds: Sequence[float]) -> dict[str, float]:
    times = np.array(milliseconds if len(milliseconds) else [0], np.float64)
    return {
        "min": float(times.min()),
        "max": float(times.max()),
        "mean": float(times.mean()),
        "median": float(np.median(times)),
        "percentile(99%)": float(np.percentile(times, 99)),
    }


@dataclass
class Summary:
    npu_compute_time_list: list[float] = field(default_factory=list)
    h2d_latency_list: list[float] = field(default_factory=list)
    d2h_latency_list: list[float] = field(default_factory=list)
    filesinfo: dict[int, dict[str, list[str]]] = field(default_factory=dict)
    """The "infiles" and "outfiles" of each sample."""

    def report(
        self, batchsize: float, output_prefix: str | None = None, display_all_summary: bool = False
    ) -> None:
        """Prints the figures, and writes them to OUTPUT_PREFIX_summary.json."""
        figures = {
            "H2D_latency": _statistics(self.h2d_latency_list),
            "NPU_compute_time": _statistics(self.npu_compute_time_list),
            "D2H_latency": _statistics(self.d2h_latency_list),
        }
        mean = figures["NPU_compute_time"]["mean"]
        throughput = 1000 * batchsize / mean if mean else 0
        if output_prefix is not None:
            facts = {"args": sys.argv, "pid": os.getpid(), "filesinfo": self.filesinfo}
            text = json.dumps({**facts, **figures, "throughput": throughput})
            Path(f"{output_prefix}_summary.json").write_text(text + "\n")
        print("[INFO] -----------------Performance Summary------------------")
        for name, values in figures.items():
            if display_all_summary or name == "NPU_compute_time":
                listed = ", ".join(f"{key} = {value}" for key, value in values.items())
                print(f"[INFO] {name} (ms): {listed}")
        print(
            f"[INFO] throughput 1000*batchsize.mean({batchsize:g})/NPU_compute_time.mean({mean}): "
            f"{throughput}"
        )
        print("[INFO] ------------------------------------------------------")


summary = Summary()
