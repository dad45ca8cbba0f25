"""Execution providers, as names for the runtime's devices."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[Any, Any]]] | None
ProviderOptions: TypeAlias = Sequence[Mapping[Any, Any]] | None


def get_available_providers() -> list[str]:
    """Libraries that found CUDA here would bind memory on the GPU, which sessions do not take."""
    return [CPU]


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_device() -> str:
    return "CPU"


def preferred_gpu(providers: Providers, options: ProviderOptions) -> int | None:
    """A provider that we lack is passed over with a warning, as in ONNX Runtime."""
    if isinstance(providers, str):
        providers = [providers]
    if providers and options and len(options) != len(providers):
        raise ValueError("provider_options must have one entry for each of the providers")
    for index, provider in enumerate(providers or ()):
        name, settings = (provider, {}) if isinstance(provider, str) else provider
        if name == CPU:
            return None
        if name == CUDA:
            return int((options[index] if options else settings).get("device_id") or 0)
        warnings.warn(f"ge.onnxruntime has no provider '{name}', and takes the next", stacklevel=4)
    return None
