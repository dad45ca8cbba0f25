"""Writes net.onnx, a small network with Mish activations and seeded weights, and image.npz."""

import numpy as np
import onnx

NET = """
<ir_version: 8, opset_import: ["" : 18]>
net (float[N, 3, 64, 64] image) => (float[N, 10] scores) {
  conv1 = Conv<pads = [1, 1, 1, 1]>(image, w1)
  mish1 = Mish(conv1)
  conv2 = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(mish1, w2)
  mish2 = Mish(conv2)
  conv3 = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(mish2, w3)
  pool = GlobalAveragePool(conv3)
  flat = Flatten(pool)
  scores = Gemm<transB = 1>(flat, w4)
}"""
SHAPES = {"w1": (32, 3, 3, 3), "w2": (32, 32, 3, 3), "w3": (64, 32, 3, 3), "w4": (10, 64)}

rng = np.random.default_rng(0)
model = onnx.parser.parse_model(NET)
for node in model.graph.node:
    node.name = node.output[0]
for name, shape in SHAPES.items():
    weight = rng.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float32), name))
onnx.save(model, "net.onnx")
np.savez("image.npz", image=rng.standard_normal((1, 3, 64, 64), np.float32))
