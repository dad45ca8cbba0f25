"""What the command line does: packs samples into batches, runs them and divides the results."""

from __future__ import annotations

import itertools
import os
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from aclruntime import TensorDesc
from aclruntime._feeds import PADDING, read_file
from aclruntime._tensor import Array

from ais_bench._files import Results, Sample, samples_in
from ais_bench.infer.interface import InferSession
from ais_bench.infer.summary import Summary


class _Batch(NamedTuple):
    feeds: list[object]
    samples: list[Sample]
    places: int  # For samples, of which the last may be padding.
    size: int  # For the throughput.


def _shapes_in_ranges(text: str) -> Iterator[str]:
    """In "x:1-2-4,8~10" the first size is 1, 2 or 4, and the second from 8 to 10."""

    def sizes(word: str) -> list[str]:
        least, is_range, most = word.partition("~")
        if is_range and least.strip().isdecimal() and most.strip().isdecimal():
            if int(least) > int(most):
                raise RuntimeError(f"--dymShape_range: '{word}' is empty; put the least size first")
            return [str(size) for size in range(int(least), int(most) + 1)]
        return word.split("-")

    def shapes(item: str) -> list[str]:
        name, _, words = item.rpartition(":")
        choices = itertools.product(*map(sizes, words.split(",")))
        return [f"{name}:{','.join(shape)}" for shape in choices]

    lines = Path(text).read_text("utf-8-sig").split() if text.endswith(".info") else [text]
    for line in lines:
        yield from map(";".join, itertools.product(*map(shapes, filter(None, line.split(";")))))


def _set_shapes(session: InferSession, flags: Namespace) -> None:
    if flags.dymBatch:
        session.set_dynamic_batchsize(flags.dymBatch)
    elif flags.dymHW:
        session.set_dynamic_hw(*flags.dymHW)
    elif flags.dymDims or flags.dymShape:
        session.set_dynamic_shape(flags.dymDims or flags.dymShape)


def _batch_size(session: InferSession) -> int:
    shapes = session.session._chosen or [port.shape for port in session.get_inputs()]
    return shapes[0][0] if shapes and shapes[0] else 1


def _made_up(port: TensorDesc, kind: str, random: np.random.Generator) -> Array:
    dtype = port.datatype.to_numpy()
    count = port.realsize // dtype.itemsize
    if kind == "zero":
        return np.full(count, 0, dtype)  # The pages of np.zeros are all one, which is too quick.
    if dtype.kind in "biu":  # They are often indices, so only bytes take their whole range.
        return random.integers(256 if dtype == np.uint8 else 2, size=count).astype(dtype)
    return random.random(count, np.float32).astype(dtype)


def _made_up_batch(session: InferSession, flags: Namespace) -> _Batch:
    random = np.random.default_rng(0)
    feeds: list[object] = [_made_up(x, flags.pure_data_type, random) for x in session.get_inputs()]
    return _Batch(feeds, [("pure_infer_data",)], 1, _batch_size(session))


def _packed_batches(session: InferSession, samples: list[Sample]) -> Iterator[_Batch]:
    ports = session.get_inputs()
    sample_bytes = read_file(samples[0][0]).nbytes
    if ports[0].realsize != sample_bytes and (not sample_bytes or ports[0].realsize % sample_bytes):
        raise RuntimeError(
            f"'{samples[0][0]}' has {sample_bytes} bytes; expected the {ports[0].realsize} of the "
            f"input '{ports[0].name}', {ports[0].datatype.name}{ports[0].shape}, or one sample's "
            "share of them"
        )
    places = max(ports[0].realsize // max(sample_bytes, 1), 1)
    size = _batch_size(session)
    for first in range(0, len(samples), places):
        packed = samples[first : first + places]
        padding = [PADDING] * (places - len(packed))
        feeds: list[object] = [
            session.create_tensor_from_fileslist(port, [*paths, *padding])
            for port, paths in zip(ports, zip(*packed, strict=True), strict=True)
        ]
        yield _Batch(feeds, packed, places, size)


def _shaped_batches(samples: list[Sample]) -> Iterator[_Batch]:
    for sample in samples:
        arrays = [read_file(path) for path in sample]
        yield _Batch([*arrays], [sample], 1, len(arrays[0]) if arrays[0].ndim else 1)


def _batches(session: InferSession, flags: Namespace, samples: list[Sample]) -> Iterator[_Batch]:
    open_inputs = [port.name for port in session.get_inputs() if port.is_open]
    if not open_inputs or (session.session._chosen and not flags.shapes_from_files):
        return (
            _packed_batches(session, samples) if samples else iter([_made_up_batch(session, flags)])
        )
    if samples and all(path.lower().endswith(".npy") for sample in samples for path in sample):
        session.set_staticbatch()
        return _shaped_batches(samples)
    raise RuntimeError(
        f"the inputs {open_inputs} have open sizes; give them with --dymBatch, --dymHW, --dymDims "
        "or --dymShape, or let .npy files give them"
    )


def _divided(outputs: list[Array], places: int, axis: int) -> list[tuple[Array, ...]]:
    """The outputs of each sample."""
    if places == 1:
        return [tuple(outputs)]
    for index, output in enumerate(outputs):
        if axis >= output.ndim or output.shape[axis] % places:
            raise RuntimeError(
                f"axis {axis} of output {index}, {list(output.shape)}, does not divide among the "
                f"{places} files that fill an input; check the files' type and size, or name the "
                "output's batch axis with --output_batchsize_axis"
            )
    return list(zip(*(np.split(output, places, axis) for output in outputs), strict=True))


def _measure(session: InferSession, flags: Namespace, folder: str | None) -> None:
    names = [port.name for port in session.get_inputs()]
    samples = samples_in(flags.input, names) if flags.input else []
    batches = _batches(session, flags, samples)
    results = None
    if folder is not None:
        results = Results(folder, flags.outfmt, len(session.outputs_names), samples)
        print(f"[INFO] output path: {folder}")
    summary = Summary()
    sizes: list[int] = []
    for batch in batches:
        if not sizes and flags.warmup_count:
            session.set_loop_count(flags.warmup_count)
            session.infer(batch.feeds)
        session.reset_summaryinfo()
        session.set_loop_count(flags.loop)
        outputs = session.infer(batch.feeds)
        summary.npu_compute_time_list += session.summary().exec_time_list
        sizes.append(batch.size)
        if results is not None:
            divided = _divided(outputs, batch.places, flags.output_batchsize_axis)
            for sample, arrays in zip(batch.samples, divided, strict=False):
                files = {"infiles": list(sample), "outfiles": results.write(sample, arrays)}
                summary.filesinfo[len(summary.filesinfo)] = files
    summary.report(flags.batchsize or sum(sizes) / len(sizes), folder, flags.display_all_summary)


def run(flags: Namespace) -> None:
    session = InferSession(flags.device, flags.model, flags.acl_json_path, flags.debug)
    if flags.debug:
        for side, ports in [("input", session.get_inputs()), ("output", session.get_outputs())]:
            for port in ports:
                print(f"[DEBUG] {side} '{port.name}': {port.datatype.name}{port.shape}")
    folder = None
    if flags.output:
        name = flags.output_dirname or time.strftime("%Y_%m_%d-%H_%M_%S")
        folder = os.path.normpath(os.path.join(flags.output, name))
    if not flags.dymShape_range:
        _set_shapes(session, flags)
        _measure(session, flags, folder)
        return
    for number, shapes in enumerate(_shapes_in_ranges(flags.dymShape_range)):
        print(f"[INFO] dymShape: {shapes}")
        session.set_dynamic_shape(shapes)
        _measure(session, flags, folder and f"{folder}/{number}")
