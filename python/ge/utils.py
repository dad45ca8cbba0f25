"""Questions about a graph that need no compile."""

from collections.abc import Iterable

from ge import _bridge
from ge._arguments import expect
from ge.error import GeError
from ge.graph import Graph, Node, Shape

__all__ = ["GeUtils"]


class GeUtils:
    @staticmethod
    def infer_shape(graph: Graph, input_shapes: Iterable[Iterable[int]]) -> None:
        """Gives the inputs these shapes, and infers the whole graph in place."""
        handle = expect(graph, Graph, "graph")._handle
        inputs = [Node(handle, node) for node in handle.input_nodes()]
        shapes = [Shape(shape) for shape in input_shapes]
        if len(shapes) != len(inputs):
            raise ValueError(f"graph '{graph.name}' has {len(inputs)} inputs, not {len(shapes)}")
        for node, shape in zip(inputs, shapes, strict=True):
            node.update_output_desc(0, node.get_output_desc(0).set_shape(shape))
        _bridge.infer(handle)

    @staticmethod
    def check_node_support_on_aicore(node: Node) -> tuple[bool, str]:
        """There is no AI Core here, so this tells whether the node fits its op's definition."""
        expect(node, Node, "node").get_inputs_size()  # Raises for one that has been removed.
        try:
            node._graph.verify_node(node._id)
        except GeError as failure:
            return False, str(failure)
        return True, ""
