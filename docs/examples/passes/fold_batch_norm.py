"""Folds a BatchNorm into the convolution before it, by computing new weights with NumPy."""

import numpy as np
from ge.es.all import BatchNorm, Conv2D
from ge.graph import Format
from ge.passes import PassStage, PatternFusionPass, any_of, pattern, register_fusion_pass

CONV_ATTRS = ("strides", "pads", "dilations", "groups", "data_format")
WEIGHTS = {"filter": 1, "scale": 2, "offset": 3, "mean": 4, "variance": 5, "bias": 6}


def weight_nodes(match):
    """The producer of each weight that this match has, by name."""
    return {
        name: match.get_captured_tensor(index).node
        for name, index in WEIGHTS.items()
        if match.has_captured_tensor(index)
    }


@register_fusion_pass(name="FoldBatchNormWithNumPy", stage=PassStage.AFTER_INFER_SHAPE)
class FoldBatchNormWithNumPy(PatternFusionPass):
    @pattern
    def conv_norm(self, inputs):
        x, filter, scale, offset, mean, variance, bias = inputs[:7]
        attrs = {"strides": [1, 1, 1, 1], "pads": [0, 0, 0, 0], "data_format": "NCHW"}
        conv = any_of(Conv2D(x, filter, bias, **attrs), Conv2D(x, filter, **attrs))
        return BatchNorm(
            conv, scale, offset, mean, variance, data_format="NCHW", is_training=False
        ).y

    def meet_requirements(self, match):
        conv, _ = match.get_matched_nodes()
        return (
            conv.get_attr("data_format") == "NCHW"
            and conv.get_input_desc(1).format in (Format.FORMAT_NCHW, Format.FORMAT_ND)
            and all(node.type == "Const" for node in weight_nodes(match).values())
        )

    def replacement(self, inputs, match):
        conv, norm = match.get_matched_nodes()
        w = {name: node.get_attr("value").numpy() for name, node in weight_nodes(match).items()}
        factor = w["scale"] / np.sqrt(w["variance"].astype(np.float64) + norm.get_attr("epsilon"))
        filter = w["filter"] * factor[:, None, None, None]
        bias = (w.get("bias", 0) - w["mean"]) * factor + w["offset"]
        dtype = w["filter"].dtype
        attrs = {key: conv.get_attr(key) for key in CONV_ATTRS}
        return Conv2D(inputs[0], filter.astype(dtype), bias.astype(dtype), **attrs)
