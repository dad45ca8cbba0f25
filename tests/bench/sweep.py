"""Checks that whatever ONNX Runtime runs of many exported architectures, we run, with its answers.

Each is exported by both of PyTorch's exporters with open sizes, and run from one OM at three shapes.
Some also go through each of ONNX Runtime's quantisers and optimisers, and its float16 converter.

    sweep.py [--folder DIR] [NAME ...]
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from converters import CONVERTERS, FLOAT32_TOLERANCE
from environment import HERE, HOME, exporter_python
from ge.rt2 import Model
from real_models import greatest_error, onnxruntime, onnxruntime_run

CONVERTED = (
    "timm_convnext", "timm_efficientnet_same", "timm_vit", "timm_lcnet", "torchvision_densenet",
    "torchvision_mobilenet_v2", "transformers_bert", "transformers_gpt2", "transformers_llama",
    "transformers_bart", "transformers_wav2vec2",
)  # fmt: skip
AGREES, FAILS, NOT_MADE, PEER_FAILS = "agrees", "FAILS", "not made", "ONNX Runtime cannot run it"


def peer_answers(source, samples):
    """The samples that ONNX Runtime takes, with its outputs. An exporter may have fixed a size."""
    answers = []
    try:
        run = onnxruntime_run(source, onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL)
    except Exception:
        return answers
    for sample in samples:
        try:
            answers.append((sample, run(sample)))
        except Exception:
            continue
    return answers


def check(source, samples, tolerance):
    """Returns the verdict and its details."""
    answers = peer_answers(source, samples)
    if not answers:
        return PEER_FAILS, ""
    atc = Path(sys.executable).parent / "atc"
    command = [atc, f"--model={source}", f"--output={source.with_suffix('')}"]
    compiled = subprocess.run(command, capture_output=True, text=True, check=False)
    if compiled.returncode != 0:
        return FAILS, f"{compiled.stdout}{compiled.stderr}".strip()
    try:
        model = Model(source.with_suffix(".om"))
        error = np.max([greatest_error(model.run(sample), wanted) for sample, wanted in answers])
    except Exception as failure:
        return FAILS, str(failure)
    return AGREES if error <= tolerance else FAILS, f"{error:.1e} at {len(answers)} shapes"


def forms_of(folder, samples):
    """Yields each file of an architecture, which its maker may have failed to write."""
    for exporter in ("torchscript", "dynamo"):
        source = folder / f"{exporter}.onnx"
        yield source, FLOAT32_TOLERANCE
        if folder.name not in CONVERTED or not source.exists():
            continue
        for name, (convert, tolerance) in CONVERTERS.items():
            target = folder / f"{exporter}_{name}.onnx"
            if not target.exists():
                try:
                    convert(source, target, samples)
                except Exception as error:
                    target.with_suffix(".failed").write_text(repr(error), encoding="utf-8")
            yield target, tolerance


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path, default=HOME / "sweep")
    parser.add_argument("names", nargs="*", metavar="NAME", help="see export_architectures.py")
    arguments = parser.parse_args()
    script = HERE / "export_architectures.py"
    subprocess.run([exporter_python(), "-E", script, arguments.folder, *arguments.names], check=True)
    onnxruntime.set_default_logger_severity(4)
    verdicts = Counter()
    for name in arguments.names or sorted(path.name for path in arguments.folder.iterdir()):
        folder = arguments.folder / name
        samples = [dict(np.load(path)) for path in sorted(folder.glob("inputs*.npz"))]
        for source, tolerance in forms_of(folder, samples):
            verdict, detail = check(source, samples, tolerance) if source.exists() else (NOT_MADE, "")
            verdicts[verdict] += 1
            print(f"{name}/{source.stem}: {verdict} {detail}", flush=True)
    print("; ".join(f"{verdict}: {count}" for verdict, count in verdicts.items()))
    sys.exit(1 if verdicts[FAILS] else 0)


if __name__ == "__main__":
    main()
