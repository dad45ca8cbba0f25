"""The processes that gpu.py starts: gpu_workers.py TASK FOLDER MODEL [BATCH].

Each imports only what it needs, since two of them are timed from their start.
"""

import sys
import time
from statistics import median

import numpy as np


def sample(stem, batch=1):
    with np.load(f"{stem}.npz") as arrays:
        return {name: np.concatenate([array] * batch) for name, array in arrays.items()}


def save(stem):
    """The module that the ONNX file was exported from: the seed gives it the same weights."""
    import export_models
    import torch

    torch.manual_seed(0)
    module = export_models.CASES[stem.rpartition("/")[2]]().module
    torch.save(getattr(module, "model", module).eval(), f"{stem}.pt")


def load_omkit(stem, mode="mixed_float16", device="cuda"):
    from ge.rt2 import Model

    return Model(f"{stem}.{mode}.om", device=device)


def load_peer(stem):
    """In float16, and channels last. Returns a call of it, and a maker of its inputs."""
    import torch

    module = torch.load(f"{stem}.pt", weights_only=False, mmap=True).cuda().half()
    compiled = torch.compile(module.to(memory_format=torch.channels_last), mode="reduce-overhead")

    def run(feeds):
        with torch.inference_mode():
            return compiled(feeds["image"]) if "image" in feeds else compiled(**feeds)[0]

    def as_feed(array):
        tensor = torch.from_numpy(array).cuda()
        return tensor.half().to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor

    return run, as_feed


def start_omkit(stem):
    print(load_omkit(stem).run(sample(stem))[0].sum(), flush=True)


def start_torch(stem):
    run, as_feed = load_peer(stem)
    print(run({name: as_feed(x) for name, x in sample(stem).items()}).sum().item(), flush=True)


def seconds_of(call):
    times = []
    for _ in range(60):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return median(times)


def latency(stem, batch):
    """From Python, with inputs and outputs on the GPU, until the outputs are complete."""
    import torch

    arrays = sample(stem, int(batch))
    model = load_omkit(stem)
    feeds = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
    run_peer, as_feed = load_peer(stem)
    peer_feeds = {name: as_feed(array) for name, array in arrays.items()}

    def ours():
        return model.run_on_device(feeds)[0]

    def peer():
        output = run_peer(peer_feeds)
        torch.cuda.synchronize()
        return output

    for _ in range(4):
        outputs = [ours().numpy(), peer().float().cpu().numpy()]
    (expected,) = load_omkit(stem, device="cpu").run(sample(stem))
    errors = [abs(output - expected).max() / np.ptp(expected) for output in outputs]
    print(torch.cuda.get_device_name(), flush=True)
    input()
    turns = [[seconds_of(ours), seconds_of(peer)] for _ in range(7)]
    print(*np.median(turns, axis=0), *errors)


TASKS = {"save": save, "latency": latency, "start-omkit": start_omkit, "start-torch": start_torch}

if __name__ == "__main__":
    task, folder, name, *rest = sys.argv[1:]
    TASKS[task](f"{folder}/{name}", *rest)
