"""Moves each convolution from NCHW to NHWC by editing the graph directly."""

from ge.graph import DataType, Format, Tensor
from ge.passes import FusionBasePass, PassStage, register_fusion_pass, report_fuse

TO_NHWC = [0, 2, 3, 1]
TO_NCHW = [0, 3, 1, 2]


@register_fusion_pass(name="ConvToNhwc", stage=PassStage.AFTER_INFER_SHAPE)
class ConvToNhwc(FusionBasePass):
    def run(self, graph, context):
        for node in graph.get_all_nodes():
            if node.type == "Conv2D" and node.get_attr("data_format") == "NCHW":
                convert(graph, node, context)


def transpose(graph, source, order):
    return graph.add_node("Transpose", [source, Tensor(order, None, DataType.DT_INT32, shape=[4])])


def convert(graph, old, context):
    x, *weights = map(old.get_in_data_nodes_and_port_indexes, range(old.get_inputs_size()))
    before = transpose(graph, x, TO_NHWC)
    conv = graph.add_node(
        "Conv2D",
        [before, *weights],
        strides=[old.get_attr("strides")[axis] for axis in TO_NHWC],
        dilations=[old.get_attr("dilations")[axis] for axis in TO_NHWC],
        pads=old.get_attr("pads"),
        groups=old.get_attr("groups"),
        data_format="NHWC",
    )
    # The filter is not moved. One with no format of its own would now be read as NHWC.
    filter_desc = old.get_input_desc(1)
    if filter_desc.format == Format.FORMAT_ND:
        filter_desc.set_format(Format.FORMAT_NCHW)
    conv.update_input_desc(1, filter_desc)
    after = transpose(graph, conv, TO_NCHW)

    for reader, port in old.get_out_data_nodes_and_port_indexes(0):
        graph.remove_edge(old, 0, reader, port)
        graph.add_data_edge(after, 0, reader, port)
    report_fuse([old], [before, conv, after], context)
    graph.remove_node(old)
