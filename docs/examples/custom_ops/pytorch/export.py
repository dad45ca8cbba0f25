"""Exports a PyTorch model with a Rotary node in it, and a sample input with PyTorch's output."""

import numpy as np
import torch


def rotary(x, base):
    if torch.onnx.is_in_onnx_export():
        return torch.onnx.ops.symbolic(
            "example::Rotary", [x], {"base": base}, dtype=x.dtype, shape=x.shape, version=1
        )
    left, right = x.chunk(2, dim=-1)
    half = left.shape[-1]
    angles = torch.arange(x.shape[1])[:, None] * base ** (-torch.arange(half) / half)
    cos, sin = angles.cos(), angles.sin()
    return torch.cat([left * cos - right * sin, right * cos + left * sin], dim=-1)


class Query(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(64, 64)

    def forward(self, x):
        return rotary(self.project(x), base=10000.0)


model = Query().eval()
torch.onnx.export(
    model,
    (torch.randn(2, 8, 64),),
    "query.onnx",
    input_names=["x"],
    output_names=["y"],
    dynamic_shapes={"x": {0: "batch", 1: "length"}},
    dynamo=True,
)
x = torch.randn(3, 100, 64)
np.savez("x.npz", x=x.numpy())
np.savez("expected.npz", y=model(x).detach().numpy())
