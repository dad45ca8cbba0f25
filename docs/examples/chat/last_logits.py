"""Has a language model compute the logits of its last position only.

Generating needs no others, and for a long prompt they are the largest product and tensor of all.
"""

from ge.graph import DataType, Tensor
from ge.passes import FusionBasePass, PassStage, register_fusion_pass

PRODUCTS = {"BatchMatMulV2", "MatMulNBits"}
# What may stand between the head and the logits: a bias, a scale, a soft cap or a conversion.
AFTER_THE_HEAD = {"Add", "Mul", "RealDiv", "Tanh", "Cast", "Identity"}


@register_fusion_pass(name="LastLogits", stage=PassStage.BEFORE_INFER_SHAPE)
class LastLogits(FusionBasePass):
    def run(self, graph, context):
        (outputs,) = (node for node in graph.get_direct_nodes() if node.type == "NetOutput")
        head, _ = outputs.get_in_data_nodes_and_port_indexes(0)
        while head.type in AFTER_THE_HEAD:
            head, _ = head.get_in_data_nodes_and_port_indexes(0)
        if head.type not in PRODUCTS:
            context.set_error_message(f"the first output comes from {head.type}, not a product")
            return False
        hidden = head.get_in_data_nodes_and_port_indexes(0)
        # hidden[:, -1:]
        bounds = [Tensor([n], None, DataType.DT_INT64, shape=[1]) for n in (-1, 2**62, 1)]
        last = graph.add_node("StridedSliceV2", [hidden, *bounds])
        graph.remove_edge(*hidden, head, 0)
        graph.add_data_edge(last, 0, head, 0)
        return True
