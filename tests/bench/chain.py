"""A long chain of MatMul, Add, Tanh and Neg, and the peers' way of compiling it with a Python rule.

chain.py CHAIN.onnx FOLDER    rewrites it with onnxscript, then has ONNX Runtime optimise and save
"""

import sys

import engines
import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 8


def make_chain(nodes):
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


def gemm_rule():
    from onnxscript.rewriter import pattern

    return pattern.RewriteRule(
        lambda op, a, b, c: op.Add(op.MatMul(a, b), c), lambda op, a, b, c: op.Gemm(a, b, c)
    )


def rewrite_and_optimize(source, folder):
    from onnxscript import ir

    model = ir.load(source)
    gemm_rule().apply_to_model(model)
    ir.save(model, f"{folder}/rewritten.onnx")
    engines.OnnxRuntime().compile(f"{folder}/rewritten.onnx", folder, threads=0)


if __name__ == "__main__":
    rewrite_and_optimize(*sys.argv[1:])
