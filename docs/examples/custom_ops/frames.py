"""Overlapping frames of a signal: an infer_meta that branches, and one that refuses."""

import math

import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.runtime import TensorDesc


@register_op(op_type="Frames")
def frames_meta(wave: TensorDesc, *, width: int, hop: int) -> TensorDesc:
    """Cuts [batch, samples] into Hann-windowed frames, padding the last with zeros."""
    batch, samples = wave.shape.origin_shape.dims
    if samples < hop:
        raise ValueError(f"the signal has {samples} samples, but needs at least {hop}")
    if samples <= width:
        return TensorDesc([batch, 1, width], wave.data_type)
    return TensorDesc([batch, math.ceil((samples - width) / hop) + 1, width], wave.data_type)


@register_op_body(op_type="Frames")
def frames(wave, *, width: int, hop: int):
    count = math.ceil(max(wave.shape[1] - width, 0) / hop) + 1
    padded = np.pad(wave, [(0, 0), (0, width)])
    positions = np.arange(count)[:, None] * hop + np.arange(width)
    return padded[:, positions] * np.hanning(width)
