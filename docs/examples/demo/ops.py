import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.runtime import TensorDesc


@register_op(op_type="SoftClip")
def soft_clip_meta(x: TensorDesc, *, limit: float) -> TensorDesc:
    return TensorDesc(x.shape, x.data_type)


@register_op_body(op_type="SoftClip")
def soft_clip(x, *, limit: float):
    return limit * np.tanh(x / limit)
