"""Spells Mish out, in ops that Qualcomm's NPU has."""

from ge.es import GraphBuilder
from ge.es.all import Softplus, Tanh
from ge.passes import DecomposePass, PassStage, register_decompose_pass


@register_decompose_pass(name="SpellOutMish", stage=PassStage.AFTER_INFER_SHAPE, op_types=["Mish"])
class SpellOutMish(DecomposePass):
    def replacement(self, node):
        builder = GraphBuilder()
        (x,) = builder.create_inputs(1)
        return builder.build_and_reset([x * Tanh(Softplus(x))])
