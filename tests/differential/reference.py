"""What a random graph should give, and how far each element may be from that.

An element is judged by its own size. Where terms cancel, or a value is rounded near a tie, that
asks too much of any arithmetic. So a twin of the graph shakes the operands of each op that rounds,
and an element may be as far from the reference as the twin moves it in a few shakes.

Behind a quantiser an element moves by a whole step or not at all, so a few shakes can miss a tie
that is seldom tipped. More of them widen no bound: they excuse an element only by giving its value.
"""

import json
from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from support.models import onnxruntime_session

TOLERANCE = 1e-4  # Of an element, or of an operand that is shaken.
BOUNDING_SHAKES = 48
MATCHING_SHAKES = 1000
# The twin shakes by so much less, and what it moves counts so much more. That is the same for
# smooth ops, and allows for several roundings that a few shakes seldom tip together.
REACH = 2


def annotate(node, **notes):
    """Tells the reference about a node, in a text that runtimes pass over.

    shaken: the ports whose float32 operands are shaken, by the share `by` of their size.
    blurred: by how much the last result may be off, however small it is.
    widened: it is a Cast to float16, which the twin leaves out.
    picks: for each axis, the indices that the node gathers, by the size of that axis.
    """
    node.doc_string = json.dumps(json.loads(node.doc_string or "{}") | notes)


def rewritten(model, rewrite):
    """`rewrite` takes a node and its notes, and returns the nodes to put in its place."""

    def visit(graph):
        nodes = []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.type == onnx.AttributeProto.GRAPH:
                    visit(attribute.g)
            nodes += rewrite(node, json.loads(node.doc_string)) if node.doc_string else [node]
        if len(nodes) > len(graph.node):
            rebuilt = onnx.GraphProto(node=nodes)
            graph.ClearField("node")
            graph.MergeFrom(rebuilt)

    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    visit(copy.graph)
    return copy


def as_gathers(node, notes):
    """ONNX Runtime's Resize finds its pixels in float32, and so takes some wrong ones."""
    if "picks" not in notes:
        return [node]
    nodes = []

    def add(op, *inputs, **attributes):
        name = f"{node.output[0]}/{len(nodes)}"
        nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    x = node.input[0]
    for axis, by_size in notes["picks"]:
        table = np.full((max(map(int, by_size)) + 1, max(map(len, by_size.values()))), -1)
        for size, indices in by_size.items():
            table[int(size), : len(indices)] = indices
        size = add("Gather", add("Shape", x), add("Constant", value_int=axis))
        row = add("Gather", add("Constant", value=numpy_helper.from_array(table)), size)
        indices = add("Compress", row, add("Greater", row, add("Constant", value_int=-1)))
        x = add("Gather", x, indices, axis=axis)
    return [*nodes, helper.make_node("Identity", [x], node.output)]


def shaken(node, notes):
    def disturb(op, source, result, low, high):
        noise = f"{result}/noise"
        seed = float(int.from_bytes(noise.encode(), "little") % 999_983)
        return [
            helper.make_node("RandomUniformLike", [source], [noise], low=low, high=high, seed=seed),
            helper.make_node(op, [source, noise], [result]),
        ]

    before, after = [], []
    share = notes.get("by", TOLERANCE) / REACH
    for port in notes.get("shaken", []):
        name = f"{node.output[0]}/shaken{port}"
        before += disturb("Mul", node.input[port], name, 1 - share, 1 + share)
        node.input[port] = name
    if blur := notes.get("blurred", 0) / REACH:
        after = disturb("Add", f"{node.output[-1]}/sharp", node.output[-1], -blur, blur)
        node.output[-1] += "/sharp"
    if notes.get("widened"):
        node.attribute[0].i = TensorProto.FLOAT
    return [*before, node, *after]


def widen_weights(model):
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            wide = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))
    return model


class Reference:
    def __init__(self, model):
        self.model = rewritten(model, as_gathers)
        # ONNX Runtime trusts the names of sizes, and some of ours are wrong on purpose.
        for value in self.model.graph.input:
            for dim in value.type.tensor_type.shape.dim:
                dim.ClearField("dim_param")
        self.session = onnxruntime_session(self.model)

    @cached_property
    def twin(self):
        """It computes in float32 what was float16."""
        return onnxruntime_session(widen_weights(rewritten(self.model, shaken)))

    def check(self, outputs, feeds):
        expected = self.session.run(None, feeds)
        assert [(x.dtype, x.shape) for x in outputs] == [(x.dtype, x.shape) for x in expected]
        got, wanted = joined(outputs), joined(expected)
        same = (got == wanted) | (np.isnan(got) & np.isnan(wanted))
        places = np.flatnonzero(~same)
        errors = np.abs(got[places] - wanted[places])
        allowed = np.nan_to_num(TOLERANCE * np.abs(wanted[places]), posinf=0)
        # Sums of products that are so small lose bits, or become 0.
        slack = allowed + 1e-36
        for shake in range(BOUNDING_SHAKES + MATCHING_SHAKES):
            if (errors <= slack).all():
                return
            other = joined(self.twin.run(None, feeds))[places]
            if shake < BOUNDING_SHAKES:
                slack = np.fmax(slack, allowed + REACH * np.abs(other - wanted[places]))
            else:
                errors[other == got[places]] = 0
        wrong = np.flatnonzero(~(errors <= slack))
        if wrong.size > 0:
            at = places[wrong[0]]
            port = np.searchsorted(np.cumsum([x.size for x in expected]), at, side="right")
            raise AssertionError(
                f"{wrong.size} of {got.size} elements are off. One in output "
                f"{self.model.graph.output[port].name} is {got[at]:.8g}, "
                f"and should be {wanted[at]:.8g} within {slack[wrong[0]]:.2g}"
            )


def joined(arrays):
    return np.concatenate([x.ravel() for x in arrays])
