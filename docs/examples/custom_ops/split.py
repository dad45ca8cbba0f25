"""An op with a dynamic output: an attribute says how many tensors it gives."""

import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.runtime import TensorDesc


@register_op(op_type="SplitEvenly")
def split_meta(x: TensorDesc, *, parts: int) -> list[TensorDesc]:
    """Splits the first axis into parts whose sizes differ by at most one."""
    rows, *rest = x.shape.origin_shape.dims
    sizes = [(rows + parts - 1 - i) // parts for i in range(parts)]
    return [TensorDesc([size, *rest], x.data_type) for size in sizes]


@register_op_body(op_type="SplitEvenly")
def split(x, *, parts: int):
    return np.array_split(x, parts)
