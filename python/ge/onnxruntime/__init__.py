"""ONNX Runtime's Python interface, on omkit's compiler and runtime.

session = InferenceSession("model.onnx")
(scores,) = session.run(None, {"image": array})
"""

from typing import NoReturn

from ge.onnxruntime import capi
from ge.onnxruntime._binding import IOBinding
from ge.onnxruntime._errors import refused
from ge.onnxruntime._metadata import ModelMetadata, NodeArg
from ge.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_default_logger_severity,
)
from ge.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from ge.onnxruntime._session import InferenceSession
from ge.onnxruntime._value import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "__version__",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]

# The release of ONNX Runtime that this follows. The stand-in's dist-info gives it too.
__version__ = "1.32.0"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"ge.onnxruntime of omkit, with the interface of ONNX Runtime {__version__}"


def _nothing_to_do(*_args: object, **_options: object) -> None:
    """omkit reports nothing, has no verbose log, and finds its own libraries."""


disable_telemetry_events = enable_telemetry_events = _nothing_to_do
set_default_logger_verbosity = preload_dlls = _nothing_to_do
set_seed = refused("set_seed", "give the model's random ops a `seed` attribute")
register_execution_provider_library = refused(
    "register_execution_provider_library", "for an NPU, use atc's --target"
)


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"ge.onnxruntime does not support onnxruntime.{name}")
