"""The inputs on which a trace is compared with plain calls. They are the same in every build."""

from __future__ import annotations

import enum
import functools
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

_Array = np.ndarray[Any, Any]

_PATTERN_LENGTH = 4099  # A prime, so that no two rows of a usual width are alike.


class Values(enum.Enum):
    """Each names itself in a refusal."""

    MILD = "small values"
    EXACT = "whole numbers, halves and exact powers"
    EXTREME = "extreme values"
    CLUSTERED = "large values that lie close together"


def fractions(count: int, seed: int) -> _Array:
    """Between 0 and 1."""
    words: _Array = np.frombuffer(random.Random(seed).randbytes(4 * count), "<u4")
    return words / 2.0**32


@functools.cache
def _choices(dtype: np.dtype[Any], values: Values) -> _Array:
    numbers: list[Any] = [0, 0, 1, 1, 2, 3, 7]
    if dtype.kind == "f":
        limits: Any = np.finfo(dtype)
        exact = [0.5, 1.5, 2.5, *(2.0**n for n in (-12, -3, 3, 6, 13, 15)), 10, 100, 1000, 10000]
        extreme = [limits.max, limits.tiny, limits.smallest_subnormal, limits.eps, np.inf, np.nan]
        extreme += [np.sqrt(limits.max) * 2, np.sqrt(limits.tiny) / 2, 4 / limits.eps, 100]
    else:
        limits = np.iinfo(dtype)
        exact = [8, 10, 64, 100, 127, 255, 256, 1000, 2**13, 2**15, 10**6]
        extreme = [limits.max, limits.max - 1, limits.min, 2**24 + 1, 1_700_000_001, 2**53 + 1]
    numbers += exact if values is Values.EXACT else exact + extreme
    numbers += [-number for number in numbers if number]
    return np.array(
        [x for x in numbers if dtype.kind == "f" or limits.min <= x <= limits.max], dtype
    )


def make(
    dtype: np.dtype[Any], dims: Sequence[int], values: Values, seed: int, max_int: int | None
) -> _Array:
    """With `max_int`, integers lie between 0 and that, so that they can serve as indices."""
    drawn = fractions(min(math.prod(dims), _PATTERN_LENGTH), seed)
    if dtype.kind == "b":
        pattern = drawn < 0.5
    elif dtype.kind != "f" and max_int is not None:
        pattern = drawn * (max_int + 1)
    elif values is Values.MILD:
        # Mostly positive, so that logarithms and roots leave more than NaN to compare.
        pattern = 2 * drawn - 0.5
    elif values is Values.CLUSTERED:
        pattern = 4096 + 2 * drawn
    else:
        choices = _choices(dtype, values)
        pattern = choices[(drawn * len(choices)).astype(int)]
    return np.resize(pattern.astype(dtype), dims)
