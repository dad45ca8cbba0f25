"""python_calls.py API FOLDER prints the CPU seconds of one call.

FOLDER holds call.onnx, which is a Relu of float32[1, 8], and model.om.
"""

import sys
import time
import timeit
from pathlib import Path
from statistics import median

import numpy as np

PACKAGES = Path(__file__).parents[2] / "build/site/ge/cann/python/site-packages"


def with_acl(folder):
    """With both copies that a program for an Ascend device makes."""
    import acl

    acl.rt.set_device(0)
    model, _ = acl.mdl.load_from_file(f"{folder}/model.om")
    size = 32
    addresses = [acl.rt.malloc(size, 0)[0] for _ in range(2)]
    datasets = [
        acl.mdl.add_dataset_buffer(acl.mdl.create_dataset(), acl.create_data_buffer(x, size))[0]
        for x in addresses
    ]

    def call(x):
        y = np.empty_like(x)
        acl.rt.memcpy(addresses[0], size, acl.util.numpy_to_ptr(x), size, 1)
        acl.mdl.execute(model, *datasets)
        acl.rt.memcpy(acl.util.numpy_to_ptr(y), size, addresses[1], size, 2)
        return y

    return call


def with_aclruntime(folder):
    """It takes and gives tensors."""
    import aclruntime

    session = aclruntime.InferenceSession(f"{folder}/model.om", 0, aclruntime.session_options())
    names, feeds = [session.get_outputs()[0].name], [aclruntime.Tensor(X)]
    return lambda _: session.run(names, feeds)[0]


def with_ais_bench(folder):
    from ais_bench.infer.interface import InferSession

    session = InferSession(0, f"{folder}/model.om")
    return lambda x: session.infer([x])[0]


def with_ge_onnxruntime(folder):
    from ge.onnxruntime import InferenceSession

    session = InferenceSession(f"{folder}/call.onnx", atc_flags="--cache_mode=off")
    return lambda x: session.run(None, {"x": x})[0]


def with_onnxruntime(folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(f"{folder}/call.onnx")
    return lambda x: session.run(None, {"x": x})[0]


X = np.linspace(-1, 1, 8, dtype=np.float32).reshape(1, 8)
APIS = {
    "import acl": with_acl,
    "aclruntime": with_aclruntime,
    "ais_bench": with_ais_bench,
    "ge.onnxruntime": with_ge_onnxruntime,
}

if __name__ == "__main__":
    sys.path.insert(0, str(PACKAGES))
    call = (APIS | {"ONNX Runtime": with_onnxruntime})[sys.argv[1]](sys.argv[2])
    assert np.array_equal(call(X), np.maximum(X, 0))
    count = 10_000
    print(median(timeit.repeat(lambda: call(X), timer=time.thread_time, number=count)) / count)
