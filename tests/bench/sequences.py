"""Times the ways in which a loop uses a list, at two lengths, to show that the time is linear.

cd tests && python -m bench.sequences [TRIPS]
"""

import os
import sys
import tempfile
import time

import numpy as np
from onnx_models.test_sequences import LISTS, with_list
from support.models import compile_model, random

# These are quadratic in any runtime.
LEFT_OUT = {
    "insert in the middle",
    "read all earlier ones",
    "stack all earlier ones",
    "append in an inner loop",
}


def seconds(model, trips):
    start = time.process_time()
    model.run({"x": random(4, 3), "n": np.array(trips)})
    return time.process_time() - start


def main(trips=100_000):
    print(f"{'microseconds for each trip, of':40}{trips // 10:>10}{trips:>10}")
    for name, lines in LISTS.items():
        if name in LEFT_OUT:
            continue
        model = compile_model(with_list(*lines), "--cache_mode=off")
        costs = [1e6 * seconds(model, count) / count for count in (trips // 10, trips)]
        print(f"{name:40}{costs[0]:10.2f}{costs[1]:10.2f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(*map(int, sys.argv[1:]))
