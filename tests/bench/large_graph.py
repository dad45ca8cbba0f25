"""Times a whole compile of a long chain with one Python rule, beside onnxscript and ONNX Runtime.

.venv/bin/python tests/bench/large_graph.py [--nodes N ...]

Ours is the atc process with the cache off. Theirs is loading, the same rule, saving, and ONNX
Runtime's optimise-and-save, with the libraries already imported.
"""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import engines
import numpy as np
import onnx
from onnx import helper, numpy_helper
from rewriting import ATC, PASS, WIDTH, gemm_rule, ir
from workers import run_to_end


def chain(nodes):
    """Layers of MatMul, Add, Tanh and Neg, each with weights of its own."""
    random = np.random.default_rng(0)
    steps, weights = [], []
    for i in range(nodes // 4):
        for name, shape in ((f"w{i}", (WIDTH, WIDTH)), (f"b{i}", (WIDTH,))):
            weights.append(numpy_helper.from_array(random.random(shape, np.float32), name))
        steps += [
            helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"p{i}"]),
            helper.make_node("Add", [f"p{i}", f"b{i}"], [f"s{i}"]),
            helper.make_node("Tanh", [f"s{i}"], [f"t{i}"]),
            helper.make_node("Neg", [f"t{i}"], [f"h{i + 1}"]),
        ]
    first, last = (
        helper.make_tensor_value_info(f"h{i}", onnx.TensorProto.FLOAT, [2, WIDTH])
        for i in (0, nodes // 4)
    )
    graph = helper.make_graph(steps, "chain", [first], [last], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)


def time_omkit(folder):
    flags = ["--model=chain.onnx", "--output=chain", f"--py_pass_path={PASS}", "--cache_mode=off"]
    return run_to_end([ATC, *flags], folder)[0]


def time_peers(folder):
    runtime = engines.OnnxRuntime()
    start = time.perf_counter()
    model = ir.load(folder / "chain.onnx")
    gemm_rule().apply_to_model(model)
    ir.save(model, folder / "rewritten.onnx")
    runtime.compile(str(folder / "rewritten.onnx"), folder, threads=0)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    print("| Nodes | omkit, s | onnxscript and ONNX Runtime, s | Ratio |")
    print("|" + " ---: |" * 4)
    for nodes in options.nodes:
        with tempfile.TemporaryDirectory(prefix="omkit-bench-") as name:
            folder = Path(name)
            onnx.save(chain(nodes), folder / "chain.onnx")
            turns = [(time_omkit(folder), time_peers(folder)) for _ in range(options.rounds)]
        ours, theirs = map(median, zip(*turns, strict=True))
        print(f"| {nodes:,} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
