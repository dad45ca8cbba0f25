"""Installs what the benchmark needs under build/bench, and makes its models."""

import compileall
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
HOME = ROOT / "build" / "bench"
PEERS = HOME / "peers"
EXPORTER_PACKAGES = ("torchvision", "transformers", "onnx", "onnxscript")


def install_peers():
    """Makes the peers importable in the processes that we start."""
    if all(map(importlib.util.find_spec, ("onnxruntime", "onnxscript", "openvino"))):
        return
    if not PEERS.exists():
        print(f"Installing the peers in {PEERS}", flush=True)
        install = ["-m", "pip", "install", "--quiet", f"--target={PEERS}"]
        subprocess.run([sys.executable, *install, "-r", HERE / "requirements.txt"], check=True)
    os.environ["PYTHONPATH"] = str(PEERS)


def compile_package():
    """Gives `ge` the bytecode that pip gave the peers, even where Python is told to write none."""
    package = Path(importlib.util.find_spec("ge").origin).parent
    for folder in [package, *package.glob("*/")]:  # In a build tree these are links.
        compileall.compile_dir(folder, quiet=1)


def exporter_python():
    """A Python with PyTorch: the one that OMKIT_TORCH_PYTHON names, or else one of our own."""
    if given := os.environ.get("OMKIT_TORCH_PYTHON"):
        return Path(given)
    prefix = HOME / "exporter"
    python = prefix / "bin" / "python"
    if (prefix / "complete").exists():
        return python
    print(f"Installing PyTorch in {prefix}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    # PyPI's PyTorch comes with gigabytes of CUDA libraries, and conda-forge has one without.
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "python=3.12", "pytorch-cpu", *EXPORTER_PACKAGES], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "torch", *EXPORTER_PACKAGES], check=True
        )
    (prefix / "complete").touch()
    return python


def build_program(name, *flags):
    """Compiles programs/NAME.cc for this machine."""
    HOME.mkdir(parents=True, exist_ok=True)
    source = HERE / "programs" / f"{name}.cc"
    command = ["c++", "-std=gnu++20", "-O2", "-march=native", source, "-o", HOME / name, *flags]
    subprocess.run(command, check=True)
    return HOME / name


def onnxruntime_flags():
    """For the library in ONNX Runtime's wheel. The wheel has no headers, and conda-forge does."""
    prefix = HOME / "onnxruntime"
    headers = prefix / "include/onnxruntime/core/session"
    if not headers.exists():
        if not shutil.which("micromamba"):
            sys.exit(f"Install micromamba, or put ONNX Runtime's C++ headers in {headers}")
        create = ["micromamba", "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "--no-deps", "onnxruntime-cpp"], check=True)
    installed = importlib.util.find_spec("onnxruntime")
    package = Path(installed.origin).parent if installed else PEERS / "onnxruntime"
    library = HOME / "libonnxruntime.so.1"  # The name that it gives itself.
    library.unlink(missing_ok=True)
    library.symlink_to(next(package.glob("capi/libonnxruntime.so.*")))
    return [f"-I{headers}", library, f"-Wl,-rpath,{HOME}"]


def model_path(folder, name):
    """Exports the model unless it is there. Its sample inputs are written last."""
    path = folder.resolve() / f"{name}.onnx"
    if not path.with_suffix(".npz").exists():
        if name.endswith("_int8"):
            source = model_path(folder, name.removesuffix("_int8"))
            command = [sys.executable, HERE / "quantize.py", source]
        else:
            command = [exporter_python(), HERE / "export_models.py", folder, name]
        print(f"Exporting {name}", flush=True)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stderr}\nCould not export {name}.")
    return path
