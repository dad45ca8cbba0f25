"""Compares errors in Qualcomm's simulator: omkit's, and those of ONNX Runtime's own provider.

    .venv/bin/python tests/bench/npu.py [MODEL ...]

It needs `./build.sh npu`. An error is the greatest difference from the float32 model on a CPU, as a
share of the output's range, on published weights and real inputs. Nothing is timed, as a
simulator's speed says nothing of a device. It fails if omkit's error is over 1.5 times the peer's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import environment
import numpy as np
import report
from errors import greatest_error

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime as ort
import onnxruntime_qnn as qnn

BIN = Path(sys.executable).parent
MOST_RATIO = 1.5
QDQ = "_qdq"
MODELS = ("resnet18", "mobilenet_v2", "minilm", f"resnet18{QDQ}", f"mobilenet_v2{QDQ}")
TEXT_GEARS = ((1, 32), (1, 64), (2, 64), (1, 128))  # Batch and length.


def padded(samples, batch, length):
    """Rows of text that end in padding, whatever the length."""
    feeds = {}
    for name in samples[0]:
        rows = np.concatenate([sample[name] for sample in samples[:batch]])[:, : length * 3 // 4]
        feeds[name] = np.pad(rows, [(0, 0), (0, length - rows.shape[1])])
    return feeds


def cases_of(source, count):
    """The flags that fix the model's shapes, and for each gear its label and inputs."""
    files = sorted(source.with_suffix(".unseen").glob("*.npz"))
    samples = [dict(np.load(file)) for file in files]
    if "attention_mask" not in samples[0]:
        return [], [("", samples[:count])]
    shapes = ";".join(f"{name}:-1,-1" for name in samples[0])
    gears = ";".join(",".join(map(str, gear * len(samples[0]))) for gear in TEXT_GEARS)
    cases = [
        (f" at [{batch}, {length}]", [padded(samples[i:], batch, length) for i in range(count)])
        for batch, length in TEXT_GEARS
    ]
    return [f"--input_shape={shapes}", f"--dynamic_dims={gears}"], cases


def run(*command, **variables):
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return done.stderr


def with_omrun(folder, feeds):
    np.savez(folder / "in.npz", **feeds)
    files = [f"--inputs={folder}/in.npz", f"--outputs={folder}/out.npz"]
    loaded = run(BIN / "omrun", folder / "model.om", "--device=qnn", *files, LD_DEBUG="files")
    if "libQnnHtp" not in loaded or "libpython" in loaded:
        sys.exit("omrun should load Qualcomm's library, and no libpython")
    return list(np.load(folder / "out.npz").values())


def provider_session(source, feeds, chip):
    """As Qualcomm documents it: fixed shapes, and the provider's defaults."""
    options = ort.SessionOptions()
    for given in ort.InferenceSession(source).get_inputs():
        for size, actual in zip(given.shape, feeds[given.name].shape, strict=True):
            if isinstance(size, str):
                options.add_free_dimension_override_by_name(size, actual)
    devices = [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    settings = {"backend_path": qnn.get_qnn_htp_path(), "soc_model": chip}
    options.add_provider_for_devices(devices, settings)
    return ort.InferenceSession(source, options, enable_fallback=False)


def measure(name, options, folder):
    original = environment.published_path(options.models, name.removesuffix(QDQ))
    source = environment.quantized_path(original, "static") if name.endswith(QDQ) else original
    flags, cases = cases_of(original, options.inputs)
    files = [f"--model={source}", f"--output={folder}/model", f"--report={folder}/report.json"]
    target = ["--target=qnn", f"--soc_version={options.soc_version}", "--cache_mode=off"]
    run(BIN / "atc", *files, *target, *flags, "--export_compile_stat=0")
    gears = json.loads((folder / "report.json").read_text())["npu"]["gears"]
    exact = ort.InferenceSession(original)
    for gear, (label, inputs) in zip(gears, cases, strict=True):
        peer = provider_session(source, inputs[0], options.soc_version)
        expected = [y for feeds in inputs for y in exact.run(None, feeds)]
        ours = [y for feeds in inputs for y in with_omrun(folder, feeds)]
        theirs = [y for feeds in inputs for y in peer.run(None, feeds)]
        errors = [greatest_error(outputs, expected) for outputs in (ours, theirs)]
        yield name + label, gear, errors


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="MODEL", default=MODELS)
    parser.add_argument("--models", type=Path, default=environment.HOME / "models")
    parser.add_argument("--soc_version", default="SM8650")
    parser.add_argument("--inputs", type=int, default=4, help="for each model and gear")
    return parser.parse_args()


def main():
    options = parse_arguments()
    environment.install_peers()
    ort.set_default_logger_severity(3)
    ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    header = ["Model", "Parts", "On the NPU", "omkit's error", "The provider's", "Ratio"]
    lines = [header, ["---", *["---:"] * 5]]
    passed = True
    for name in options.names:
        with tempfile.TemporaryDirectory(prefix="omkit-bench-") as folder:
            for label, gear, (ours, theirs) in measure(name, options, Path(folder)):
                placed = [str(len(gear["parts"])), f"{gear['share']:.1%}"]
                lines.append(
                    [label, *placed, f"{ours:.1e}", f"{theirs:.1e}", f"{ours / theirs:.2f}"]
                )
                passed &= bool(gear["parts"]) and ours <= MOST_RATIO * theirs < np.inf
        print(f"measured {name}", flush=True)
    print(report.markdown(lines))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
