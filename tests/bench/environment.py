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
EXPORTER_PACKAGES = ("torchvision", "transformers", "timm", "scikit-image", "onnx")
ONNXSCRIPT = "onnxscript>=0.7"  # From PyPI: conda-forge's can be older, and writes broken models.


def install(modules, requirements, folder):
    """Makes the modules importable in the processes that we start."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It would report to Microsoft as it loads.
    if all(map(importlib.util.find_spec, modules)):
        return
    wanted = requirements.read_text()
    installed = folder / "requirements.txt"
    if not installed.exists() or installed.read_text() != wanted:
        shutil.rmtree(folder, ignore_errors=True)
        print(f"Installing the peers in {folder}", flush=True)
        pip = ["-m", "pip", "install", "--quiet", f"--target={folder}"]
        subprocess.run([sys.executable, *pip, "-r", requirements], check=True)
        installed.write_text(wanted)
    os.environ["PYTHONPATH"] = str(folder)


def install_peers():
    install(("onnxruntime", "onnxscript", "openvino", "nncf"), HERE / "requirements.txt", PEERS)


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
    complete, wanted = prefix / "complete", " ".join([*EXPORTER_PACKAGES, ONNXSCRIPT])
    if complete.exists() and complete.read_text() == wanted:
        return python
    print(f"Installing PyTorch in {prefix}", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    pip = [python, "-E", "-m", "pip", "install", "--quiet"]
    # PyPI's PyTorch comes with gigabytes of CUDA libraries, and conda-forge has one without.
    if shutil.which("micromamba"):
        create = ["micromamba", "create", "--yes", "--quiet", "-p", prefix, "-c", "conda-forge"]
        subprocess.run(
            [*create, "python=3.12", "pip", "pytorch-cpu", *EXPORTER_PACKAGES], check=True
        )
    else:
        subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        subprocess.run([*pip, "torch", *EXPORTER_PACKAGES], check=True)
    subprocess.run([*pip, ONNXSCRIPT], check=True)
    complete.write_text(wanted)
    return python


def build_program(name, *flags):
    """Compiles programs/NAME.cc for this machine."""
    HOME.mkdir(parents=True, exist_ok=True)
    source = HERE / "programs" / f"{name}.cc"
    command = ["c++", "-std=gnu++20", "-O2", "-march=native", source, "-o", HOME / name, *flags]
    subprocess.run(command, check=True)
    return HOME / name


def onnxruntime_flags():
    """For the library in ONNX Runtime's wheel. The headers are those of the qnn driver."""
    headers = ROOT / ".venv/include/onnxruntime"
    if not headers.exists():
        sys.exit("Run ./build.sh npu, which fetches ONNX Runtime's headers")
    HOME.mkdir(parents=True, exist_ok=True)
    installed = importlib.util.find_spec("onnxruntime")
    package = Path(installed.origin).parent if installed else PEERS / "onnxruntime"
    library = HOME / "libonnxruntime.so.1"  # The name that it gives itself.
    library.unlink(missing_ok=True)
    library.symlink_to(next(package.glob("capi/libonnxruntime.so.*")))
    return [f"-I{headers}", library, f"-Wl,-rpath,{HOME}"]


def made(path, make_command):
    """Makes the model unless it is there. Its sample inputs are written last."""
    if not path.with_suffix(".npz").exists():
        command = make_command()
        print(f"Making {path.name}", flush=True)
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{done.stderr}\nCould not make {path.name}.")
    return path


def exported_path(script, folder, name):
    path = folder.resolve() / f"{name}.onnx"
    # PYTHONPATH names the peers, whose NumPy is for our Python and not for the exporter's.
    return made(path, lambda: [exporter_python(), "-E", HERE / script, folder, name])


def model_path(folder, name):
    """A model with seeded weights."""
    return exported_path("export_models.py", folder, name)


def published_path(folder, name):
    """A model with published weights."""
    return exported_path("published_models.py", folder / "published", name)


def quantized_name(source, how):
    return source.with_name(f"{source.stem}_{how}.{'xml' if how == 'nncf' else 'onnx'}")


def quantized_path(source, how="int8"):
    command = [sys.executable, HERE / "quantize.py", source, how]
    return made(quantized_name(source, how), lambda: command)
