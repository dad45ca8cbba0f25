"""Recognises RMSNorm as exporters spell it out. One pattern covers six spellings."""

from ge.es.all import Pow, Reciprocal, ReduceMean, RmsNorm, Rsqrt, Sqrt
from ge.passes import PassStage, PatternFusionPass, any_of, pattern, register_fusion_pass


@register_fusion_pass(name="RecogniseRmsNorm", stage=PassStage.AFTER_INFER_SHAPE)
class RecogniseRmsNorm(PatternFusionPass):
    @pattern
    def spelled_out(self, inputs):
        x, gamma, epsilon = inputs[:3]
        # No hook reads the 2, the axis or keep_dims, so a graph that has others is left alone.
        square = any_of(Pow(x, 2), x * x)
        variance = ReduceMean(square, [-1], keep_dims=True) + epsilon
        root = Sqrt(variance)
        return gamma * any_of(x * Reciprocal(root), x * Rsqrt(variance), x / root)

    def meet_requirements(self, match, context):
        x, gamma, epsilon = (match.get_captured_tensor(index) for index in range(3))
        if epsilon.node.type != "Const" or shape_of(epsilon) not in ([], [1]):
            context.set_error_message("epsilon is not one constant number")
            return False
        if shape_of(gamma) != shape_of(x)[-1:] or shape_of(gamma).is_unknown_shape():
            context.set_error_message("gamma does not have one element for each channel")
            return False
        return True

    def replacement(self, inputs, match):
        epsilon = match.get_captured_tensor(2).node.get_attr("value").numpy().item()
        return RmsNorm(inputs[0], inputs[1], epsilon=epsilon).y


def shape_of(tensor):
    return tensor.node.get_output_desc(tensor.index).shape
