"""InferenceSession."""

from __future__ import annotations

import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ge.onnxruntime._binding import IOBinding
from ge.onnxruntime._errors import InvalidArgument, refused, translated
from ge.onnxruntime._loading import Loaded, Loader, split_flags
from ge.onnxruntime._metadata import ModelMetadata, NodeArg
from ge.onnxruntime._options import RunOptions, SessionOptions
from ge.onnxruntime._providers import CPU, CUDA, ProviderOptions, Providers, preferred_gpu
from ge.onnxruntime._value import OrtValue
from ge.rt2 import Error


@cache
def _workers(_process: int) -> ThreadPoolExecutor:
    """Few, as each run in progress has work memory of its own. A forked child needs new ones."""
    return ThreadPoolExecutor(thread_name_prefix="run_async")


class InferenceSession:
    """Any number of threads may run it at once."""

    # Programs derive from this class, and give their own members such names as _run.

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers = None,
        provider_options: ProviderOptions = None,
        *,
        atc_flags: str | Sequence[str] = (),
        allow_embedded_code: bool = False,
        allow_python_runtime: bool = False,
        **others: object,
    ) -> None:
        """Opens an ONNX model, which is compiled unless the cache has it, or an OM.

        `atc_flags` is a list of atc's flags, or a text that is split as a shell would. The next
        two arguments consent to the code in an OM, as for ge.rt2.Model.
        """
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"expected ge.onnxruntime's SessionOptions, but got {sess_options!r}")
        # ONNX Runtime ignores keywords that it does not know, and programs pass such.
        if misspelt := [name for name in others if name.startswith("atc")]:
            raise TypeError(f"there is no argument '{misspelt[0]}'; did you mean 'atc_flags'?")
        # Libraries read the members with one underscore, though ONNX Runtime documents none.
        self._model_path: str | None = None
        self._model_bytes: bytes | None = None
        source: str | bytes
        if isinstance(path_or_bytes, bytes):
            source = self._model_bytes = path_or_bytes
        elif isinstance(path_or_bytes, (str, os.PathLike)):
            self._model_path = os.fsdecode(path_or_bytes)
            source = str(Path(self._model_path).absolute())
        else:
            raise TypeError(f"expected a path or bytes, but got {type(path_or_bytes).__name__}")
        self.__loader = Loader(
            source,
            sess_options or SessionOptions(),
            split_flags(atc_flags) if isinstance(atc_flags, str) else list(atc_flags),
            preferred_gpu(providers, provider_options),
            allow_embedded_code,
            allow_python_runtime,
        )
        self.__adopt(self.__loader.load())

    def __adopt(self, loaded: Loaded) -> None:
        self.__loaded = loaded
        self.__run = loaded.run
        self._inputs_meta, self._outputs_meta = list(loaded.inputs), list(loaded.outputs)
        self._model_meta, self._sess_options = loaded.metadata, self.__loader.options
        self._providers = InferenceSession.get_providers(self)
        self.__input_names = {arg.name for arg in loaded.inputs + loaded.initializers}
        self.__output_indices = {arg.name: index for index, arg in enumerate(loaded.outputs)}

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs of those names, or all of them."""
        if run_options is not None:
            run_options._check()
            outputs = InferenceSession.run(self, output_names, input_feed)
            run_options._check()
            return outputs
        try:
            outputs = self.__run(input_feed)
        except (Error, BufferError) as error:
            outputs = self.__run_mended(input_feed, error)
        if not output_names:
            return outputs
        if type(output_names) is str:
            raise TypeError(f"output_names must be a list, such as [{output_names!r}]")
        indices, chosen = self.__output_indices, []
        for name in output_names:
            if name not in indices:
                raise InvalidArgument(f"the model has no output '{name}'; it has {[*indices]}")
            chosen.append(outputs[indices[name]])
        return chosen

    def __run_mended(self, feeds: Mapping[str, Any], error: Exception) -> list[Any]:
        """Feeds are looked into only once the runtime has refused them, to keep a call cheap."""
        if not isinstance(feeds, Mapping):
            raise TypeError(str(error)) from None
        if missing := [arg.name for arg in self.__loaded.inputs if arg.name not in feeds]:
            raise ValueError(f"the inputs {missing} are missing; got only {list(feeds)}") from None
        mended = {name: x._array for name, x in feeds.items() if isinstance(x, OrtValue)}
        run = self.__run
        if any(name in self.__loaded.constants for name in feeds):
            run = self.__loaded.run_recompiled or run
        for name in self.__loaded.scalars:
            # ONNX Runtime does not check a scalar's rank, and programs rely on that.
            value: Any = mended.get(name, feeds[name])
            if np.ndim(value) == 0:
                continue
            if np.size(value) != 1:
                run = self.__loaded.run_recompiled or run
            elif isinstance(value, np.ndarray):
                mended[name] = value.reshape(())
            else:
                mended[name] = np.ravel(value).item()
        if mended or run is not self.__run:
            try:
                return run({**feeds, **mended})
            except Error as again:
                error = again
        raise translated(error) from None

    def _takes(self, name: str) -> bool:
        return name in self.__input_names or name in self.__loaded.constants

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feeds = {name: value._array for name, value in input_dict_ort_values.items()}
        return [OrtValue(x) for x in InferenceSession.run(self, output_names, feeds, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`. The error is "" if none."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = InferenceSession.run(self, output_names, feeds, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:
                traceback.print_exc()  # The pool would keep it to itself.

        _workers(os.getpid()).submit(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """As in ONNX Runtime, every failure is a RuntimeError."""
        names = list(iobinding._buffers)
        if not names:
            raise RuntimeError("no output is bound; call bind_output")
        try:
            outputs = InferenceSession.run(self, names, iobinding._inputs, run_options)
        except Exception as error:
            raise RuntimeError(str(error)) from error
        iobinding._deliver(dict(zip(names, outputs, strict=True)))

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self.__loaded.initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self.__loaded.metadata

    def get_session_options(self) -> SessionOptions:
        return self.__loader.options

    def get_providers(self) -> list[str]:
        return [CUDA, CPU] if self.__loaded.on_cuda else [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {"device_id": "0"} if name == CUDA else {} for name in self.get_providers()}

    def set_providers(
        self, providers: Providers = None, provider_options: ProviderOptions = None
    ) -> None:
        gpu = preferred_gpu(providers, provider_options)
        if gpu != self.__loader.gpu:
            self.__loader.gpu = gpu
            self.__adopt(self.__loader.load())

    def disable_fallback(self) -> None:
        """A run that fails is never tried on another provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """There is no file, as in ONNX Runtime without `enable_profiling`."""
        return ""

    run_with_ortvaluevector = refused("run_with_ortvaluevector", "use run_with_ort_values")
