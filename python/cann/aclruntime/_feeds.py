"""Makes what a program feeds into arrays that a model can read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aclruntime._model import Model, Shape, Shapes
from aclruntime._tensor import Array, as_array

PADDING = "padding_infer_fake_file"


def parse_shapes(model: Model, text: str) -> Shapes:
    """From "name:1,2;name:3,4", which need not name the inputs whose shape is fixed."""
    shapes = {port.name: tuple(port.shape) for port in model.inputs}
    for item in filter(None, map(str.strip, text.split(";"))):
        name, _, sizes = item.rpartition(":")
        if name not in shapes:
            raise RuntimeError(f"'{item}' names no input; expected NAME:1,2 for {list(shapes)}")
        words = sizes.split(",") if sizes else []
        if not all(word.strip().isdecimal() for word in words):
            raise RuntimeError(f"'{item}' has a size that is not a whole number, 0 or more")
        shapes[name] = tuple(map(int, words))
    for port in model.inputs:
        shape = shapes[port.name]
        if -1 in shape:
            raise RuntimeError(f"'{text}' gives no shape for the input '{port.name}'")
        if len(shape) != len(port.shape) or any(
            size not in (-1, given) for size, given in zip(port.shape, shape, strict=True)
        ):
            raise RuntimeError(f"input '{port.name}' is {port.shape}, so it cannot be {[*shape]}")
    return model.as_stored(shapes.values())


def _is_stand_in(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Huawei's session reads any array as bytes. That is followed where it can be what is meant."""
    if given.kind in "iu" and given.itemsize == 1:
        return True
    return given.itemsize == wanted.itemsize and given.kind in "biuV" and wanted.kind in "biuV"


def _dense(array: Array, name: str, wanted: np.dtype[Any]) -> Array:
    given = array.dtype.newbyteorder("=")
    if given != wanted and not _is_stand_in(given, wanted):
        raise RuntimeError(
            f"input '{name}' takes {wanted}, but got {given}; convert it with astype"
        )
    return np.require(array, given, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def prepare(
    model: Model, feeds: Sequence[object], chosen: Shapes | None
) -> tuple[list[Array], Shapes]:
    """Inputs with open sizes take the `chosen` shapes, or else those of their feeds."""
    if len(feeds) != len(model.inputs):
        names = [port.name for port in model.inputs]
        raise RuntimeError(f"the model takes {len(names)} inputs, {names}, but got {len(feeds)}")
    arrays: list[Array] = []
    shapes: list[Shape] = []
    for index, (port, wanted) in enumerate(zip(model.inputs, model.input_types, strict=True)):
        array = _dense(as_array(feeds[index]), port.name, wanted)
        shape = (chosen[index] if chosen else array.shape) if port.is_open else tuple(port.shape)
        shapes.append(shape)
        if port.is_open and model.is_nv12[index] and shape[3:] != (1,):
            raise RuntimeError(
                f"input '{port.name}' is an NV12 image, so it takes its two planes as "
                f"[n, 1.5 h, w, 1], but got {list(shape)}"
            )
        if port.is_open and not chosen and array.itemsize == wanted.itemsize:
            arrays.append(array.view(wanted))
            continue
        size = model.input_bytes(index, shape)
        if array.nbytes != size:
            raise RuntimeError(
                f"input '{port.name}', {wanted}{list(shape)}, takes {size} bytes, but got "
                f"{array.dtype}{list(array.shape)}, which has {array.nbytes}"
            )
        flat = np.require(array.reshape(-1).view(wanted), requirements=["ALIGNED"])
        arrays.append(flat.reshape(shape) if port.is_open and not model.gears else flat)
    return arrays, tuple(shapes)


def read_file(path: str) -> Array:
    """A NumPy file by its name, or else raw bytes."""
    try:
        if path.lower().endswith(".npy"):
            with open(path, "rb") as file:
                return np.lib.format.read_array(file)
        return np.fromfile(path, np.uint8)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"cannot read '{path}': {error}") from None


def read_batch(paths: Sequence[str], name: str, wanted: np.dtype[Any], size: int) -> Array:
    """`size` bytes, an equal share from each file. PADDING stands for zeros."""
    batch = np.zeros((len(paths), size // len(paths)), np.uint8)
    for row, path in zip(batch, paths, strict=True):
        if path == PADDING:
            continue
        sample = read_file(path)
        try:
            sample = _dense(sample, name, wanted)
        except RuntimeError as error:
            raise RuntimeError(f"'{path}': {error}") from None
        if sample.nbytes * len(paths) != size:
            raise RuntimeError(
                f"'{path}' has {sample.nbytes} bytes, but input '{name}' takes {size} from "
                f"{len(paths)} of its files; all must be of one size"
            )
        row[:] = sample.reshape(-1).view(np.uint8)
    return batch
