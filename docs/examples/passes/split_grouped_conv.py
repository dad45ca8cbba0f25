"""Decomposes a grouped convolution into one plain convolution for each group."""

from ge.es import GraphBuilder
from ge.es.all import ConcatV2, Conv2D, Split
from ge.graph import Format
from ge.passes import DecomposePass, PassStage, register_decompose_pass

MOST_GROUPS = 8


@register_decompose_pass(
    name="SplitGroupedConv", stage=PassStage.AFTER_INFER_SHAPE, op_types=["Conv2D"]
)
class SplitGroupedConv(DecomposePass):
    def meet_requirements(self, node):
        return (
            1 < node.get_attr("groups") <= MOST_GROUPS
            and node.get_attr("data_format") == "NCHW"
            and node.get_input_desc(1).format in (Format.FORMAT_NCHW, Format.FORMAT_ND)
        )

    def replacement(self, node):
        groups = node.get_attr("groups")
        attrs = {key: node.get_attr(key) for key in ("strides", "pads", "dilations", "data_format")}
        builder = GraphBuilder()
        x, *weights = builder.create_inputs(node.get_inputs_size())  # The bias may be absent.
        parts = [Split(1, x, groups, num_split=groups)]
        parts += [Split(0, weight, groups, num_split=groups) for weight in weights]
        outputs = [Conv2D(*operands, **attrs) for operands in zip(*parts, strict=True)]
        return builder.build_and_reset([ConcatV2(outputs, 1, N=groups)])
