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


def build_and_run(model, feeds):
    """The reasons of the nodes on the CPU, by their names, and the outputs."""
    np.savez("x.npz", **feeds)
    costs = ["--target_option=call_cost=0", "--target_option=byte_cost=0"]
    target = ["--target=qnn", "--soc_version=SM8650", *costs]
    atc(f"--model={save(model)}", "--output=model", "--report=report.json", *target)
    (gear,) = json.loads(Path("report.json").read_text())["npu"]["gears"]
    omrun("model.om", "--device=qnn", "--inputs=x.npz", "--outputs=y.npz")
    return {node["name"]: node["reason"] for node in gear["cpu_nodes"]}, np.load("y.npz").values()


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
    on_cpu, outputs = build_and_run(model, feeds)
    assert set(on_cpu) == {y for y in calls if "wrong" in y}
    assert_outputs(outputs, onnxruntime_outputs(model, feeds), atol=1e-2)


# Those whose names begin with "cpu" may pass the NPU's limits, and most do.
INTEGERS = {
    "cpu_product": "Mul(i, i)",
    "cpu_moved": "Concat<axis = 0>(cpu_product, i)",
    "cpu_compared": "Greater(cpu_moved, huge)",
    "cpu_quotient": "Div(cpu_product, nine)",
    "cpu_shifted": "Div(i, four)",
    "cpu_sum": "Add(i, i)",
    "cpu_difference": "Sub(nine, i)",
    "cpu_size": "Abs(k)",
    "cpu_bounded": "Min(i, odd)",
    "cpu_constant": "Max(i, huge)",
    "cpu_chosen": "Where(mask, i, huge)",
    "cpu_truncated": "Cast<to = 7>(x)",
    "cpu_widened": "Cast<to = 7>(u)",
    "cpu_unsigned": "Max(u, v)",
    "cpu_wrapped": "Mul(k, k)",
    "cpu_total": "ReduceSum(k, one)",
    "cpu_running": "CumSum(k, axis)",
    "cpu_place": "ArgMax<axis = 1>(k)",
    "cpu_clipped": "Clip(i, nine, odd)",
    "cpu_scattered": 'ScatterND<reduction = "add">(k, swap, k)',
    "cpu_next": "Add(ids, one)",
    "rows": "Gather(table, cpu_next)",
    "counts": "CumSum(ones, axis)",
    "masked": "Mul(counts, ones)",
    "positions": "Add(masked, nine)",
    "bounded": "Clip(i, axis, nine)",
    "square": "Mul(bounded, bounded)",
    "size": "Abs(i)",
    "quotient": "Div(i, nine)",
    "quarter": "Div(size, four)",
    "tail": "Slice(i, one, end, one)",
    "weights": "Cast<to = 1>(ids)",
    "natural": "Max(ids, zero)",
    "picked": "GatherElements(table, natural)",
}


@needs_simulator
def test_integers_stay_on_the_cpu_unless_they_are_proven_to_fit():
    inputs = "int64[2,2] i, int64[2,2] ids, int32[2,2] k, bool[2,2] mask, float[2] x"
    inputs += ", uint32[2] u, uint32[2] v"
    body = "ones = Cast<to = 7>(mask) " + " ".join(f"{y} = {call}" for y, call in INTEGERS.items())
    constants = {"zero": 0, "axis": 1, "four": 4, "nine": 9, "odd": 2**30 + 1, "huge": 2**40}
    constants |= {"one": [1], "end": [2**63 - 1], "swap": [[1], [0]], "table": random(4, 2)}
    model = named_model(f"({inputs}) => ({', '.join(INTEGERS)}) {{ {body} }}", constants)
    feeds = {
        "i": np.array([[2**31 - 1, 1 - 2**31], [100_000, 3]]),
        "ids": np.array([[0, 2], [1, 0]]),
        "k": np.int32([[2**28, 2**28 + 1], [7, 2**25 + 3]]),
        "u": np.uint32([2**32 - 1, 5]),
        "v": np.uint32([7, 2**31]),
        "mask": np.array([[True, True], [False, True]]),
        "x": np.float32([1e10, -3.5]),
    }
    on_cpu, outputs = build_and_run(model, feeds)
    assert_outputs(outputs, onnxruntime_outputs(model, feeds), atol=1e-2)
    assert set(on_cpu) == {y for y in INTEGERS if y.startswith("cpu")}
    assert "integers beyond int32" in on_cpu["cpu_product"]
    assert "integers beyond 2^24" in on_cpu["cpu_total"]


@needs_simulator
def test_forms_on_which_qualcomms_compiler_or_simulator_would_stop():
    text = """(int32[3,3] k, float[3,8] x) => (bounded, sums, crossed, pinched, normed) {
        bounded = Clip(k, low, high)  ninth = Div(bounded, high)  sums = CumSum(ninth, axis)
        lowered = Min(k, low)  crossed = Max(lowered, two)  pinched = Clip(k, two, two)
        squares = Pow(x, power)  mean = ReduceMean(squares, last)  safe = Add(mean, epsilon)
        root = Sqrt(safe)  factor = Reciprocal(root)  unit = Mul(x, factor)  normed = Mul(w, unit)
    }"""
    constants = {"low": np.int32(-9), "high": np.int32(9), "two": np.int32(2), "axis": 1}
    constants |= {"power": np.float32(2), "epsilon": np.float32(1e-6), "last": [-1], "w": random(8)}
    model = named_model(text, constants)
    feeds = {"k": np.arange(-16, 20, 4, np.int32).reshape(3, 3), "x": random(3, 8)}
    on_cpu, outputs = build_and_run(model, feeds)
    assert set(on_cpu) == {"sums", "crossed", "pinched"}
    assert_outputs(outputs, onnxruntime_outputs(model, feeds), atol=1e-2)
