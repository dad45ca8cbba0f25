"""A graph: one that Python owns, or the one that is lent to a pass."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from ge import _bridge
from ge._arguments import expect, expect_member, expect_name
from ge.error import GeError
from ge.graph import _elements
from ge.graph.node import Node, ids_in
from ge.graph.tensor import Tensor
from ge.graph.types import DumpFormat

_CONTROL_PORT = -1
_DUMP_FILES = {
    DumpFormat.kOnnx: "ge_onnx_{}.pbtxt",
    DumpFormat.kTxt: "ge_proto_{}.txt",
    DumpFormat.kReadable: "ge_readable_{}.txt",
}


class Graph:
    __slots__ = ("_air_files", "_handle", "_loose_subgraphs", "_onnx_files")

    def __init__(self, name: str = "graph") -> None:
        self._handle = _bridge.Graph(expect(name, str, "name"))
        self._loose_subgraphs: list[Graph] = []
        # The ONNX files, or the graph file, that it came from. No output of a compile may replace
        # them, but a graph may be saved over its own file.
        self._onnx_files: list[bytes] = []
        self._air_files: list[bytes] = []

    @classmethod
    def _wrap(cls, handle: _bridge.Graph) -> Graph:
        graph = cls.__new__(cls)
        graph._handle = handle
        graph._loose_subgraphs = []
        graph._onnx_files = []
        graph._air_files = []
        return graph

    @classmethod
    def from_text(cls, text: str) -> Graph:
        """Reads the form that to_text writes."""
        return cls._wrap(_bridge.Graph.parse(expect(text, str, "text")))

    @classmethod
    def from_onnx(cls, file_path: str | os.PathLike[str]) -> Graph:
        """The model as passes first see it, before inference."""
        handle, external = _bridge.Graph.import_onnx(os.fsencode(file_path))
        graph = cls._wrap(handle)
        graph._onnx_files = [os.path.realpath(path) for path in [os.fsencode(file_path), *external]]
        return graph

    def to_text(self) -> str:
        return self._handle.text()

    @property
    def name(self) -> str:
        return self._handle.name()

    def get_direct_nodes(self) -> list[Node]:
        """Producers come before their readers."""
        return [Node(self._handle, node) for node in self._handle.nodes()]

    def get_all_nodes(self) -> list[Node]:
        """With those of the subgraphs."""
        graphs = [self, *self.get_all_subgraphs()]
        return [node for graph in graphs for node in graph.get_direct_nodes()]

    def find_node_by_name(self, name: str) -> Node:
        if (node := self._handle.find_node(expect(name, str, "name"))) is not None:
            return Node(self._handle, node)
        for subgraph in self.get_all_subgraphs():
            if (node := subgraph._handle.find_node(name)) is not None:
                return Node(subgraph._handle, node)
        raise GeError(
            f"graph '{self.name}' has no node '{name}'", "find_node_by_name", {"name": name}
        )

    def get_attr(self, key: str) -> Any:
        value = self._handle.graph_attr(expect(key, str, "key"))
        if value is None:
            raise GeError(f"graph '{self.name}' has no attribute '{key}'", "get_attr", {"key": key})
        return value

    def set_attr(self, key: str, value: object) -> None:
        self._handle.set_graph_attr(expect_name(key, "key"), value)

    def add_node(
        self,
        op_type: str,
        inputs: Iterable[object] = (),
        /,
        *,
        name: str = "",
        output_count: int | None = None,
        **attrs: object,
    ) -> Node:
        """Adds a node beside its inputs.

        An input is a pair of node and port, a node (its output 0), a NodeIo, a Tensor or array (a
        new Const), or None (absent). An op with a dynamic output needs `output_count`.
        """
        _require_known_attrs(expect(op_type, str, "op_type"), attrs)
        sources = [_as_source(source) for source in inputs]
        producers = [source[0] for source in sources if isinstance(source, tuple)]
        graph = self._home_of(producers)
        ports: list[tuple[int, int] | None] = []
        for source in sources:
            if isinstance(source, Tensor):
                ports.append((graph.add_node("Const", (), {"value": source}, None, (), ""), 0))
            else:
                ports.append(source and (source[0]._id, source[1]))
        return Node(graph, graph.add_node(op_type, ports, attrs, output_count, (), name))

    def remove_node(self, node: Node) -> None:
        """Cuts its edges too, so rewire its readers before the pass ends."""
        self._home_of([node]).remove_node(node._id)

    def add_data_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        graph = self._home_of([src_node, dst_node])
        source = (src_node._id, src_port_index)
        present = graph.input(dst_node._id, dst_port_index)
        if present is not None and present != source:
            raise GeError(
                f"input {dst_port_index} of {dst_node._label()} already comes from "
                f"{Node(graph, present[0])._label()}; call remove_edge first",
                "add_data_edge",
            )
        graph.set_input(dst_node._id, dst_port_index, source)

    def add_control_edge(self, src_node: Node, dst_node: Node) -> None:
        self._home_of([src_node, dst_node]).set_control_edge(src_node._id, dst_node._id, True)

    def remove_edge(
        self, src_node: Node, src_port_index: int, dst_node: Node, dst_port_index: int
    ) -> None:
        """Ports of -1 name a control edge."""
        graph = self._home_of([src_node, dst_node])
        is_control = src_port_index == dst_port_index == _CONTROL_PORT
        if is_control and src_node._id in graph.control_inputs(dst_node._id):
            graph.set_control_edge(src_node._id, dst_node._id, False)
        elif graph.input(dst_node._id, dst_port_index) == (src_node._id, src_port_index):
            graph.set_input(dst_node._id, dst_port_index, None)
        else:
            raise GeError(
                f"there is no edge from port {src_port_index} of {src_node._label()} to port "
                f"{dst_port_index} of {dst_node._label()}",
                "remove_edge",
            )

    def get_all_subgraphs(self) -> list[Graph]:
        """At any depth, outer ones first."""
        return [*map(Graph._wrap, self._handle.subgraphs()), *self._loose_subgraphs]

    def get_subgraph(self, name: str) -> Graph | None:
        expect(name, str, "name")
        return next((graph for graph in self.get_all_subgraphs() if graph.name == name), None)

    def add_subgraph(self, subgraph: Graph) -> None:
        """Lists it. It runs only as a part of an If or Loop node, which ge.es builds."""
        if self.get_subgraph(expect(subgraph, Graph, "subgraph").name) is not None:
            raise GeError(f"graph '{self.name}' already has a subgraph '{subgraph.name}'")
        self._loose_subgraphs.append(subgraph)

    def remove_subgraph(self, name: str) -> None:
        subgraph = self.get_subgraph(name)
        if subgraph is None:
            raise GeError(f"graph '{self.name}' has no subgraph '{name}'")
        if subgraph not in self._loose_subgraphs:
            raise GeError(f"subgraph '{name}' belongs to a node; remove that node instead")
        self._loose_subgraphs.remove(subgraph)

    def dump_to_stream(self, format: DumpFormat = DumpFormat.kReadable) -> str:
        return self._handle.dump(expect_member(format, DumpFormat, "format"))

    def dump_to_file(self, format: DumpFormat = DumpFormat.kReadable, suffix: str = "") -> None:
        """Writes a file named after the graph and `suffix`, in $DUMP_GRAPH_PATH or else here."""
        text = self.dump_to_stream(format)
        stem = "_".join(filter(None, [self.name, expect(suffix, str, "suffix")]))
        folder = os.environ.get("DUMP_GRAPH_PATH") or "."
        os.makedirs(folder, exist_ok=True)
        name = _DUMP_FILES[format].format(re.sub(r"[^\w.-]", "_", stem))
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(text)

    def save_to_air(self, file_path: str | os.PathLike[str]) -> None:
        """The file is omkit's own, which load_from_air and `atc --framework=1` read."""
        self._handle.save(os.fsencode(file_path), self._onnx_files)

    def load_from_air(self, file_path: str | os.PathLike[str]) -> None:
        """Makes this object stand for the graph in the file."""
        if self._handle.is_lent():
            raise GeError("a pass cannot load over the graph that it was given; use a new Graph")
        self._handle = _bridge.Graph.load(os.fsencode(file_path))
        self._loose_subgraphs = []
        self._onnx_files = []
        self._air_files = [os.path.realpath(os.fsencode(file_path))]

    def _files(self) -> list[bytes]:
        return self._onnx_files + self._air_files

    def _home_of(self, nodes: list[Node]) -> _bridge.Graph:
        """This graph, or the subgraph of it that holds all the nodes."""
        home = self._handle
        if nodes and home.contains(expect(nodes[0], Node, "a node")._graph):
            home = nodes[0]._graph
        ids_in(home, nodes)
        return home

    def __repr__(self) -> str:
        return f"<graph '{self.name}'>"


def _as_source(source: Any) -> tuple[Node, int] | Tensor | None:
    if source is None or isinstance(source, Tensor):
        return source
    if isinstance(source, Node):
        return source, 0
    if _elements.is_array(source):
        return Tensor(source)
    if isinstance(source, tuple | list) and len(source) == 2:
        return expect(source[0], Node, "the first of a pair"), source[1]
    if hasattr(source, "node"):
        return source.node, source.index
    raise TypeError(f"an input must be (node, port), a Tensor or None, not {type(source).__name__}")


def _require_known_attrs(op_type: str, attrs: Iterable[str]) -> None:
    if schema := _bridge.op_schema(op_type):
        known = [attr[0] for attr in schema[3]]
        for key in attrs:
            if key not in known and not key.startswith("_"):
                raise TypeError(f"{op_type} has no attribute '{key}'; it has {known}")
