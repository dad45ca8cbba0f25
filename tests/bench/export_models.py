"""Exports the benchmark's models to ONNX, with seeded random weights.

Needs torch, torchvision, transformers, onnx and onnxscript; downloads nothing.
Each model is written as NAME.onnx with NAME.npz, one sample of its inputs.
A NAME that ends in "_batch8" is that model with eight samples at once.

    export_models.py OUT_DIR [NAME ...]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers
from yolo import Yolo


@dataclass
class Case:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    dynamic_axes: dict[str, dict[int, str]] | None = None
    dynamo: bool = False
    outputs: tuple[str, ...] = ("output",)


class FirstOutput(torch.nn.Module):
    """Calls a transformers model by keyword and keeps its first output."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, tensors, strict=True)))[0]


class ClickModel(torch.nn.Module):
    """A small recommender: many tiny ops, so per-op overhead dominates."""

    def __init__(self, fields: int = 26, width: int = 16) -> None:
        super().__init__()
        self.tables = torch.nn.ModuleList(torch.nn.Embedding(1000, width) for _ in range(fields))
        size = fields * width + 13
        self.cross = torch.nn.ModuleList(torch.nn.Linear(size, 1) for _ in range(4))
        self.top = torch.nn.Sequential(
            torch.nn.Linear(size, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1), torch.nn.Sigmoid()
        )

    def forward(self, dense: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        looked_up = [table(ids[:, i]) for i, table in enumerate(self.tables)]
        x = x0 = torch.cat([torch.log1p(dense.abs()), *looked_up], dim=1)
        for layer in self.cross:
            x = x0 * torch.tanh(layer(x)) + x
        return self.top(x)


class Recurrent(torch.nn.Module):
    """Two layers over a sequence of features, and a classifier for each step."""

    def __init__(self, kind: type[torch.nn.RNNBase], bidirectional: bool) -> None:
        super().__init__()
        self.layers = kind(80, 256, 2, batch_first=True, bidirectional=bidirectional)
        self.classify = torch.nn.Linear(512 if bidirectional else 256, 64)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.classify(self.layers(features)[0])


class DecodeStep(torch.nn.Module):
    """One token of a language model, with the keys and values so far as plain tensors."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, token: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids=token, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def image_case(
    model: torch.nn.Module, dynamo: bool = False, shape: tuple[int, ...] = (3, 224, 224)
) -> Case:
    """Calibrates BatchNorm, so activations neither vanish nor explode with depth."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
            layer.momentum = None
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.normal_(layer.bias, std=0.2)
    with torch.no_grad():
        model.train()(torch.randn(4, *shape))
    return Case(model, {"image": torch.randn(1, *shape)}, dynamo=dynamo)


def text_case(model: torch.nn.Module, length: int, dynamo: bool = False) -> Case:
    inputs = {
        "input_ids": torch.randint(0, 8000, (1, length)),
        "attention_mask": torch.ones(1, length, dtype=torch.int64),
    }
    inputs["attention_mask"][0, -2:] = 0
    axes = {name: {0: "batch", 1: "seq"} for name in inputs}
    return Case(FirstOutput(model, list(inputs)), inputs, axes, dynamo)


def bert(length: int, **sizes: int) -> Case:
    config = transformers.BertConfig(**sizes)
    return text_case(transformers.BertModel(config, add_pooling_layer=False), length, dynamo=True)


def llama_model() -> torch.nn.Module:
    config = transformers.LlamaConfig(
        vocab_size=8192, hidden_size=576, intermediate_size=1536, num_hidden_layers=8,
        num_attention_heads=9, num_key_value_heads=3, use_cache=False,
    )  # fmt: skip
    return transformers.LlamaForCausalLM(config)


def llama_decode() -> Case:
    past = {f"past_{i}": torch.randn(1, 3, 64, 64) for i in range(16)}
    inputs = {"token": torch.randint(0, 8000, (1, 1))} | past
    outputs = ("output", *(f"present_{i}" for i in range(len(past))))
    return Case(DecodeStep(llama_model()), inputs, {n: {2: "past"} for n in past}, outputs=outputs)


def gpt2() -> Case:
    config = transformers.GPT2Config(n_layer=6, use_cache=False)
    return text_case(transformers.GPT2Model(config), 64, dynamo=True)


def recurrent(kind: type[torch.nn.RNNBase], bidirectional: bool) -> Case:
    return Case(Recurrent(kind, bidirectional), {"features": torch.randn(1, 100, 80)})


def whisper() -> Case:
    encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder
    return Case(FirstOutput(encoder, ["input_features"]), {"mel": torch.randn(1, 80, 3000)})


def wav2vec2() -> Case:
    model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=4))
    return Case(FirstOutput(model, ["input_values"]), {"samples": torch.randn(1, 32000)})


def vit() -> Case:
    config = transformers.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536)
    model = FirstOutput(transformers.ViTModel(config, add_pooling_layer=False), ["pixel_values"])
    return Case(model, {"image": torch.randn(1, 3, 224, 224)})


def vision(kind: type, config: transformers.PretrainedConfig, size: int) -> Case:
    return image_case(FirstOutput(kind(config), ["pixel_values"]), shape=(3, size, size))


def t5_encoder() -> Case:
    config = transformers.T5Config(vocab_size=8192)
    return text_case(transformers.T5EncoderModel(config), 96)


def deberta() -> Case:
    config = transformers.DebertaV2Config(
        vocab_size=8192, hidden_size=384, intermediate_size=1536, num_hidden_layers=6,
        num_attention_heads=6, relative_attention=True, position_buckets=256,
        pos_att_type=["p2c", "c2p"], share_att_key=True, position_biased_input=False,
    )  # fmt: skip
    return text_case(transformers.DebertaV2Model(config), 96)


def click() -> Case:
    inputs = {"dense": torch.randn(1, 13), "ids": torch.randint(0, 1000, (1, 26))}
    return Case(ClickModel(), inputs, {name: {0: "batch"} for name in inputs})


CASES: dict[str, Callable[[], Case]] = {
    "resnet18": lambda: image_case(torchvision.models.resnet18()),
    "resnet50": lambda: image_case(torchvision.models.resnet50()),
    "mobilenet_v2": lambda: image_case(torchvision.models.mobilenet_v2()),
    "efficientnet_b0": lambda: image_case(torchvision.models.efficientnet_b0(), dynamo=True),
    "vit_small": vit,
    "minilm": lambda: bert(32, hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "bert_base": lambda: bert(128),
    "llama_small": lambda: text_case(llama_model(), 64, dynamo=True),
    "click": click,
    "squeezenet": lambda: image_case(torchvision.models.squeezenet1_1()),
    "densenet121": lambda: image_case(torchvision.models.densenet121()),
    "convnext_tiny": lambda: image_case(torchvision.models.convnext_tiny()),
    "regnet_y_800mf": lambda: image_case(torchvision.models.regnet_y_800mf()),
    "swin_tiny": lambda: image_case(torchvision.models.swin_t()),
    "distilgpt2": gpt2,
    "lstm": lambda: recurrent(torch.nn.LSTM, bidirectional=True),
    "gru": lambda: recurrent(torch.nn.GRU, bidirectional=False),
    "whisper_encoder": whisper,
    "wav2vec2": wav2vec2,
    "llama_decode": llama_decode,
    "yolov8n": lambda: image_case(Yolo(640), shape=(3, 640, 640)),
    "inception_v3": lambda: image_case(
        torchvision.models.inception_v3(aux_logits=False, init_weights=False), shape=(3, 299, 299)
    ),
    "shufflenet_v2": lambda: image_case(torchvision.models.shufflenet_v2_x1_0()),
    "mobilenet_v3": lambda: image_case(torchvision.models.mobilenet_v3_large()),
    "efficientnet_v2_s": lambda: image_case(torchvision.models.efficientnet_v2_s()),
    "mc3_18": lambda: image_case(torchvision.models.video.mc3_18(), shape=(3, 4, 112, 112)),
    "segformer_b0": lambda: vision(
        transformers.SegformerForSemanticSegmentation, transformers.SegformerConfig(), 256
    ),
    "mobilevit": lambda: vision(transformers.MobileViTModel, transformers.MobileViTConfig(), 256),
    "poolformer": lambda: vision(
        transformers.PoolFormerModel, transformers.PoolFormerConfig(), 224
    ),
    "t5_encoder": t5_encoder,
    "deberta": deberta,
}


def export(name: str, case: Case, folder: Path) -> None:
    names = list(case.inputs)
    tensors = tuple(case.inputs.values())
    options: dict[str, object] = {"opset_version": 17, "dynamic_axes": case.dynamic_axes}
    if case.dynamo:
        options = {"opset_version": 18}
        if case.dynamic_axes:
            # torch.export specialises a dimension whose example is 1.
            tensors = tuple(torch.cat([t, t]) for t in tensors)
            options["dynamic_shapes"] = (tuple(case.dynamic_axes[n] for n in names),)
    torch.onnx.export(
        case.module.eval(), tensors, folder / f"{name}.onnx", input_names=names,
        output_names=list(case.outputs), dynamo=case.dynamo, verbose=False, **options,
    )  # fmt: skip
    np.savez(folder / f"{name}.npz", **{n: t.numpy() for n, t in case.inputs.items()})


def main(cases: dict[str, Callable[[], Case]]) -> None:
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nmodels: {' '.join(cases)}")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or cases:
        torch.manual_seed(0)
        case = cases[name.removesuffix("_batch8")]()
        if name.endswith("_batch8"):
            case.inputs = {key: torch.cat([sample] * 8) for key, sample in case.inputs.items()}
        export(name, case, folder)
        print(name, flush=True)


if __name__ == "__main__":
    main(CASES)
