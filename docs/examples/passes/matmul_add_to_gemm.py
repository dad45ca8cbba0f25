"""Two patterns with one replacement, which reads attributes from the match."""

from ge.es.all import GEMM, BatchMatMulV2, MatMul
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass


@register_fusion_pass(name="MatMulAddToGemm", stage=PassStage.BEFORE_INFER_SHAPE)
class MatMulAddToGemm(PatternFusionPass):
    @pattern
    def plain(self, inputs):
        a, b, c = inputs[:3]
        return MatMul(a, b) + c

    @pattern
    def batched(self, inputs):  # What ONNX's MatMul becomes.
        a, b, c = inputs[:3]
        return BatchMatMulV2(a, b) + c

    def replacement(self, inputs, match_result):
        a, b, c = inputs[:3]
        product = match_result.get_matched_nodes()[0]
        prefix = "transpose" if product.type == "MatMul" else "adj"
        return GEMM(
            a,
            b,
            c,
            alpha=1.0,
            beta=1.0,
            transpose_a=product.get_attr(f"{prefix}_x1"),
            transpose_b=product.get_attr(f"{prefix}_x2"),
        )
