"""Checking a model on the device that pytest's --device names."""

import json
from pathlib import Path

import numpy as np

from support.models import assert_outputs
from support.programs import omrun

# Each mode, with the distance from 1 to the next number of its type.
SHORT_FLOAT_MODES = {"mixed_float16": 2**-10, "mixed_bfloat16": 2**-7}


def run_thrice(model, feeds):
    """A device may run a shape directly, then record it, and then replay it. All must agree."""
    first, *later = (model.run(feeds) for _ in range(3))
    for outputs in later:
        assert_outputs(outputs, first, rtol=0, atol=0)
    return first


def assert_within_rounding(actual, expected, mode):
    """A few roundings to 16 bits, each of a value as large as the output's largest."""
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
        assert_outputs([got], [wanted], rtol=0, atol=8 * SHORT_FLOAT_MODES[mode] * largest)


def kernels_in_trace():
    return [event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]]


def traced_kernels(feeds, *flags):
    """The kernels that run model.om."""
    np.savez("inputs.npz", **feeds)
    omrun("model.om", "--inputs=inputs.npz", "--trace=trace.json", *flags)
    return kernels_in_trace()
