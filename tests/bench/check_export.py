"""Exports each reference model after its passes, and runs the export in ONNX Runtime.

check_export.py [--models DIR] [NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from environment import HOME, model_path
from errors import greatest_strict_error
from real_models import TOLERANCE, onnxruntime_run
from suites import REFERENCE_MODELS


def check(path, folder):
    exported = folder / "exported.onnx"
    flags = [f"--model={path}", f"--output={folder / 'model'}", f"--export_onnx={exported}"]
    subprocess.run([Path(sys.executable).parent / "atc", *flags], check=True, capture_output=True)
    onnx.checker.check_model(exported, full_check=True)
    feeds = dict(np.load(path.with_suffix(".npz")))
    error = greatest_strict_error(*(onnxruntime_run(model)(feeds) for model in (exported, path)))
    print(f"{path.stem:18} accepted by onnx.checker, error {error:.1e}", flush=True)
    return error <= TOLERANCE


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=Path, default=HOME / "models")
    parser.add_argument("names", nargs="*", metavar="NAME")
    arguments = parser.parse_args()
    paths = [model_path(arguments.models, name) for name in arguments.names or REFERENCE_MODELS]
    with tempfile.TemporaryDirectory() as folder:
        results = [check(path, Path(folder)) for path in paths]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
