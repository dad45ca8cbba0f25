"""Relu(Concat(a, b, ...)) becomes Concat(Relu(a), Relu(b), ...), for any number of parts.

A pattern has a fixed number of inputs, so this pass marks out each region itself.
"""

from ge.es import GraphBuilder
from ge.es.all import ConcatD, Relu
from ge.passes import (
    FusionBasePass,
    PassStage,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    register_fusion_pass,
)


@register_fusion_pass(name="ReluBeforeConcat", stage=PassStage.AFTER_INFER_SHAPE)
class ReluBeforeConcat(FusionBasePass):
    def run(self, graph, context):
        for concat in graph.get_all_nodes():
            if concat.type != "ConcatD":
                continue
            readers = concat.get_out_data_nodes_and_port_indexes(0)
            if len(readers) == 1 and readers[0][0].type == "Relu":
                region = boundary(concat, relu=readers[0][0])
                SubgraphRewriter.replace(region, replacement(concat), context=context)


def boundary(concat, relu):
    region = SubgraphBoundary()
    for port in range(concat.get_inputs_size()):
        region.add_input(port, SubgraphInput([(concat, port)]))
    region.add_output(0, SubgraphOutput(relu, 0))
    return region


def replacement(concat):
    builder = GraphBuilder()
    parts = [Relu(part) for part in builder.create_inputs(concat.get_inputs_size())]
    return builder.build_and_reset([ConcatD(parts, concat_dim=concat.get_attr("concat_dim"))])
