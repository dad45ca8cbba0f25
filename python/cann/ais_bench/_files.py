"""The files of samples and of results."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from aclruntime._tensor import Array

Sample = tuple[str, ...]  # One file for each input.


def _files_in(folder: str) -> list[str]:
    names = sorted(
        name
        for name in os.listdir(folder)
        if name.lower().endswith((".bin", ".npy")) and not name.startswith(".")
    )
    if not names:
        raise RuntimeError(f"the folder '{folder}' holds no .bin or .npy file")
    return [os.path.join(folder, name) for name in names]


def samples_in(argument: str, inputs: Sequence[str]) -> list[Sample]:
    """From a folder for each input, or from files that take the inputs in turn."""
    paths = [path for path in argument.split(",") if path]
    for path in paths or [argument]:
        if not os.path.exists(path):
            raise RuntimeError(f"--input: there is no file or folder '{path}'")
    folders = [path for path in paths if os.path.isdir(path)]
    if not folders and inputs and len(paths) % len(inputs) == 0:
        return [tuple(paths[i : i + len(inputs)]) for i in range(0, len(paths), len(inputs))]
    if not len(folders) == len(paths) == len(inputs):
        raise RuntimeError(
            f"--input has {len(folders)} folders and {len(paths) - len(folders)} files; expected "
            f"a folder for each of the inputs {list(inputs)}, or files for them in turn"
        )
    columns = [_files_in(folder) for folder in folders]
    if len({len(column) for column in columns}) > 1:
        counts = ", ".join(
            f"{len(files)} in '{x}'" for x, files in zip(folders, columns, strict=True)
        )
        raise RuntimeError(f"the folders must hold equally many samples, but there are {counts}")
    return list(zip(*columns, strict=True))


class Results:
    """Writes FOLDER/NAME_INDEX.FORMAT, where NAME is a sample's first file up to its first dot."""

    def __init__(self, folder: str, file_format: str, outputs: int, samples: list[Sample]) -> None:
        self._folder = folder
        self._suffix = file_format.lower()
        self._outputs = outputs
        self._refuse_losses(samples)
        os.makedirs(folder, exist_ok=True)

    def _paths(self, sample: Sample) -> list[str]:
        name = os.path.basename(sample[0]).split(".")[0]
        return [f"{self._folder}/{name}_{i}.{self._suffix}" for i in range(self._outputs)]

    def _refuse_losses(self, samples: list[Sample]) -> None:
        def identity(path: str) -> tuple[int, int]:
            status = os.stat(path)
            return status.st_dev, status.st_ino

        inputs = {identity(path): path for sample in samples for path in sample}
        owners: dict[str, Sample] = {}
        for sample in samples:
            for path in self._paths(sample):
                if (other := owners.setdefault(path, sample)) != sample:
                    raise RuntimeError(
                        f"the results of {','.join(other)} and of {','.join(sample)} would both be "
                        f"'{path}'; give their first files names that differ before the first dot"
                    )
                if os.path.exists(path) and identity(path) in inputs:
                    raise RuntimeError(
                        f"the result '{path}' would replace an input; choose another --output"
                    )

    def write(self, sample: Sample, arrays: Sequence[Array]) -> list[str]:
        paths = self._paths(sample)
        for path, array in zip(paths, arrays, strict=True):
            if self._suffix == "npy":
                np.save(path, array)
            elif self._suffix == "bin":
                Path(path).write_bytes(array.tobytes())
            else:
                _write_text(path, array)
        return paths


def _write_text(path: str, array: Array) -> None:
    """A line for each row of the last axis, with the digits that give each value back."""
    rows = array.reshape(-1, array.shape[-1]) if array.ndim and array.size else array.reshape(1, -1)
    form = "%d " if array.dtype.kind in "biu" else "%.17g " if array.itemsize == 8 else "%.9g "
    with open(path, "w") as file:
        for row in rows:
            file.write(form * row.size % tuple(row.tolist()) + "\n")
