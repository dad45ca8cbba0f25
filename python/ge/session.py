"""Compiles and runs graphs in this process."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping

from ge import _bridge
from ge._arguments import expect, expect_index, expect_options
from ge._options import session_options
from ge.error import GeError
from ge.graph import DataType, Graph, Node, Tensor, TensorDesc

__all__ = ["Session"]

_Types = tuple[tuple[int, DataType, tuple[int, ...]], ...]

# Each holds a copy of the weights, and threads of its own.
_MAX_COMPILED_SHAPES = 8


class _AddedGraph:
    """It is compiled when it first runs, since an input may take its type from what is fed."""

    def __init__(self, graph: Graph, options: list[dict[str, str]]) -> None:
        _bridge.check_options(options)
        handle = graph._handle.clone()
        self._descs = [Node(handle, node).get_output_desc(0) for node in handle.input_nodes()]
        # It does not refer to self, so that removing the graph frees its models at once.
        self._runner_for = functools.lru_cache(_MAX_COMPILED_SHAPES)(
            functools.partial(_compile, handle, graph._files(), self._descs, options)
        )

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        runner = self._runner_for(self._types_left_open(inputs))
        outputs = runner.run([tensor._native for tensor in inputs])
        return [Tensor._wrap(output) for output in outputs]

    def _types_left_open(self, inputs: list[Tensor]) -> _Types:
        """An input that was given no shape is a scalar, and one given no type is a float."""
        return tuple(
            (index, desc.data_type or tensor.data_type, tuple(tensor.shape))
            for index, (desc, tensor) in enumerate(zip(self._descs, inputs, strict=False))
            if not desc.shape
        )


def _compile(
    source: _bridge.Graph,
    files: list[bytes],
    descs: list[TensorDesc],
    options: list[dict[str, str]],
    types: _Types,
) -> _bridge.Runner:
    graph = source.clone()
    nodes = graph.input_nodes()
    for index, data_type, shape in types:
        desc = TensorDesc(shape, descs[index].format, data_type)
        Node(graph, nodes[index]).update_output_desc(0, desc)
    return _bridge.Runner(_bridge.OmFile(graph, options, files))


class Session:
    def __init__(self, options: Mapping[str, str] | None = None) -> None:
        # Python is running here anyway, so a custom op may use it.
        self._options = [
            {"allow_python_runtime": "true"},
            session_options.get(),
            expect_options(options),
        ]
        _bridge.check_options(self._options)
        self._graphs: dict[int, _AddedGraph] = {}

    def add_graph(
        self, graph_id: int, graph: Graph, options: Mapping[str, str] | None = None
    ) -> int:
        """Takes a copy of the graph, and returns 0."""
        if expect_index(graph_id, "graph_id") in self._graphs:
            raise GeError(f"this session already has a graph {graph_id}", "add_graph")
        all_options = [*self._options, expect_options(options)]
        self._graphs[graph_id] = _AddedGraph(expect(graph, Graph, "graph"), all_options)
        return 0

    def remove_graph(self, graph_id: int) -> None:
        self._find(graph_id)
        del self._graphs[graph_id]

    def run_graph(self, graph_id: int, inputs: Iterable[Tensor]) -> list[Tensor]:
        return self._find(graph_id).run([expect(tensor, Tensor, "an input") for tensor in inputs])

    def run_graph_with_stream_async(
        self, graph_id: int, stream: int, inputs: Iterable[Tensor]
    ) -> list[Tensor]:
        """On the CPU the outputs are complete when this returns."""
        return self.run_graph(graph_id, inputs)

    def register_external_allocator(self, stream: int, allocator: object) -> None:
        """Accepted for GE's programs. The CPU has no device memory, so it is never called."""

    def unregister_external_allocator(self, stream: int) -> None:
        """See register_external_allocator."""

    def _find(self, graph_id: int) -> _AddedGraph:
        if expect_index(graph_id, "graph_id") not in self._graphs:
            raise GeError(f"this session has no graph {graph_id}; it has {sorted(self._graphs)}")
        return self._graphs[graph_id]
