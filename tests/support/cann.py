"""A model in each of ACL's five shape modes, for the packages that set_env.sh brings."""

from typing import NamedTuple

import numpy as np

from support.deployment import BUILD
from support.models import compile_model, onnx_model, random

PACKAGES = BUILD / "site/ge/cann/python/site-packages"


class Mode(NamedTuple):
    dims: str
    flags: list[str]
    shapes: list[tuple[int, ...]]


def _gears(dims, flag):
    return [f"--input_shape=x:{dims};scale:1", flag]


MODES = {
    "static": Mode("2,3,4,5", [], [(2, 3, 4, 5)]),
    "dymbatch": Mode(
        "N,3,4,5",
        _gears("-1,3,4,5", "--dynamic_batch_size=1,8,2"),
        [(n, 3, 4, 5) for n in (2, 8, 1)],
    ),
    "dymhw": Mode(
        "2,3,H,W",
        _gears("2,3,-1,-1", "--dynamic_image_size=2,6;6,2;7,8"),
        [(2, 3, 6, 2), (2, 3, 7, 8), (2, 3, 2, 6)],
    ),
    "dymdims": Mode(
        "N,3,4,W",
        [*_gears("-1,3,4,-1", "--dynamic_dims=1,6;3,2;4,9"), "--input_format=ND"],
        [(3, 3, 4, 2), (4, 3, 4, 9), (1, 3, 4, 6)],
    ),
    "dymshape": Mode("N,3,H,W", [], [(2, 3, 1, 7), (5, 3, 60, 70), (1, 3, 2, 2)]),
}


def compile_mode(mode):
    text = f"""(float[{MODES[mode].dims}] x, int32[1] scale) => (y, peaks) {{
        factor = Cast<to=1>(scale)
        [times] y = Mul(x, factor)
        [most] peaks = ReduceMax<keepdims=0>(x, axes)
    }}"""
    compile_model(onnx_model(text, {"axes": np.array([2])}), *MODES[mode].flags)


def feeds_for(shape, seed=0):
    return [random(*shape, seed=seed), np.array([seed + 3], np.int32)]


def expected(x, scale):
    return [x * scale.astype(np.float32), x.max(2)]
