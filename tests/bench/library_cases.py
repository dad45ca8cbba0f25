"""Published libraries, used as their manuals say. Nothing here knows of omkit.

library_cases.py prepare CASE FOLDER      downloads or exports the case's model
library_cases.py run CASE FOLDER RUNS     prints its results and times, as a line of JSON
"""

import json
import os
import sys
import time
from pathlib import Path

SENTENCES = [
    "The cat sat on the mat.",
    "A compiler turns a model into one file, which then runs without Python.",
    "Short.",
    "Rain is expected across the north tomorrow, easing to showers by the late afternoon.",
] * 8
PROMPT = "The three most important things to know about compilers are"
NEW_TOKENS = 48
LINES = ["Invoice 2048", "Total due: 317.50 EUR", "Thank you for your order"]


class SentenceTransformers:
    def prepare(self, folder):
        from huggingface_hub import hf_hub_download
        from sentence_transformers import SentenceTransformer

        SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").save(str(folder))
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", local_dir=folder)

    def imports(self):
        import optimum.onnxruntime.modeling  # noqa: F401
        from sentence_transformers import SentenceTransformer

        self.type = SentenceTransformer

    def load(self, folder):
        model = self.type(str(folder), backend="onnx", device="cpu")
        return lambda: {"numbers": model.encode(SENTENCES).tolist()}


class Optimum:
    name = "distilbert/distilgpt2"
    options = {}  # noqa: RUF012

    def prepare(self, folder):
        self.imports()
        self.type.from_pretrained(self.name, export=True).save_pretrained(folder)
        self.tokenizer.from_pretrained(self.name).save_pretrained(folder)

    def imports(self):
        from optimum.onnxruntime import ORTModelForCausalLM
        from transformers import AutoTokenizer

        self.type, self.tokenizer = ORTModelForCausalLM, AutoTokenizer

    def load(self, folder):
        model = self.type.from_pretrained(folder, **self.options)
        prompt = self.tokenizer.from_pretrained(folder)(PROMPT, return_tensors="pt")
        length = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS, "pad_token_id": 0}
        return lambda: {"exact": model.generate(**prompt, do_sample=False, **length).tolist()}


class OptimumWithBinding(Optimum):
    options = {"use_io_binding": True}  # noqa: RUF012


class Ultralytics:
    def prepare(self, folder):
        import torch
        from ultralytics.data.augment import LetterBox

        self.imports()
        torch.manual_seed(0)
        model = self.type("yolo11n.yaml")
        # Untrained, its activations die away and every cell scores alike. Statistics from a real
        # picture give them a trained model's range, and so boxes that differ.
        for layer in model.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0
        picture = LetterBox()(image=self.cv2.imread(self.picture))[..., ::-1].copy()
        with torch.no_grad():
            model.model.train()(torch.from_numpy(picture).permute(2, 0, 1)[None] / 255)
        os.chdir(folder)
        Path(model.export(format="onnx", simplify=False)).rename("model.onnx")

    def imports(self):
        import cv2
        from ultralytics import ASSETS, YOLO, settings

        settings.update(sync=False)
        self.type, self.cv2, self.picture = YOLO, cv2, str(ASSETS / "bus.jpg")

    def load(self, folder):
        model, picture = self.type(folder / "model.onnx", "detect"), self.cv2.imread(self.picture)

        def detect():
            (found,) = model.predict(picture, conf=1e-3, max_det=10, verbose=False)
            boxes = found.boxes
            numbers = [*boxes.xyxyn.flatten().tolist(), *boxes.conf.tolist()]
            return {"exact": boxes.cls.tolist(), "numbers": numbers}

        return detect


class RapidOcr:
    def prepare(self, folder):
        """Its wheel holds its models."""

    def imports(self):
        import cv2
        import numpy
        from rapidocr import RapidOCR

        self.type, self.page = RapidOCR, numpy.full((320, 800, 3), 255, numpy.uint8)
        for row, line in enumerate(LINES, 1):
            cv2.putText(self.page, line, (30, 90 * row), cv2.FONT_HERSHEY_SIMPLEX, 1.4, (0,) * 3, 2)

    def load(self, folder):
        engine = self.type()

        def read():
            found = engine(self.page)
            return {"exact": [found.txts, found.boxes.tolist()], "numbers": found.scores}

        return read


CASES = {
    "sentence-transformers": SentenceTransformers,
    "optimum": Optimum,
    "optimum-binding": OptimumWithBinding,
    "ultralytics": Ultralytics,
    "rapidocr": RapidOcr,
}


def timed(work):
    start, cpu = time.perf_counter(), time.process_time()
    work()
    return {"wall": time.perf_counter() - start, "cpu": time.process_time() - cpu}


def run(case, folder, runs):
    case.imports()
    made = {}

    def start():
        made["work"] = case.load(folder)
        made["results"] = made["work"]()

    first = timed(start)
    later = [timed(made["work"]) for _ in range(runs)]
    engine = sys.modules["onnxruntime"].InferenceSession.__module__
    print(json.dumps({"engine": engine, "first": first, "later": later, **made["results"]}))


if __name__ == "__main__":
    task, name, folder, *runs = sys.argv[1:]
    # No analytics, update checks or installs.
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=folder)
    if task == "prepare":
        CASES[name]().prepare(Path(folder))
    else:
        os.environ["HF_HUB_OFFLINE"] = "1"
        run(CASES[name](), Path(folder), int(*runs))
