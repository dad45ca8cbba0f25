"""Checks that whatever ONNX Runtime runs of many exported architectures, we run, with its answers.

Each comes from both of PyTorch's exporters with open sizes, and runs from one OM at three shapes.
Some also go through each of ONNX Runtime's quantisers and optimisers, and its float16 converter.

    sweep.py [--folder DIR] [NAME ...]
"""

import argparse
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from environment import HERE, HOME, exporter_python, install_peers
from errors import INT8_TOLERANCE, TOLERANCE, greatest_strict_error
from ge.rt2 import Model
from real_models import onnxruntime_run

ROUNDING_TOOLS = {"float16": 5e-3} | dict.fromkeys(("dynamic", "qdq", "qoperator"), INT8_TOLERANCE)
LEAST_SHARE_CHECKED = 0.9  # Or the exporters are broken, and the sweep shows little.
CONVERTED = (
    "timm_convnext", "timm_efficientnet_same", "timm_vit", "timm_lcnet", "torchvision_densenet",
    "torchvision_mobilenet_v2", "transformers_bert", "transformers_gpt2", "transformers_llama",
    "transformers_bart", "transformers_wav2vec2",
)  # fmt: skip
AGREES, FAILS, NOT_MADE, PEER_FAILS = (
    "agrees",
    "FAILS",
    "its tool failed",
    "ONNX Runtime cannot run it",
)


def peer_answers(source, samples):
    """The samples that ONNX Runtime takes, with its outputs. An exporter may have fixed a size."""
    answers = []
    try:
        run = onnxruntime_run(source)
    except Exception:
        return answers
    for sample in samples:
        try:
            answers.append((sample, run(sample)))
        except Exception:
            continue
    return answers


def check(source, samples):
    """Returns the verdict and its details."""
    if not source.exists():
        return NOT_MADE, ""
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
        error = np.max(
            [greatest_strict_error(model.run(sample), wanted) for sample, wanted in answers]
        )
    except Exception as failure:
        return FAILS, str(failure)
    tolerance = ROUNDING_TOOLS.get(source.stem.partition("_")[2], TOLERANCE)
    return AGREES if error <= tolerance else FAILS, f"{error:.1e} at {len(answers)} shapes"


def forms_of(folder):
    """Each file of an architecture, and each that a tool failed to write."""
    if folder.name in CONVERTED:
        for source in (folder / "torchscript.onnx", folder / "dynamo.onnx"):
            if source.exists():
                command = [sys.executable, HERE / "converters.py", source]
                subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return sorted(
        {*folder.glob("*.onnx"), *(p.with_suffix(".onnx") for p in folder.glob("*.failed"))}
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--folder", type=Path, default=HOME / "sweep")
    parser.add_argument("names", nargs="*", metavar="NAME", help="see export_architectures.py")
    arguments = parser.parse_args()
    install_peers()
    script = HERE / "export_architectures.py"
    subprocess.run(
        [exporter_python(), "-E", script, arguments.folder, *arguments.names], check=True
    )
    verdicts = Counter()
    for name in arguments.names or sorted(path.name for path in arguments.folder.iterdir()):
        folder = arguments.folder / name
        samples = [dict(np.load(path)) for path in sorted(folder.glob("inputs*.npz"))]
        for source in forms_of(folder):
            verdict, detail = check(source, samples)
            verdicts[verdict] += 1
            print(f"{name}/{source.stem}: {verdict} {detail}", flush=True)
    print("; ".join(f"{verdict}: {count}" for verdict, count in verdicts.items()))
    sys.exit(bool(verdicts[FAILS]) or verdicts[AGREES] < LEAST_SHARE_CHECKED * verdicts.total())


if __name__ == "__main__":
    main()
