"""The target of an imaginary NPU, which can only apply Relu to float32 tensors. See acme.c."""

import struct

import onnx
from ge.targets import Model, Node, Target, register_target


def omkit_tensor(value: onnx.ValueInfoProto) -> bytes:
    dims = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    return struct.pack("<ii16q8x", 0, len(dims), *dims, *[0] * (16 - len(dims)))


@register_target(device="acme")
class Acme(Target):
    def check(self, model: Model) -> dict[Node, str]:
        graph = onnx.load_from_string(model.onnx).graph
        values = [*graph.input, *graph.value_info, *graph.output]
        floats = {v.name for v in values if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT}
        return {
            node: "it has only Relu of float32"
            for node in model.nodes
            if node.op_type != "Relu" or node.inputs[0] not in floats
        }

    def compile(self, model: Model) -> bytes:
        graph = onnx.load_from_string(model.onnx).graph
        sources = {value.name: index for index, value in enumerate(graph.input)}
        for node in model.nodes:  # A second Relu changes nothing.
            sources[node.outputs[0]] = sources[node.inputs[0]]
        return b"".join(
            [
                struct.pack("<ii", len(graph.input), len(graph.output)),
                *map(omkit_tensor, [*graph.input, *graph.output]),
                *(struct.pack("<q", sources[value.name]) for value in graph.output),
            ]
        )
