"""Resize to the nearest pixel, whose sources are found here in fractions."""

import math
from fractions import Fraction

import numpy as np
from differential.draft import require

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def coordinate(mode, index, before, after, scale):
    if mode == "asymmetric":
        return index / scale
    if mode == "align_corners":
        return Fraction(index * (before - 1), max(after - 1, 1))
    if mode == "pytorch_half_pixel" and after == 1:
        return Fraction(0)
    return (index + HALF) / scale - HALF


def nearest(g, x):
    require(x.rank > 0 and x.filled)
    axes = g.rng.sample(range(x.rank), g.rng.randint(1, min(x.rank, 2)))
    by_scales = g.chance(0.4)
    modes = ["half_pixel", "half_pixel", "pytorch_half_pixel", "asymmetric"]
    mode = g.pick(*modes, *[] if by_scales else ["align_corners"])
    rounding = g.pick(*ROUNDINGS)
    dims, targets, picks = list(x.dims), [], []
    for axis in axes:
        target = g.pick(0.5, 0.75, 1.25, 1.5, 2, 3) if by_scales else g.rng.randint(1, 24)
        sources = {}
        for before in x.dims[axis]:
            after = int(before * target) if by_scales else target
            require(0 < after <= 200)
            scale = Fraction(target) if by_scales else Fraction(after, before)
            places = (coordinate(mode, index, before, after, scale) for index in range(after))
            sources[before] = [min(max(ROUNDINGS[rounding](at), 0), before - 1) for at in places]
        dims[axis] = tuple(len(sources[before]) for before in x.dims[axis])
        targets.append(target)
        picks.append((axis, sources))
    operands = [g.constant(np.float32(targets))] if by_scales else ["", g.ints(*targets)]
    attributes = {"coordinate_transformation_mode": mode, "nearest_mode": rounding}
    name = g.node("Resize", x, "", *operands, axes=axes, **attributes)
    g.note(picks=picks)
    return g.keep(name, dims, x.exact)
