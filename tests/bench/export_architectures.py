"""Exports small forms of many architectures, with seeded weights and open sizes, for sweep.py.

Each is written by both of PyTorch's exporters, as OUT_DIR/NAME/{torchscript,dynamo}.onnx, with
inputs of three shapes beside them. An exporter that fails leaves EXPORTER.failed instead.

    export_architectures.py OUT_DIR [NAME ...]
"""

import signal
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
import transformers
from export_models import FirstOutput
from torchvision import models

VOCABULARY = 200
CPU_SECONDS = 40  # For one export. torch.export's algebra over some open sizes does not end.


class TooSlow(BaseException):
    """Not an Exception, which the exporter would catch to try another way."""


def give_up(*_: object) -> None:
    raise TooSlow(f"not done after {CPU_SECONDS} s")


@dataclass
class Architecture:
    module: torch.nn.Module
    # The first is the exporter's example. It has no size of 1, which torch.export would fix.
    samples: list[dict[str, torch.Tensor]]

    def open_axes(self) -> dict[str, list[int]]:
        """Those in which the samples differ."""
        return {
            name: [
                axis
                for axis, size in enumerate(example.shape)
                if any(sample[name].shape[axis] != size for sample in self.samples)
            ]
            for name, example in self.samples[0].items()
        }


def on_images(module: torch.nn.Module, size: int = 64, step: int = 32) -> Architecture:
    """A step of 0 is for a model that takes one size alone."""
    shapes = [(2, size + step, size + step), (1, size, size + 2 * step), (3, size + step, size)]
    return Architecture(module, [{"image": torch.randn(n, 3, h, w)} for n, h, w in shapes])


def from_timm(name: str, size: int = 64, step: int = 32, **options: object) -> Architecture:
    return on_images(timm.create_model(name, num_classes=10, **options), size, step)


def fixed_timm(name: str, size: int = 64, **options: object) -> Architecture:
    return from_timm(name, size, 0, img_size=size, **options)


def from_transformers(kind: str, inputs: list[str], **sizes: object) -> torch.nn.Module:
    config = transformers.AutoConfig.for_model(kind, **sizes)
    config.use_cache = False
    return FirstOutput(transformers.AutoModel.from_config(config), inputs)


def tokens(batch: int, length: int) -> dict[str, torch.Tensor]:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": torch.randint(3, VOCABULARY, (batch, length)), "attention_mask": mask}


def text(kind: str, **options: object) -> Architecture:
    sizes = {"vocab_size": VOCABULARY, "hidden_size": 64, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 4, "intermediate_size": 128, "pad_token_id": 0}
    samples = [tokens(2, 12), tokens(1, 5), tokens(3, 33)]
    return Architecture(from_transformers(kind, list(samples[0]), **sizes | options), samples)


def translator(kind: str, **options: object) -> Architecture:
    architecture = text(kind, **options)
    for sample in architecture.samples:
        sample["decoder_input_ids"] = sample["input_ids"][:, 2:].clone()
    architecture.module.names = list(architecture.samples[0])
    return architecture


def vision(kind: str, size: int = 64, step: int = 32, **options: object) -> Architecture:
    return on_images(from_transformers(kind, ["pixel_values"], **options), size, step)


def speech(kind: str, **options: object) -> Architecture:
    convolutions = {"conv_dim": (32, 32), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    module = from_transformers(kind, ["input_values"], **ENCODER, **convolutions, **options)
    shapes = [(2, 400), (1, 250), (3, 731)]
    return Architecture(module, [{"sound": torch.randn(shape)} for shape in shapes])


def segmenter() -> Architecture:
    class Segmenter(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None)

        def forward(self, image: torch.Tensor) -> torch.Tensor:
            return self.model(image)["out"]

    return on_images(Segmenter())


def video() -> Architecture:
    blocks = models.video.resnet
    module = blocks.VideoResNet(
        blocks.BasicBlock, [blocks.Conv2Plus1D] * 4, [1] * 4, blocks.R2Plus1dStem, 10
    )
    shapes = [(2, 3, 12, 40, 40), (1, 3, 4, 32, 48), (3, 3, 9, 32, 32)]
    return Architecture(module, [{"clip": torch.randn(shape)} for shape in shapes])


def torchvision_convnext() -> Architecture:
    stages = [(16, 32, 1), (32, 48, 1), (48, None, 1)]
    return on_images(models.ConvNeXt([models.convnext.CNBlockConfig(*s) for s in stages]))


def torchvision_efficientnet() -> Architecture:
    fused = models.efficientnet.FusedMBConvConfig(2, 3, 1, 16, 16, 1)
    plain = models.efficientnet.MBConvConfig(4, 5, 2, 16, 32, 2)
    return on_images(models.EfficientNet([fused, plain], 0.1))


def torchvision_regnet() -> Architecture:
    stages = models.regnet.BlockParams([1, 1], [24, 48], [8, 8], [1, 1], [2, 2], se_ratio=0.25)
    return on_images(models.RegNet(stages))


ONES = (1, 1, 1, 1)
WIDTHS = (16, 32, 48, 64)
ENCODER = {
    "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 128
}  # fmt: skip
BART = {
    "encoder_layers": 1, "decoder_layers": 1, "decoder_attention_heads": 4,
    "encoder_ffn_dim": 128, "decoder_ffn_dim": 128,
}  # fmt: skip
GROUPED = {"num_key_value_heads": 2, "head_dim": 16}
PATCHES = {"image_size": 64, "patch_size": 16, **ENCODER}
VIT = {"embed_dim": 64, "num_heads": 4, "depth": 1}

TIMM = {
    "convnext": partial(from_timm, "convnext_tiny", depths=ONES, dims=WIDTHS),
    "convnext_conv_mlp": partial(from_timm, "convnext_atto", depths=ONES, dims=WIDTHS),
    "convnextv2": partial(from_timm, "convnextv2_tiny", depths=ONES, dims=WIDTHS),
    "byobnet": partial(from_timm, "test_byobnet"),
    "efficientnet_same": partial(from_timm, "test_efficientnet", step=0, pad_type="same"),
    "efficientnet_groupnorm": partial(from_timm, "test_efficientnet_gn"),
    "efficientnet_evonorm": partial(from_timm, "test_efficientnet_evos"),
    "mambaout": partial(from_timm, "mambaout_femto", depths=ONES, dims=WIDTHS),
    "nfnet": partial(from_timm, "test_nfnet"),
    "resnet_eca": partial(from_timm, "ecaresnet26t", layers=ONES, channels=WIDTHS),
    "resnet_blur": partial(from_timm, "resnetblur18", layers=ONES, channels=WIDTHS),
    "resnest": partial(from_timm, "resnest14d", channels=(32, 32, 64, 64)),
    "res2net": partial(from_timm, "res2net50_26w_4s", layers=ONES, channels=WIDTHS),
    "sknet": partial(from_timm, "skresnet18", layers=ONES, channels=(32, 32, 64, 64)),
    "lcnet": partial(from_timm, "lcnet_035"),
    "edgenext": partial(from_timm, "edgenext_xx_small", depths=ONES),
    "inception_next": partial(from_timm, "inception_next_atto", depths=ONES, dims=WIDTHS),
    "poolformer": lambda: on_images(timm.models.MetaFormer(depths=ONES, dims=WIDTHS)),
    "focalnet": lambda: on_images(timm.models.FocalNet(depths=(1, 1), embed_dim=16)),
    "pvt": partial(from_timm, "pvt_v2_b0", depths=ONES),
    "xcit": partial(from_timm, "xcit_nano_12_p16_224", depth=1, cls_attn_layers=1),
    "vit": partial(fixed_timm, "vit_tiny_patch16_224", **VIT),
    "beit": partial(fixed_timm, "beit_base_patch16_224", **VIT),
    "eva": partial(fixed_timm, "eva02_tiny_patch14_224", 56, **VIT),
    "cait": partial(fixed_timm, "cait_xxs24_224", depth_token_only=1, **VIT),
    "mixer": lambda: on_images(timm.models.MlpMixer(img_size=64, num_blocks=1), step=0),
    "convit": partial(fixed_timm, "convit_tiny", depth=2, local_up_to_layer=1),
    "swinv2": partial(
        fixed_timm, "swinv2_tiny_window8_256", embed_dim=24, depths=(2,), num_heads=(3,)
    ),
}
TORCHVISION = {
    "alexnet": lambda: on_images(models.AlexNet().features, 96),
    "resnet": lambda: on_images(models.ResNet(models.resnet.BasicBlock, list(ONES))),
    "resnext": lambda: on_images(
        models.ResNet(models.resnet.Bottleneck, list(ONES), 10, groups=8, width_per_group=2)
    ),
    "squeezenet": lambda: on_images(models.squeezenet1_1(num_classes=10)),
    "densenet": lambda: on_images(models.DenseNet(8, (2, 2), 16)),
    "shufflenet": lambda: on_images(models.ShuffleNetV2([2, 2, 1], [16, 24, 32, 48, 64])),
    "mobilenet_v2": lambda: on_images(
        models.MobileNetV2(10, inverted_residual_setting=[[1, 16, 1, 1], [6, 24, 2, 2]])
    ),
    "efficientnet": torchvision_efficientnet,
    "regnet": torchvision_regnet,
    "convnext": torchvision_convnext,
    "vit": lambda: on_images(models.VisionTransformer(64, 16, 1, 4, 64, 128), step=0),
    "swin": lambda: on_images(models.SwinTransformer([4, 4], 24, [2], [3], [4, 4])),
    "lraspp": segmenter,
    "r2plus1d": video,
}
TRANSFORMERS = {
    "bert": partial(text, "bert"),
    "roberta": partial(text, "roberta"),
    "distilbert": partial(text, "distilbert", hidden_dim=128),
    "albert": partial(text, "albert"),
    "mpnet": partial(text, "mpnet"),
    "deberta": partial(text, "deberta-v2", relative_attention=True, pos_att_type=["p2c", "c2p"]),
    "convbert": partial(text, "convbert", embedding_size=64),
    "roformer": partial(text, "roformer"),
    "modernbert": partial(text, "modernbert", num_hidden_layers=2, local_attention=8),
    "gpt2": partial(text, "gpt2"),
    "gpt_neox": partial(text, "gpt_neox"),
    "opt": partial(text, "opt", ffn_dim=128, word_embed_proj_dim=64),
    "bloom": partial(text, "bloom"),
    "falcon": partial(text, "falcon"),
    "llama": partial(text, "llama", **GROUPED),
    "mistral": partial(text, "mistral", sliding_window=8, **GROUPED),
    "qwen3": partial(text, "qwen3", **GROUPED),
    "gemma2": partial(text, "gemma2", **GROUPED),
    "phi": partial(text, "phi"),
    "t5": partial(translator, "t5", num_decoder_layers=1, d_kv=16, d_ff=128),
    "bart": partial(translator, "bart", **BART),
    "clip": partial(vision, "clip_vision_model", step=0, **PATCHES),
    "dinov2": partial(vision, "dinov2", **PATCHES),
    "segformer": partial(vision, "segformer", depths=list(ONES)),
    "wav2vec2": partial(speech, "wav2vec2"),
    "wavlm": partial(speech, "wavlm"),
}
LIBRARIES = {"timm": TIMM, "torchvision": TORCHVISION, "transformers": TRANSFORMERS}
ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    f"{library}_{name}": make
    for library, table in LIBRARIES.items()
    for name, make in table.items()
}


def enliven(module: torch.nn.Module) -> None:
    """Fresh models have gains and biases of 0 or 1, which would hide whole branches."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.numel() and parameter.min() == parameter.max():
                parameter.add_(torch.empty_like(parameter).uniform_(0.05, 0.3))


def export(architecture: Architecture, path: Path) -> None:
    example, axes = architecture.samples[0], architecture.open_axes()
    if path.stem == "dynamo":
        shapes = tuple(dict.fromkeys(axes[name], torch.export.Dim.AUTO) for name in example)
        by_keyword = isinstance(architecture.module, FirstOutput)
        options = {"dynamo": True, "dynamic_shapes": (shapes,) if by_keyword else shapes}
    else:
        named = {name: {axis: f"{name}_{axis}" for axis in axes[name]} for name in example}
        options = {"dynamo": False, "dynamic_axes": named}
    torch.onnx.export(
        architecture.module, tuple(example.values()), path, input_names=list(example),
        verbose=False, **options,
    )  # fmt: skip


def main(root: Path, names: list[str]) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    signal.signal(signal.SIGVTALRM, give_up)
    for name in names or ARCHITECTURES:
        folder = root / name
        if (folder / "inputs2.npz").exists():
            continue
        print(f"Exporting {name}", flush=True)
        folder.mkdir(parents=True, exist_ok=True)
        torch.manual_seed(0)
        architecture = ARCHITECTURES[name]()
        enliven(architecture.module.eval())
        for exporter in ("torchscript", "dynamo"):
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
            try:
                export(architecture, folder / f"{exporter}.onnx")
            except (Exception, TooSlow) as error:
                (folder / f"{exporter}.failed").write_text(str(error), encoding="utf-8")
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        for index, sample in enumerate(architecture.samples):
            np.savez(folder / f"inputs{index}.npz", **{n: t.numpy() for n, t in sample.items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
