"""Sliding windows as loops over the taps, in float64."""

from dataclasses import dataclass

import numpy as np
from support.models import random


@dataclass
class Window:
    kernel: tuple
    stride: int = 1
    dilation: int = 1
    pads: tuple = (0, 0)  # Before and after each axis.

    def attributes(self):
        rank = len(self.kernel)
        pads = [self.pads[0]] * rank + [self.pads[1]] * rank
        steps = f"strides={[self.stride] * rank}, dilations={[self.dilation] * rank}"
        return f"kernel_shape={list(self.kernel)}, {steps}, pads={pads}"

    def taps(self, x, fill):
        """For each tap, its index and the inputs under it."""
        padded = np.pad(
            x.astype(float), [(0, 0)] * 2 + [self.pads] * len(self.kernel), constant_values=fill
        )
        for tap in np.ndindex(self.kernel):
            spans = zip(tap, self.kernel, padded.shape[2:], strict=True)
            cuts = [
                slice(t * self.dilation, n - (k - 1 - t) * self.dilation, self.stride)
                for t, k, n in spans
            ]
            yield tap, padded[(..., *cuts)]

    def convolve(self, x, w, groups=1):
        total = 0
        for tap, cells in self.taps(x, 0):
            grouped = cells.reshape(len(x), groups, w.shape[1], -1)
            weights = w[(..., *tap)].reshape(groups, -1, w.shape[1])
            total = total + (weights @ grouped).reshape(len(x), len(w), *cells.shape[2:])
        return total

    def spread(self, x, w, groups=1):
        """The transposed convolution. `w` is laid out as for `convolve`."""
        sizes = [
            (n - 1) * self.stride + (k - 1) * self.dilation + 1
            for n, k in zip(x.shape[2:], self.kernel, strict=True)
        ]
        total = np.zeros((len(x), len(w), *sizes))
        point = Window((1,) * len(sizes))
        for tap in np.ndindex(self.kernel):
            cuts = [
                slice(t * self.dilation, t * self.dilation + (n - 1) * self.stride + 1, self.stride)
                for t, n in zip(tap, x.shape[2:], strict=True)
            ]
            weights = w[(..., *tap)].reshape(*w.shape[:2], *point.kernel)
            total[(..., *cuts)] += point.convolve(x, weights, groups)
        return total[(..., *[slice(self.pads[0], n - self.pads[1]) for n in sizes])]


def filter_for(outputs, inputs, kernel):
    return random(outputs, inputs, *kernel, seed=1) / np.float32((inputs * np.prod(kernel)) ** 0.5)


def per_channel(vector, rank):
    return vector.reshape(-1, *[1] * (rank - 2))


SAME = Window((3, 3), pads=(1, 1))
