"""The CUDA device: its answers against the CPU's, and its speed against torch.compile.

Run it with a Python that has ge, torchvision, transformers, onnxscript and PyTorch for CUDA.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import geometric_mean

import environment
import numpy as np
from ge.rt2 import Model
from report import figure

ATC = Path(sys.executable).with_name("atc")
TIMED = ["resnet50", "minilm", "bert_base"]
MODES = ["origin", "mixed_float16", "mixed_bfloat16"]
ANY_IMAGE = ["--input_shape=image:-1,3,-1,-1"]
IMAGES = [(1, 3, 224, 224), (3, 3, 160, 96), (8, 3, 65, 129)]
TEXTS = [(1, 32), (3, 17), (2, 200)]
# The flags that open a model's sizes, and the shapes of its first input.
SHAPES = {
    "resnet18": (ANY_IMAGE, IMAGES),
    "resnet50": (ANY_IMAGE, IMAGES),
    "mobilenet_v2": (ANY_IMAGE, IMAGES),
    "efficientnet_b0": (["--input_shape=image:1,3,-1,-1"], [(1, *shape[1:]) for shape in IMAGES]),
    "vit_small": ([], IMAGES[:1]),
    "vit_small_batch8": ([], [(8, 3, 224, 224)]),
    "minilm": ([], TEXTS),
    "bert_base": ([], TEXTS),
    "llama_small": ([], TEXTS),
    "click": ([], [(1, 13), (7, 13), (1000, 13)]),
}


def in_parallel(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


def print_table(*rows):
    lines = [rows[0], ["---", *["---:"] * (len(rows[0]) - 1)], *rows[1:]]
    print("".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines), flush=True)


def compiled(folder, name, mode):
    source = environment.model_path(folder, name)
    flags = [f"--model={source}", f"--precision_mode_v2={mode}", *SHAPES[name][0]]
    subprocess.run(
        [ATC, *flags, f"--output={folder}/{name}.{mode}"], check=True, capture_output=True
    )
    return folder / f"{name}.{mode}.om"


def feeds_for(model, shape):
    generator = np.random.default_rng(shape)
    feeds = {}
    for info in model.inputs:
        dims = [shape[axis] if size < 0 else size for axis, size in enumerate(info.shape)]
        if info.name == "attention_mask":
            feeds[info.name] = np.tri(*dims, dims[1] - dims[0] - 2, dtype=np.int64)
        elif info.dtype.kind == "i":
            feeds[info.name] = generator.integers(0, 1000, dims)
        else:
            feeds[info.name] = generator.standard_normal(dims, np.float32)
    return feeds


def errors_of(folder, name):
    """For each mode, the greatest difference from the CPU's float32, by the output's range."""
    paths = [compiled(folder, name, mode) for mode in MODES]
    cpu = Model(paths[0], threads=4, device="cpu")
    cases = [feeds_for(cpu, shape) for shape in SHAPES[name][1]]
    expected = [cpu.run(feeds)[0] for feeds in cases]
    errors = []
    for path in paths:
        gpu = Model(path, device="cuda")
        # Each shape is run, recorded and replayed.
        runs = zip(cases * 3, expected * 3, strict=True)
        errors.append(
            np.max([abs(gpu.run(x)[0] - y).max() / max(np.ptp(y), abs(y).max()) for x, y in runs])
        )
    return errors


def agreement(folder):
    errors = in_parallel(lambda name: errors_of(folder, name), list(SHAPES))
    rows = [[name, *(f"{e:.0e}" for e in row)] for name, row in zip(SHAPES, errors, strict=True)]
    print_table(["Model", *MODES], *rows)
    if not all(row[0] <= 1e-4 for row in errors):
        sys.exit("A float32 output differs from the CPU's by more than 1e-4 of its range.")


def start_worker(*words, cache):
    return subprocess.Popen(
        [sys.executable, environment.HERE / "gpu_workers.py", *map(str, words)],
        env=os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": f"{cache}/triton"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def reply(worker):
    return worker.stdout.readline().split() or sys.exit("A worker failed.")


def prepare_timed(folder):
    def prepare(name):
        compiled(folder, name, "mixed_float16")
        if not (folder / f"{name}.pt").exists():
            start_worker("save", folder, name, cache=str(folder)).communicate()

    in_parallel(prepare, TIMED)


def latency(folder):
    prepare_timed(folder)
    cases = [(name, batch) for batch in (1, 32) for name in TIMED]
    rows, ratios = [], []
    with tempfile.TemporaryDirectory() as cache:
        # They compile together, and then have the GPU one at a time.
        workers = [start_worker("latency", folder, *case, cache=cache) for case in cases]
        (card,) = {" ".join(reply(worker)) for worker in workers}
        for case, worker in zip(cases, workers, strict=True):
            ours, peer, *errors = map(float, worker.communicate("\n")[0].split())
            ratios.append(peer / ours)
            figures = [figure(ours * 1e3), figure(peer * 1e3), f"{ratios[-1]:.2f}"]
            rows.append([*case, *figures, *(f"{error:.0e}" for error in errors)])
    print(f"{card}. The mean at batch 1 is {geometric_mean(ratios[: len(TIMED)]):.2f}.\n")
    header = ["omkit, ms", "torch.compile, ms", "Peer / omkit", "Our error", "Its error"]
    print_table(["Model", "Batch", *header], *rows)


def seconds_to_result(engine, folder, name, cache):
    start = time.perf_counter()
    with start_worker(engine, folder, name, cache=cache) as worker:
        reply(worker)
        seconds = time.perf_counter() - start
        worker.kill()
    return seconds


def first_result(folder):
    prepare_timed(folder)
    rows = []
    for name in TIMED:
        with tempfile.TemporaryDirectory() as cache:
            cold, warm, ours = (
                seconds_to_result(engine, folder, name, cache)
                for engine in ("start-torch", "start-torch", "start-omkit")
            )
        rows.append([name, *map(figure, [ours, cold, cold / ours, warm, warm / ours])])
    header = ["omkit, s", "torch.compile, s", "Peer / omkit", "With its cache, s", "Peer / omkit"]
    print_table(["Model", *header], *rows)


SUITES = {"agreement": agreement, "latency": latency, "first-result": first_result}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--models", type=Path, default=environment.HOME / "models")
    arguments = parser.parse_args()
    os.environ.setdefault("OMKIT_TORCH_PYTHON", sys.executable)
    for suite in arguments.suite:
        SUITES[suite](arguments.models.resolve())


if __name__ == "__main__":
    main()
