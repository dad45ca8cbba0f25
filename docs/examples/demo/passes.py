from ge.es.all import GEMM, BatchMatMulV2
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="MatMulAddToGemm", stage=PassStage.BEFORE_INFER_SHAPE)
class MatMulAddToGemm(PatternFusionPass):
    @pattern
    def matmul_add(self, inputs):
        return BatchMatMulV2(inputs[0], inputs[1]) + inputs[2]

    def replacement(self, inputs):
        return GEMM(inputs[0], inputs[1], inputs[2], 1.0, 1.0)
