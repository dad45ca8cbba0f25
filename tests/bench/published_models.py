"""Exports models with published weights, from Hugging Face, and makes real inputs for them.

    published_models.py OUT_DIR [NAME ...]

Beside NAME.onnx and NAME.npz it writes the folders NAME.samples, to calibrate on, and NAME.unseen,
to judge on. They share no photograph and no sentence. The photographs are those that scikit-image
installs, and the text is Python's language reference. An image model whose NAME ends in "_batch8"
takes any batch, and its NAME.npz holds eight images.
"""

import importlib.util
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import timm
import torch
import transformers
from export_models import Case, FirstOutput, export
from PIL import Image
from torchvision.transforms import v2

Feeds = dict[str, torch.Tensor]
Inputs = dict[str, list[Feeds]]  # By the suffix of their folder.

COUNT = 16
PHOTOGRAPHS = {
    "samples": (
        "astronaut.png", "camera.png", "coffee.png", "gravel.png", "hubble_deep_field.jpg",
        "motorcycle_left.png", "page.png", "retina.jpg",
    ),
    "unseen": ("chelsea.png", "coins.png", "ihc.png", "rocket.jpg"),
}  # fmt: skip


def photographs() -> Inputs:
    folder = Path(importlib.util.find_spec("skimage").origin).parent / "data"
    prepare = v2.Compose(
        [
            v2.RandomResizedCrop(224, scale=(0.3, 1.0)),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD),
        ]
    )

    def crop(name: str) -> Feeds:
        return {"image": prepare(Image.open(folder / name).convert("RGB"))[None].contiguous()}

    return {
        use: [crop(names[index % len(names)]) for index in range(COUNT)]
        for use, names in PHOTOGRAPHS.items()
    }


def passages(repository: str, length: int) -> Inputs:
    """Each is cut or padded to `length` tokens, and three in four have some padding."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    texts = sorted({" ".join(text.split()) for text in topics.values() if len(text) > 2000})

    def encode(index: int) -> Feeds:
        cut = tokenizer(texts[index], truncation=True, max_length=length - index % 4 * length // 16)
        tokens = tokenizer.pad([cut], padding="max_length", max_length=length, return_tensors="pt")
        return {name: tokens[name] for name in ("input_ids", "attention_mask")}

    return {
        use: [encode(first * COUNT + index) for index in range(COUNT)]
        for first, use in enumerate(PHOTOGRAPHS)
    }


def classifier(name: str) -> tuple[Case, Inputs]:
    model = timm.create_model(name, pretrained=True, exportable=True)
    inputs = photographs()
    return Case(model, inputs["unseen"][0]), inputs


def dinov2() -> tuple[Case, Inputs]:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    inputs = photographs()
    return Case(FirstOutput(model, ["pixel_values"]), inputs["unseen"][0]), inputs


def text_model(kind: type, repository: str, length: int, **options: object) -> tuple[Case, Inputs]:
    model = kind.from_pretrained(repository, dtype=torch.float32, **options)
    inputs = passages(repository, length)
    example = inputs["unseen"][1]
    axes = {name: {0: "batch", 1: "seq"} for name in example}
    return Case(FirstOutput(model, list(example)), example, axes, dynamo=True), inputs


encoder = partial(text_model, transformers.AutoModel, add_pooling_layer=False)
decoder = partial(text_model, transformers.AutoModelForCausalLM, use_cache=False)

CASES: dict[str, Callable[[], tuple[Case, Inputs]]] = {
    "resnet18": partial(classifier, "resnet18.a1_in1k"),
    "resnet50": partial(classifier, "resnet50.a1_in1k"),
    "mobilenet_v2": partial(classifier, "mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": partial(classifier, "efficientnet_b0.ra_in1k"),
    "minilm": partial(encoder, "sentence-transformers/all-MiniLM-L6-v2", 64),
    "dinov2_small": dinov2,
    "bert_base": partial(encoder, "google-bert/bert-base-uncased", 128),
    "smollm2": partial(decoder, "HuggingFaceTB/SmolLM2-135M-Instruct", 64),
}


def main(folder: Path, names: list[str]) -> None:
    for name in names or CASES:
        torch.manual_seed(0)
        case, inputs = CASES[name.removesuffix("_batch8")]()
        if name.endswith("_batch8"):
            case.inputs = {"image": torch.cat([one["image"] for one in inputs["unseen"][:8]])}
            case.dynamic_axes = {"image": {0: "batch"}}
        for use, all_feeds in inputs.items():
            (folder / f"{name}.{use}").mkdir(parents=True, exist_ok=True)
            for index, feeds in enumerate(all_feeds):
                arrays = {key: tensor.numpy() for key, tensor in feeds.items()}
                np.savez(folder / f"{name}.{use}" / f"{index:02}.npz", **arrays)
        export(name, case, folder)
        print(name, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(f"{__doc__}\nmodels: {' '.join(CASES)}")
    main(Path(sys.argv[1]), sys.argv[2:])
