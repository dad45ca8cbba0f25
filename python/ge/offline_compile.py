"""Compiles graphs to OM files. Options are atc's flags without the dashes, or GE's keys."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ge import _bridge
from ge._arguments import expect, expect_options
from ge._options import GlobalOptions
from ge.error import GeError
from ge.graph import Graph

__all__ = [
    "GraphWithOptions",
    "ModelBuffer",
    "build_finalize",
    "build_initialize",
    "build_model",
    "bundle_build_model",
    "bundle_save_model",
    "save_model",
]

_globals = GlobalOptions("build_initialize")


class ModelBuffer:
    """A compiled model, or a bundle of them, in memory."""

    def __init__(self, files: list[_bridge.OmFile], /, *, is_bundle: bool = False) -> None:
        self._files = files
        self._is_bundle = is_bundle

    @property
    def length(self) -> int:
        return _bridge.bundle_size(self._files) if self._is_bundle else self._files[0].size()

    def get_length(self) -> int:
        return self.length


@dataclass
class GraphWithOptions:
    graph: Graph
    build_options: Mapping[str, str] | None = None


def build_initialize(global_options: Mapping[str, str] | None = None) -> None:
    _globals.set(global_options)


def build_finalize() -> None:
    _globals.clear()


def build_model(graph: Graph, build_options: Mapping[str, str] | None = None) -> ModelBuffer:
    """Runs the passes on the search paths and those that this program has registered."""
    handle = expect(graph, Graph, "graph")._handle
    options = [_globals.get(), expect_options(build_options)]
    return ModelBuffer([_bridge.OmFile(handle, options, graph._files())])


def save_model(output_file: str | os.PathLike[str], model: ModelBuffer) -> None:
    """Writes `output_file` + ".om"."""
    if expect(model, ModelBuffer, "model")._is_bundle:
        raise GeError("this is a bundle; save it with bundle_save_model", "save_model")
    model._files[0].save(os.fsencode(output_file) + b".om")


def bundle_build_model(graph_with_options: Iterable[GraphWithOptions]) -> ModelBuffer:
    entries = [expect(entry, GraphWithOptions, "an entry") for entry in graph_with_options]
    if not entries:
        raise ValueError("a bundle needs at least one graph")
    files = [build_model(entry.graph, entry.build_options)._files[0] for entry in entries]
    return ModelBuffer(files, is_bundle=True)


def bundle_save_model(output_file: str | os.PathLike[str], model: ModelBuffer) -> None:
    """Writes `output_file` + ".om", which aclmdlBundleLoadFromFile loads."""
    files = expect(model, ModelBuffer, "model")._files
    _bridge.save_bundle(files, os.fsencode(output_file) + b".om")
