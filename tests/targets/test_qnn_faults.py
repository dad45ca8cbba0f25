"""What Qualcomm's provider takes and gets wrong must stay on the CPU, and its near kin must not."""

import json
from pathlib import Path

import numpy as np
from partition.building import named_model
from support.models import assert_outputs, onnxruntime_outputs, random, save
from support.npu import needs_simulator
from support.programs import atc, omrun

WRONG = [
    'Pad<mode = "edge">(x, pads)',
    'Resize<mode = "linear">(x, "", odd_scales)',
    "AveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(x)",
    "ConvTranspose(x, w)",
    "Gemm(a, square, row)",
    'Resize<nearest_mode = "floor">(x, "", twice)',
    'Resize(x, "", scales)',
    "GatherElements<axis = 1>(a, i)",
    "ScatterElements<axis = 1>(a, i, a)",
    "ScatterND(a, i, row)",
    "OneHot(i, depth, row)",
    "Mod(k, seven)",
    "Cast<to = 2>(k)",
]
RIGHT = [
    'Pad<mode = "reflect">(x, pads)',
    'Resize<mode = "linear">(x, "", scales)',
    "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(x)",
    "AveragePool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)",
    'Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, w)',
    'Resize(x, "", twice)',
    "Gemm<transB = 1>(a, square, row)",
    "GatherElements<axis = 1>(a, from_the_end)",
    "GatherElements<axis = 1>(a, greatest)",
    "Cast<to = 9>(k)",
]


@needs_simulator
def test_the_results_are_right_whatever_the_provider_would_take():
    calls = {f"wrong{i}": call for i, call in enumerate(WRONG)}
    calls |= {f"right{i}": call for i, call in enumerate(RIGHT)}
    body = " ".join(f"{y} = {call}" for y, call in calls.items())
    text = f"""(float[1,4,6,6] x, float[2,2] a, int64[2,2] i, int32[3] k) => ({", ".join(calls)}) {{
        greatest = ArgMax<axis = 1>(a)  {body} }}"""
    constants = {
        "pads": np.array([0, 0, 1, 2, 0, 0, 2, 1]),
        "scales": np.float32([1, 1, 1.5, 2]),
        "twice": np.float32([1, 1, 2, 2]),
        "odd_scales": np.float32([1, 1, 1.5, 1.7]),
        "w": random(4, 4, 3, 3) / 6,
        "square": random(2, 2, seed=1),
        "row": np.float32([3, 4]),
        "depth": np.array(2),
        "seven": np.int32(7),
        "from_the_end": np.array([[-1, 0], [0, -1]]),
    }
    model = named_model(text, constants)
    feeds = {"x": random(1, 4, 6, 6), "a": random(2, 2), "i": np.array([[-1, 0], [0, -1]])}
    feeds["k"] = np.int32([100001, -1, 0])
    np.savez("x.npz", **feeds)
    costs = ["--target_option=call_cost=0", "--target_option=byte_cost=0"]
    target = ["--target=qnn", "--soc_version=SM8650", *costs]
    atc(f"--model={save(model)}", "--output=model", "--report=report.json", *target)
    (gear,) = json.loads(Path("report.json").read_text())["npu"]["gears"]
    assert {node["name"] for node in gear["cpu_nodes"]} == {y for y in calls if "wrong" in y}
    omrun("model.om", "--device=qnn", "--inputs=x.npz", "--outputs=y.npz")
    assert_outputs(np.load("y.npz").values(), onnxruntime_outputs(model, feeds), atol=1e-2)
