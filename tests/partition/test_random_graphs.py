"""Whichever ops a target takes, the answers stay the same.

For more seeds: cd tests && python -m partition.test_random_graphs FIRST_SEED COUNT
"""

import os
import random
import sys
import tempfile

import pytest
from differential.random_graphs import random_graph
from differential.reference import Reference
from partition.building import Build

# The ops that a part may hold though the model does not, as ONNX lacks some of ours.
HELPERS = ["Add", "Cast", "Gemm", "Identity", "Mul", "Reshape", "Slice", "Transpose"]


def shape_flags(runs):
    """Each distinct run is a gear."""
    shapes = {name: [feeds[name].shape for feeds in runs] for name in runs[0]}
    inputs, columns = [], []
    for name, of_runs in shapes.items():
        axes = list(zip(*of_runs, strict=True))
        columns += [sizes for sizes in axes if len(set(sizes)) > 1]
        if axes:
            texts = (str(sizes[0]) if len(set(sizes)) == 1 else "-1" for sizes in axes)
            inputs.append(f"{name}:{','.join(texts)}")
    gears = dict.fromkeys(",".join(map(str, gear)) for gear in zip(*columns, strict=True))
    return [f"--input_shape={';'.join(inputs)}", f"--dynamic_dims={';'.join(gears)}"]


def check(seed):
    """Returns the most parts in a gear."""
    model, runs = random_graph(seed)
    runs = [feeds for feeds in runs if all(x.size for x in feeds.values())]
    rng = random.Random(seed)
    share = rng.choice([0.6, 0.8, 0.9])
    ops = sorted({node.op_type for node in model.graph.node} | set(HELPERS))
    taken = ",".join(op for op in ops if rng.random() < share)
    costs = rng.choice([{}, {"call_cost": 200, "byte_cost": 0.2}])
    build = Build(model, *shape_flags(runs), "--cache_mode=off", ops=taken, **costs)
    reference = Reference(model)
    for feeds in runs:
        reference.check(build.run(feeds), feeds)
    return max(len(gear["parts"]) for gear in build.gears)


@pytest.mark.parametrize("first", [0, 4])
def test_the_answers_do_not_change(first):
    assert max(check(seed) for seed in range(first, first + 4)) > 1


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for seed in range(first, first + count):
            print(f"seed {seed}:", end=" ", flush=True)
            print(check(seed), "parts")
