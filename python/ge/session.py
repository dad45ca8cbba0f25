"""Compiles and runs graphs in this process."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from ge import _bridge
from ge._arguments import expect, expect_index, expect_options
from ge._options import session_options
from ge.error import GeError
from ge.graph import DataType, Graph, Node, Tensor, TensorDesc

__all__ = ["Session"]

_Types = tuple[tuple[int, DataType, tuple[int, ...]], ...]


class _AddedGraph:
    """It is compiled when it first runs, since an input may take its type from what is fed."""

    def __init__(self, graph: Graph, options: list[dict[str, str]]) -> None:
        _bridge.check_options(options)
        self._graph = graph._handle.clone()
        self._files = graph._files()
        self._options = options
        self._descs = [
            Node(self._graph, node).get_output_desc(0) for node in self._graph.input_nodes()
        ]
        self._runners: dict[_Types, _bridge.Runner] = {}

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        types = self._types_left_open(inputs)
        if types not in self._runners:
            self._runners[types] = self._compile(types)
        outputs = self._runners[types].run([tensor._native for tensor in inputs])
        return [Tensor._wrap(output) for output in outputs]

    def _types_left_open(self, inputs: list[Tensor]) -> _Types:
        """An input that was given no shape is a scalar, and one given no type is a float."""
        return tuple(
            (index, desc.data_type or tensor.data_type, tuple(tensor.shape))
            for index, (desc, tensor) in enumerate(zip(self._descs, inputs, strict=False))
            if not desc.shape
        )

    def _compile(self, types: _Types) -> _bridge.Runner:
        graph = self._graph.clone()
        nodes = graph.input_nodes()
        for index, data_type, shape in types:
            desc = TensorDesc(shape, self._descs[index].format, data_type)
            Node(graph, nodes[index]).update_output_desc(0, desc)
        return _bridge.Runner(_bridge.OmFile(graph, self._options, self._files))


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
