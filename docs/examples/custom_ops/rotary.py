"""Rotary position embedding, whose angles follow the length of the sequence."""

import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.runtime import TensorDesc


@register_op(op_type="Rotary")
def rotary_meta(x: TensorDesc, *, base: float = 10000.0) -> TensorDesc:
    """Rotates the two halves of [batch, length, width] by angles that grow with the position."""
    width = x.shape.origin_shape.dims[-1]
    if width % 2:
        raise ValueError(f"the last axis must be even, not {width}")
    return TensorDesc(x.shape, x.data_type)


@register_op_body(op_type="Rotary")
def rotary(x, *, base: float):
    half = x.shape[-1] // 2
    angles = np.arange(x.shape[1])[:, None] * base ** (-np.arange(half) / half)
    cos, sin = np.cos(angles), np.sin(angles)
    left, right = x[..., :half], x[..., half:]
    return np.concatenate([left * cos - right * sin, right * cos + left * sin], axis=-1)
