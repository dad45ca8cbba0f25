"""Opens a session's model: an OM as it is, and an ONNX model through the compiler."""

from __future__ import annotations

import os
import shlex
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ge.onnxruntime import _types
from ge.onnxruntime._compile import Compiler
from ge.onnxruntime._errors import Fail, InvalidArgument, NoSuchFile, refuse, translated
from ge.onnxruntime._labels import Run, with_labels
from ge.onnxruntime._metadata import ModelMetadata, NodeArg, Shape, model_metadata, node_arg
from ge.onnxruntime._options import FLAGS_ENTRY, SessionOptions
from ge.onnxruntime._source import DATA_FOLDER_ENTRY, OnnxSource
from ge.rt2 import Error, Metadata, Model

FLAGS_VARIABLE = "ATC_SESSION_FLAGS"
_OM_MAGIC = b"\x89OMKIT\r\n"


@dataclass
class Loaded:
    run: Run
    inputs: list[NodeArg]
    outputs: list[NodeArg]
    metadata: ModelMetadata
    initializers: list[NodeArg] = field(default_factory=list)
    scalars: Sequence[str] = ()  # Among the inputs.
    constants: Collection[str] = ()  # Inputs of the file that were compiled with their defaults.
    run_recompiled: Run | None = None  # It also takes those, and tensors for the scalars.
    on_cuda: bool = False


@dataclass
class Loader:
    source: str | bytes
    options: SessionOptions
    flags: Sequence[str]
    gpu: int | None  # The one that is asked for.
    allow_embedded_code: bool
    allow_python_runtime: bool

    def load(self) -> Loaded:
        self.options._check()
        try:
            return self._load_om() if self._is_om() else self._load_onnx()
        except Error as error:
            raise translated(error) from None

    def _is_om(self) -> bool:
        if isinstance(self.source, bytes):
            return self.source.startswith(_OM_MAGIC)
        try:
            with open(self.source, "rb") as file:
                return file.read(len(_OM_MAGIC)) == _OM_MAGIC
        except OSError as error:
            kind = NoSuchFile if isinstance(error, FileNotFoundError) else Fail
            raise kind(f"cannot read '{self.source}': {error.strerror}") from None

    def _load_om(self) -> Loaded:
        if self.flags or self.options.optimized_model_filepath or self.options._sizes:
            raise InvalidArgument(
                "an OM is compiled already; atc_flags, optimized_model_filepath and overrides of "
                "sizes need the ONNX model"
            )
        model = self._open(self.source, self.allow_embedded_code, self.allow_python_runtime)
        return _described(model, {}, ())

    def _load_onnx(self) -> Loaded:
        onnx = OnnxSource(self.source, self.options._entries.get(DATA_FOLDER_ENTRY, ""))
        compiler = Compiler(onnx, self.options)
        outline, flags, sizes = onnx.outline, self._all_flags(), self.options._sizes
        inputs = [value for value in outline.inputs if value[0] not in outline.initializers]
        fixed: dict[str, Shape] = {
            name: [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
            for name, _, _, dims in inputs
            if dims and not sizes.keys().isdisjoint(dims)
        }
        declared = {name: dims for name, _, _, dims in outline.outputs if dims}
        if gives_shapes := any(flag.startswith("--input_shape") for flag in flags):
            declared = {  # The file's numbers are those of other inputs.
                name: [dim if isinstance(dim, str) else None for dim in dims]
                for name, dims in declared.items()
            }

        def load_for(shapes: dict[str, Shape]) -> Loaded:
            model = compiler.load([*_shape_flag(fixed | shapes), *flags], self._open_compiled)
            return _described(model, declared, outline.metadata["custom"])

        def load_later(shapes: dict[str, Shape]) -> Loaded:
            onnx.require_unchanged()
            return load_for(shapes)

        if gives_shapes:
            return load_for({})
        unranked = [name for name, _, _, dims in inputs if dims is None]
        scalars = [name for name, _, _, dims in inputs if dims == []]
        defaults = {
            name: dims for name, _, _, dims in outline.inputs if name in outline.initializers
        }
        recompiled = _ByFeeds(unranked + scalars, defaults, load_later).run
        if not unranked:
            loaded = load_for({})
            constants = defaults.keys() - {arg.name for arg in loaded.initializers}
            return replace(loaded, constants=constants, run_recompiled=recompiled)
        onnx.hold_contents()
        args = [
            [NodeArg(name, _types.text_of(type_), dims or []) for name, _, type_, dims in values]
            for values in (inputs, outline.outputs)
        ]
        metadata = model_metadata(Metadata(**outline.metadata))
        run = _ByFeeds(unranked, {}, load_later).run
        return Loaded(run, args[0], args[1], metadata, [], scalars, defaults, recompiled)

    def _all_flags(self) -> list[str]:
        """Of two values for a flag, atc takes the later."""
        texts = os.environ.get(FLAGS_VARIABLE, ""), self.options._entries.get(FLAGS_ENTRY, "")
        saved = self.options.optimized_model_filepath
        export = [f"--export_onnx={saved}"] if saved else []
        return [*export, *(flag for text in texts for flag in split_flags(text)), *self.flags]

    def _open_compiled(self, om: Path) -> Model:
        """Any code in it is what the caller's own flags put there."""
        return self._open(om, True, True)

    def _open(self, om: str | bytes | Path, native_code: bool, python_code: bool) -> Model:
        def on(device: str | None) -> Model:
            threads = max(self.options.intra_op_num_threads, 0)
            return Model(
                om,
                threads,
                device,
                allow_embedded_code=native_code,
                allow_python_runtime=python_code,
            )

        if self.gpu is None:
            return on(None)
        try:
            model = on("cuda")
        except Error as error:
            model = on(None)
            warnings.warn(f"CUDAExecutionProvider is not available: {error}", stacklevel=2)
            return model
        if self.gpu != 0:
            refuse("a device_id other than 0", "choose the GPU with CUDA_VISIBLE_DEVICES")
        return model


def split_flags(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InvalidArgument(f"in the flags for atc, {text!r}: {error}") from None


def _shape_flag(shapes: Mapping[str, Shape]) -> list[str]:
    specs = [
        f"{name}:" + ",".join(str(dim) if isinstance(dim, int) else "-1" for dim in dims)
        for name, dims in shapes.items()
    ]
    return ["--input_shape=" + ";".join(specs)] if specs else []


def _described(model: Model, declared: Mapping[str, Shape], own_keys: Collection[str]) -> Loaded:
    """`declared` has the outputs' shapes in the ONNX file, and `own_keys` its metadata's keys."""
    if model.states:
        refuse("models with --state", "open a session of ge.rt2.Model")
    names = {name for info in model.inputs for name in info.dim_names if name}
    outputs = [node_arg(info, declared.get(info.name), names) for info in model.outputs]
    metadata = model.metadata
    run = with_labels(model.run, outputs, metadata.custom, own_keys)
    return Loaded(
        run,
        [node_arg(info, None, names) for info in model.inputs],
        outputs,
        model_metadata(metadata),
        initializers=[node_arg(info, None, names) for info in model.optional_inputs],
        scalars=[info.name for info in model.inputs if not info.shape],
        on_cuda=model.device == "cuda",
    )


class _ByFeeds:
    """Compiles for the ranks that a run gives to `names`, and for the `defaults` that it feeds."""

    def __init__(
        self,
        names: list[str],
        defaults: Mapping[str, Shape | None],
        load_for: Callable[[dict[str, Shape]], Loaded],
    ) -> None:
        self._names, self._defaults, self._load_for = names, defaults, load_for
        self._runs: dict[tuple[tuple[str, int], ...], Run] = {}

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        if missing := [name for name in self._names if name not in feeds]:
            raise Error(f"the inputs {missing} are missing")
        names = self._names + sorted(name for name in feeds if name in self._defaults)
        ranks = tuple((name, np.ndim(feeds[name])) for name in names)
        if ranks not in self._runs:
            shapes = {name: self._defaults.get(name) or [None] * rank for name, rank in ranks}
            self._runs[ranks] = self._load_for(shapes).run
        return self._runs[ranks](feeds)
