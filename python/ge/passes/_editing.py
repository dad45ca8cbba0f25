"""Help for passes that edit the graph themselves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar, overload

from ge import _bridge
from ge._arguments import expect, expect_index
from ge.error import GeError
from ge.graph import Graph, Node
from ge.graph.node import ids_in
from ge.passes._lent import MatchResult, PassContext

if TYPE_CHECKING:
    from ge._bridge import _Region

T = TypeVar("T")

_SUCCESS = 0


@dataclass(frozen=True)
class FuseCheckResult:
    ok: bool
    reason: str = ""

    def __bool__(self) -> bool:
        return self.ok


def can_fuse(nodes: Iterable[Node]) -> FuseCheckResult:
    """Whether the nodes could become one. It edits nothing."""
    members = [expect(node, Node, "a node") for node in nodes]
    if not members:
        return FuseCheckResult(False, "the set of nodes is empty")
    first = members[0]
    for node in members:
        node.get_inputs_size()  # Raises for one that has been removed.
        if not node._is_in(first._graph):
            return FuseCheckResult(
                False, f"{first._label()} and {node._label()} are in different graphs"
            )
    return FuseCheckResult(*_bridge.can_fuse(first._graph, ids_in(first._graph, members)))


@contextmanager
def _noting_failure(context: PassContext) -> Iterator[None]:
    expect(context, PassContext, "context")._live()
    try:
        yield
    except GeError as failure:
        context.set_error_message(str(failure))
        raise


def report_fuse(
    nodes_before: Iterable[Node], nodes_after: Iterable[Node], context: PassContext
) -> None:
    """Records a fusion. Call it after rewiring, and before removing the old nodes."""
    before = [expect(node, Node, "a node") for node in nodes_before]
    with _noting_failure(context):
        if not before:
            raise GeError(
                "report_fuse needs at least one node from before the fusion", "report_fuse"
            )
        graph = before[0]._graph
        _bridge.report_fuse(graph, ids_in(graph, before), ids_in(graph, nodes_after))


class SubgraphInput:
    """One tensor that enters a region, as the nodes in it that read it, with their input ports."""

    def __init__(self, node_inputs: Iterable[tuple[Node, int]] = ()) -> None:
        self._readers: list[tuple[Node, int]] = []
        for pair in node_inputs:
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise GeError(f"a SubgraphInput is made of (node, port) pairs, not {pair!r}")
            self.add_input(*pair)

    def add_input(self, node: Node, out_index: int) -> int:
        """Despite GE's name for it, `out_index` is the input port of `node`."""
        self._readers.append((expect(node, Node, "node"), expect_index(out_index, "the port")))
        return _SUCCESS


class SubgraphOutput:
    """One tensor that leaves a region, as its producer."""

    def __init__(self, node: Node | None = None, out_index: int = 0) -> None:
        self._source: tuple[Node, int] | None = None
        if node is not None:
            self.set_output(node, out_index)

    def set_output(self, node: Node, out_index: int) -> int:
        self._source = expect(node, Node, "node"), expect_index(out_index, "out_index")
        return _SUCCESS


def _in_order(items: dict[int, T], what: str) -> list[T]:
    if sorted(items) != list(range(len(items))):
        raise GeError(f"the {what} of a boundary must count from 0, but are {sorted(items)}")
    return [items[index] for index in range(len(items))]


class SubgraphBoundary:
    """A region of a graph. Its indexes are those of the replacement's inputs and outputs."""

    def __init__(self) -> None:
        self._inputs: dict[int, SubgraphInput] = {}
        self._outputs: dict[int, SubgraphOutput] = {}

    def add_input(self, index: int, input: SubgraphInput) -> int:
        self._inputs[expect_index(index, "index")] = expect(input, SubgraphInput, "input")
        return _SUCCESS

    def add_output(self, index: int, output: SubgraphOutput) -> int:
        self._outputs[expect_index(index, "index")] = expect(output, SubgraphOutput, "output")
        return _SUCCESS

    def _region(self) -> tuple[_bridge.Graph, _Region]:
        outputs = [
            output._source for output in _in_order(self._outputs, "outputs") if output._source
        ]
        if not outputs or len(outputs) < len(self._outputs):
            raise GeError("a boundary needs at least one output, and each needs a node")
        graph = outputs[0][0]._graph

        def ports(pairs: list[tuple[Node, int]]) -> list[tuple[int, int]]:
            return [(ids_in(graph, [node])[0], port) for node, port in pairs]

        inputs = [ports(entry._readers) for entry in _in_order(self._inputs, "inputs")]
        return graph, _bridge.region_of_boundary(graph, inputs, ports(outputs))


class SubgraphRewriter:
    @overload
    @staticmethod
    def replace(boundary: SubgraphBoundary, replacement: Graph) -> int: ...
    @overload
    @staticmethod
    def replace(
        boundary: SubgraphBoundary, replacement: Graph, *, context: PassContext
    ) -> None: ...
    @staticmethod
    def replace(
        boundary: SubgraphBoundary, replacement: Graph, *, context: PassContext | None = None
    ) -> int | None:
        """Puts a copy of `replacement` in the region's place, or raises and changes nothing.

        With `context` it also checks can_fuse and reports the fusion. Without, it returns 0.
        """
        expect(boundary, SubgraphBoundary, "boundary")
        handle = expect(replacement, Graph, "replacement")._handle
        if context is None:
            _bridge.replace(*boundary._region(), handle, False)
            return _SUCCESS
        with _noting_failure(context):
            _bridge.replace(*boundary._region(), handle, True)
        return None


def infer_shape(replacement: Graph, source: MatchResult | Node | SubgraphBoundary) -> None:
    """Gives the replacement's inputs the types of the source's, and infers it in place."""
    handle = expect(replacement, Graph, "replacement")._handle
    if isinstance(source, MatchResult):
        graph, region, _ = source._live()
    elif isinstance(source, SubgraphBoundary):
        graph, region = source._region()
    elif isinstance(source, Node):
        graph, region = source._graph, _bridge.region_of_node(source._graph, source._id)
    else:
        raise TypeError(
            f"source must be a MatchResult, Node or SubgraphBoundary, not {type(source).__name__}"
        )
    _bridge.infer_replacement(graph, region, handle)
