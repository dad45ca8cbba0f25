"""Three passes of the usual kinds, which together rewrite about 110 places in bert_base."""

import math

from ge.es.all import BatchMatMulV2, Erf, Gelu
from ge.passes import (
    FusionBasePass,
    PassStage,
    PatternFusionPass,
    pattern,
    register_fusion_pass,
    report_fuse,
)


@register_fusion_pass(name="FuseGelu", stage=PassStage.BEFORE_INFER_SHAPE)
class FuseGelu(PatternFusionPass):
    @pattern
    def gelu(self, inputs):
        return inputs[0] * (0.5 * (Erf(inputs[0] / math.sqrt(2)) + 1.0))

    def replacement(self, inputs):
        return Gelu(inputs[0])


@register_fusion_pass(name="FuseBias", stage=PassStage.AFTER_INFER_SHAPE)
class FuseBias(PatternFusionPass):
    @pattern
    def biased(self, inputs):
        return BatchMatMulV2(inputs[0], inputs[1]) + inputs[2]

    def meet_requirements(self, match_result):
        bias = match_result.get_captured_tensor(2)
        return len(bias.node.get_output_desc(bias.index).shape) == 1

    def replacement(self, inputs):
        return BatchMatMulV2(inputs[0], inputs[1], inputs[2])


@register_fusion_pass(name="ScaleByAttribute", stage=PassStage.AFTER_INFER_SHAPE)
class ScaleByAttribute(FusionBasePass):
    def run(self, graph, context):
        for node in graph.get_direct_nodes():
            if node.type != "Mul":
                continue
            factor, _ = node.get_in_data_nodes_and_port_indexes(1)
            if factor.type != "Const" or math.prod(factor.get_output_desc(0).shape) != 1:
                continue
            value = float(factor.get_attr("value").numpy().item())
            scaled = graph.add_node(
                "Muls", [node.get_in_data_nodes_and_port_indexes(0)], value=value
            )
            for reader, port in node.get_out_data_nodes_and_port_indexes(0):
                graph.remove_edge(node, 0, reader, port)
                graph.add_data_edge(scaled, 0, reader, port)
            report_fuse([node], [scaled], context)
            graph.remove_node(node)
