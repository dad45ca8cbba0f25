"""An op with optional inputs, which are None when a node leaves them out."""

import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.runtime import TensorDesc


@register_op(op_type="ResidualNorm")
def norm_meta(
    x: TensorDesc, residual: TensorDesc | None, gain: TensorDesc | None, *, epsilon: float = 1e-6
) -> TensorDesc:
    """The RMS norm of x + residual over the last axis, times gain."""
    return TensorDesc(x.shape, x.data_type)


@register_op_body(op_type="ResidualNorm")
def norm(x, residual, gain, *, epsilon: float):
    if residual is not None:
        x = x + residual
    y = x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + epsilon)
    return y if gain is None else y * gain
