"""Exports the models of real_models.py that are not published as ONNX.

export_real_models.py OUT_DIR NAME
"""

from functools import partial

import torch
import torchvision
import transformers
from export_models import Case, DecodeStep, main


class FirstImage(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self.model([image])[0]
        return found["boxes"], found["labels"], found["scores"]


def detector() -> Case:
    """Faster R-CNN with its resizing, proposals, RoiAlign and suppression, and seeded weights."""
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights=None, weights_backbone=None, num_classes=8
    )
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = None
    with torch.no_grad():
        model.backbone.train()(torch.randn(2, 3, 320, 320))
        # Scores that nearly tie would be ranked by their rounding errors.
        model.rpn.head.cls_logits.weight *= 30
        model.roi_heads.box_predictor.cls_score.weight *= 10
    axes = {"image": {1: "height", 2: "width"}}
    outputs = ("boxes", "labels", "scores")
    return Case(FirstImage(model), {"image": torch.rand(3, 240, 320)}, axes, outputs=outputs)


def decoder(repository: str, layers: int, heads: int) -> Case:
    model = transformers.AutoModelForCausalLM.from_pretrained(repository, dtype=torch.float32)
    past = {f"past_{i}": torch.randn(1, heads, 5, 64) for i in range(2 * layers)}
    inputs = {"token": torch.randint(0, 8000, (1, 3))} | past
    axes = {"token": {1: "new"}} | {name: {2: "past"} for name in past}
    outputs = ("logits", *(f"present_{i}" for i in range(len(past))))
    return Case(DecodeStep(model), inputs, axes, outputs=outputs)


if __name__ == "__main__":
    main(
        {
            "detector": detector,
            "distilgpt2_decode": partial(decoder, "distilbert/distilgpt2", 6, 12),
            "smollm2_decode": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct", 30, 3),
        }
    )
