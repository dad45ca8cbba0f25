"""--max_error: what it chooses, what it promises, and what it refuses."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from ge.rt2 import Model
from support.models import onnx_model, onnxruntime_session, random, save
from support.npu import TESTNPU
from support.programs import atc, omrun, write

# Its first layer reads a channel 1,000 times the size of the rest, with weights to match.
OUTLIER = np.where(np.arange(64) == 3, 1000, 1).astype(np.float32)


def weight(*shape, depth, seed=0):
    return random(*shape, seed=seed) / np.float32(depth**0.5)


def perceptron(tail="y = Identity(logits)", output="y"):
    return onnx_model(
        f"""(float[N, 64] x) => ({output}) {{
            [first] a = MatMul(x, w1)  b = Add(a, b1)  c = Relu(b)
            [second] d = Gemm<transB = 1>(c, w2, b2)  e = Tanh(d)
            [third] logits = MatMul(e, w3)
            {tail}
        }}""",
        {
            "w1": weight(64, 256, depth=64) / OUTLIER[:, None],
            "b1": random(256) / 4,
            "w2": weight(256, 256, depth=256),
            "b2": random(256, seed=1) / 4,
            "w3": weight(256, 128, depth=256),
        },
    )


def rows(index, count=96):
    return {"x": random(count, 64, seed=index) * OUTLIER}


def network():
    """A residual block, an inverted residual with uneven channels, and squeeze-and-excite."""
    uneven = np.exp(random(96, 1, 1, 1)).astype(np.float32) / 2
    return onnx_model(
        """(float[N, 32, 32, 32] x) => (y) {
            [stem] a = Conv(x, stem_w)  b = Relu(a)
            [inner] c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(b, inner_w, inner_b)
            skip = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = Add(c, skip)  e = Relu(d)
            [expand] f = Conv(e, expand_w)  g = Clip(f, zero, six)
            [depthwise] h = Conv<group = 96, pads = [1, 1, 1, 1]>(g, depthwise_w)
            s = Sigmoid(h)  i = Mul(h, s)
            mean = GlobalAveragePool(i)  [squeeze] j = Conv(mean, squeeze_w)  gate = Sigmoid(j)
            k = Mul(i, gate)
            [project] y = Conv(k, project_w)
        }""",
        {
            "stem_w": weight(64, 32, 1, 1, depth=32),
            "inner_w": weight(64, 64, 3, 3, depth=576),
            "inner_b": random(64),
            "expand_w": weight(96, 64, 1, 1, depth=64) * uneven / 4,
            "depthwise_w": weight(96, 1, 3, 3, depth=9) / uneven,
            "squeeze_w": weight(96, 96, 1, 1, depth=96),
            "project_w": weight(64, 96, 1, 1, depth=96),
            "zero": np.float32(0),
            "six": np.float32(6),
        },
    )


def images(index):
    return {"x": random(2, 32, 32, 32, seed=index)}


def prepare(model, make, count=16):
    save(model)
    Path("samples").mkdir(exist_ok=True)
    for index in range(count):
        np.savez(f"samples/{index:02}.npz", **make(index))


def attempt(*flags, **options):
    return atc("--model=model.onnx", "--output=model", *flags, **options)


def build(max_error, *flags):
    """Returns what was printed, and the report's part on the budget."""
    text = attempt(f"--max_error={max_error}", "--samples=samples", "--report=r.json", *flags)
    return text, json.loads(Path("r.json").read_text())["budget"]


def formats(budget):
    return {layer["name"]: layer["format"] for layer in budget["layers"]}


def error_on(feeds, run=None):
    """By the documented measure, from ONNX Runtime's outputs."""
    own = onnxruntime_session("model.onnx")
    run = run or Model("model.om").run
    pairs = [(own.run(None, one)[0], run(one)[0]) for one in feeds]
    return max(np.abs(actual - expected).max() / np.ptp(expected) for expected, actual in pairs)


def load(paths):
    return [dict(np.load(path)) for path in paths]


@pytest.mark.parametrize(("model", "make"), [(perceptron, rows), (network, images)])
@pytest.mark.parametrize(
    ("max_error", "narrowest"), [(1e-7, "float32"), (1e-3, "int16"), (8e-3, None), (0.1, "int8")]
)
def test_the_printed_error_is_true_and_within_the_budget(model, make, max_error, narrowest):
    prepare(model(), make)
    text, budget = build(max_error)
    assert not set(budget["held_out_samples"]) & set(budget["choosing_samples"])
    assert len(budget["held_out_samples"]) + len(budget["choosing_samples"]) == 16
    measured = error_on(load(budget["held_out_samples"]))
    assert measured == pytest.approx(budget["error"], abs=2e-6)
    assert f"The error is {budget['error']:.2e}" in text
    assert max(budget["error"], budget["choosing_error"]) <= max_error
    assert error_on([make(index) for index in range(20, 24)]) <= 2 * max_error + 2e-6
    if narrowest:
        assert max(formats(budget).values(), key=["float32", "int16", "int8"].index) == narrowest
    shares = sum(layer["share_of_error"] for layer in budget["layers"])
    assert shares == pytest.approx(0 if narrowest == "float32" else 1)


def kernels(feeds):
    np.savez("x.npz", **feeds)
    return omrun("model.om", "--inputs=x.npz", "--profile", "--seconds=0.001")


def test_an_outlier_channel_moves_into_the_weights():
    prepare(perceptron(), rows)
    _, budget = build(0.05)
    assert set(formats(budget).values()) == {"int8"}
    assert "QuantizedMatMul" in kernels(rows(0))


def test_the_layer_that_does_the_harm_stays_wide():
    """Each row of x has a size of its own, which one range cannot serve, and the norm shows it."""
    model = onnx_model(
        """(float[N, 256] x) => (y) {
            [touchy] a = MatMul(x, w1)  b = LayerNormalization(a, gain)  [calm] y = MatMul(b, w2)
        }""",
        {
            "w1": weight(256, 256, depth=256),
            "w2": weight(256, 256, depth=256, seed=1),
            "gain": np.ones(256, np.float32),
        },
    )
    sizes = np.geomspace(1, 300, 64, dtype=np.float32)[:, None]
    prepare(model, lambda index: {"x": random(64, 256, seed=index) * sizes})
    _, budget = build(0.03)
    assert formats(budget) == {"touchy": "int16", "calm": "int8"}
    assert budget["layers"][1]["share_of_error"] > 0.9


# Of 16 samples, the even ones choose.
SPARES, NEVER_CHOOSING = range(3, 16, 4), range(1, 16, 4)


def paths(indices):
    return [f"samples/{index:02}.npz" for index in indices]


def enlarge(indices):
    for power, index in enumerate(indices, 1):
        np.savez(f"samples/{index:02}.npz", x=rows(index)["x"] * np.float32(4**power))


@pytest.mark.parametrize("strange", [[3], SPARES, [1], range(1, 16, 2)], ids=str)
def test_the_error_is_printed_for_samples_that_never_chose(strange):
    prepare(perceptron(), rows)
    enlarge(strange)
    text, budget = build(0.05)
    used_spares = 3 in strange
    assert (set(paths(SPARES)) <= set(budget["choosing_samples"])) == used_spares
    held_out = [*NEVER_CHOOSING, *([] if used_spares else SPARES)]
    assert sorted(budget["held_out_samples"]) == sorted(paths(held_out))
    assert error_on(load(paths(held_out))) == pytest.approx(budget["error"], abs=2e-5)
    assert (budget["rejections"] > 0) == ("over the budget, so" in text) == (strange == [1])
    assert error_on(load(paths(range(16)))) <= 0.05
    assert build(0.05)[1] == budget  # From the cache.


def test_held_out_samples_have_no_say_in_a_choice_that_they_accept():
    def chosen():
        _, budget = build(0.1, "--export_onnx=out.onnx")
        assert "int8" in formats(budget).values()
        return Path("out.onnx").read_bytes(), budget["layers"]

    prepare(perceptron(), rows)
    enlarge([3])
    first = chosen()
    for index in NEVER_CHOOSING:
        np.savez(f"samples/{index:02}.npz", x=rows(index + 50)["x"] * np.float32(1.5))
    assert chosen() == first


def test_ranges_have_room_though_all_samples_agree():
    def make(index):
        return {"x": np.clip(random(96, 256, seed=index), -1, 1)}

    weights = {"w": weight(256, 256, depth=256)}
    prepare(onnx_model("(float[N, 256] x) => (y) { [only] y = MatMul(x, w) }", weights), make)
    _, budget = build(0.05)
    assert formats(budget) == {"only": "int8"}
    assert error_on([{"x": make(20)["x"] * np.float32(1.25)}]) < 2 * budget["error"]


@pytest.mark.parametrize(("spread", "chosen"), [(1, "int8"), (4, "int16")])
def test_errors_that_lie_far_apart_get_more_headroom(spread, chosen):
    """The worst sample is the same in both cases, and takes half of the budget in 8 bits."""
    model = onnx_model(
        "(float[N, 256] x, float[N, 256] z) => (y) { [only] a = MatMul(x, w)  y = Add(a, z) }",
        {"w": weight(256, 256, depth=256)},
    )

    def make(index):
        z = np.zeros((96, 256), np.float32)
        z[0, 0] = 20 if index == 0 else 20 * spread  # It sets the output's range.
        return {"x": random(96, 256, seed=index), "z": z}

    prepare(model, make)
    assert formats(build(1)[1]) == {"only": "int8"}
    worst = error_on([make(0)])
    assert formats(build(2 * worst)[1]) == {"only": chosen}


@pytest.mark.parametrize("flags", [[], ["--input_shape=x:-1,64", "--dynamic_batch_size=48,96"]])
def test_sizes_may_differ_between_samples(flags):
    prepare(perceptron(), lambda index: rows(index, 48 if index % 3 else 96), count=8)
    _, budget = build(0.05, *flags)
    assert "int8" in formats(budget).values()
    assert error_on([rows(30, 48), rows(31, 96 if flags else 7)]) <= 0.1


IMAGE = (2, 64, 16, 16)
SHAPES = {
    "m": (64, 64),
    "n": (64, 64),
    "batch": (2, 64, 64),
    "k1": (64, 64, 3),
    "k2": (64, 64, 3, 3),
    "k3": (32, 64, 1, 3, 3),
    "grouped": (64, 16, 3, 3),
    "point": (64, 64, 1, 1),
    "lstm": (1, 256, 64),
}


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ((2, 64, 200), "a = Conv<pads = [1, 1]>(x, k1)  b = Relu(a)  y = Conv(b, k1)"),
        ((1, 64, 4, 12, 12), "y = Conv<dilations = [1, 2, 2]>(x, k3)"),
        (IMAGE, "a = Conv(x, point)  y = Conv<group = 4>(a, grouped)"),
        (IMAGE, "a = Conv(x, point)  b = LeakyRelu(a)  y = ConvTranspose(b, k2)"),
        (IMAGE, "y = Conv(x, point)  a = Relu(y)  z = Conv<strides = [2, 2]>(a, k2)"),
        (
            IMAGE,
            """a = Conv(x, point)  b = HardSwish(a)  c, d = Split<axis = 1, num_outputs = 2>(b)
            e = Concat<axis = 1>(d, c)  f = AveragePool<kernel_shape = [2, 2]>(e)
            y = Conv(f, point)""",
        ),
        ((300, 64), "a = MatMul(x, m)  b = Relu(a)  y = MatMul(b, m)"),
        ((300, 64), "a = MatMul(x, m)  b = MatMul(x, n)  s = Sigmoid(a)  y = Mul(s, b)"),
        ((300, 64), "y = Gemm<alpha = 0.5, transB = 1>(x, m, x)"),
        ((64, 300), "a = MatMul(m, x)  y = Gemm<transA = 1>(a, n)"),
        ((2, 100, 64), "y = MatMul(x, batch)"),
        ((64,), "y = MatMul(x, m)"),
        ((6, 20, 64), "y = LSTM<hidden_size = 64>(x, lstm, lstm)"),
        ((300, 64), "h = Cast<to = 10>(x)  w = Cast<to = 10>(m)  y = MatMul(h, w)"),
    ],
)
def test_models_of_other_forms_stay_within_the_budget(shape, body):
    outputs = "y, z" if " z = " in body else "y"
    weights = {
        name: weight(*sizes, depth=np.prod(sizes[1:]), seed=len(name) + (name == "n"))
        for name, sizes in SHAPES.items()
        if re.search(rf"\b{name}\b", body)
    }
    model = onnx_model(f"(float{list(shape)} x) => ({outputs}) {{ {body} }}", weights)
    prepare(model, lambda index: {"x": random(*shape, seed=index)}, count=8)
    _, budget = build(0.05)
    assert budget["layers"]
    assert error_on([{"x": random(*shape, seed=9)}]) <= 0.05


def test_a_kept_layer_stays_in_float32():
    prepare(perceptron(), rows)
    _, budget = build(0.1, f"--keep_dtype={write('keep.txt', 'second')}")
    assert formats(budget) == {"first": "int8", "second": "float32", "third": "int8"}
    assert "--keep_dtype" in budget["layers"][1]["note"]


def test_labels_may_not_change():
    prepare(perceptron("y = ArgMax<axis = 1>(logits)"), rows)
    build(0.1)
    own, ours = onnxruntime_session("model.onnx"), Model("model.om")
    for feeds in load(Path("samples").iterdir()):
        np.testing.assert_array_equal(ours.run(feeds)[0], own.run(None, feeds)[0])


def test_a_model_with_nothing_to_narrow_stays_as_it_is():
    prepare(onnx_model("(float[N, 64] x) => (y) { y = Relu(x) }"), rows, count=8)
    text, budget = build(0.1)
    assert "no float product" in text and budget["error"] == 0


def test_a_product_inside_a_branch_takes_16_bits():
    model = onnx_model(
        """(float[N, 64] x, bool c) => (y) { y = If(c) <
            then_branch = t () => (float[N, 256] a) { [inside] a = MatMul(x, w) },
            else_branch = e () => (float[N, 256] b) { b = Concat<axis = 1>(x, x, x, x) }>
        }""",
        {"w": weight(64, 256, depth=64)},
    )
    prepare(model, lambda index: {"x": random(96, 64, seed=index), "c": np.array(True)}, count=8)
    assert formats(build(0.1)[1]) == {"inside": "int16"}


@pytest.mark.parametrize(("model", "make"), [(perceptron, rows), (network, images)])
def test_the_export_is_qdq_that_another_runtime_runs(model, make):
    prepare(model(), make)
    _, budget = build(0.1, "--export_onnx=out.onnx")
    exported = onnx.load("out.onnx")
    onnx.checker.check_model(exported, full_check=True)
    in_bytes = sum(name == "int8" for name in formats(budget).values())
    weights = [one for one in exported.graph.initializer if one.data_type == onnx.TensorProto.INT8]
    assert sum(len(one.dims) > 1 for one in weights) == in_bytes > 1
    session = onnxruntime_session(exported)
    error = error_on(load(budget["held_out_samples"]), lambda feeds: session.run(None, feeds))
    assert error == pytest.approx(budget["error"], rel=0.5)


@pytest.mark.parametrize(("model", "make"), [(perceptron, rows), (network, images)])
def test_an_npu_gets_qdq(model, make):
    prepare(model(), make, count=8)
    shape = ",".join(map(str, make(0)["x"].shape))
    flags = [TESTNPU, f"--input_shape=x:{shape}", "--require_npu", "--target_option=keep=parts"]
    text, budget = build(0.1, *flags)
    assert "measured on the CPU" in text
    (part,) = map(onnx.load, Path("parts").glob("*compile*/*.onnx"))
    makers = {node.output[0]: node.op_type for node in part.graph.node}
    products = [node for node in part.graph.node if node.op_type in ("Conv", "MatMul", "Gemm")]
    in_bytes = [{makers.get(name) for name in node.input} for node in products]
    assert in_bytes.count({"DequantizeLinear"}) == list(formats(budget).values()).count("int8") > 1
    run = Model("model.om", device="testnpu").run
    assert error_on(load(budget["held_out_samples"]), run) <= 0.1


def test_the_model_file_tells_its_budget():
    prepare(perceptron(), rows, count=8)
    _, budget = build(0.1)
    shown = atc("--mode=6", "--om=model.om")
    assert re.search(rf"measured_error\W+{budget['error']:.2e}", shown)


def test_verify_judges_what_comes_before_the_budget():
    prepare(perceptron(), rows, count=8)
    text, budget = build(0.1, "--verify")
    assert "Verified: the outputs are unchanged" in text and budget["error"] > 1e-3


def test_the_choice_is_cached_under_all_that_it_depends_on():
    prepare(network(), images, count=8)

    def searches(max_error=0.1, *flags):
        return "Choosing formats" in build(max_error, *flags)[0]

    assert searches()
    first, report = Path("model.om").read_bytes(), Path("r.json").read_text()
    assert not searches()
    assert Path("model.om").read_bytes() == first
    assert json.loads(Path("r.json").read_text())["budget"] == json.loads(report)["budget"]
    assert searches(0.1, "--cache_mode=off")
    assert Path("model.om").read_bytes() == first
    assert searches(0.2)
    assert searches(0.1, f"--keep_dtype={write('keep.txt', 'stem')}")
    np.savez("samples/07.npz", **images(40))
    assert searches()
    model = network()
    model.graph.initializer[0].CopyFrom(
        onnx.numpy_helper.from_array(weight(64, 32, 1, 1, depth=32, seed=1), "stem_w")
    )
    save(model)
    assert searches()


SCALE = """
    from ge.custom_op import register_op, register_op_body
    from ge.runtime import TensorDesc

    @register_op(op_type="Scale")
    def scale_meta(x: TensorDesc) -> TensorDesc:
        return TensorDesc(x.shape, x.data_type)

    @register_op_body(op_type="Scale")
    def scale(x):
        return x * {}
"""


def test_the_choice_is_cached_beside_python_ops_and_follows_their_source():
    def searches(factor):
        write("ops/scale.py", SCALE.format(factor))
        return "Choosing formats" in build(0.1, "--py_op_path=ops")[0]

    prepare(perceptron("y = user.Scale(logits)"), rows, count=8)
    assert searches(2)
    assert not searches(2)
    assert searches(3)


TOP_1 = """
    from pathlib import Path

    def top1(expected, actual):
        weight = float((Path(__file__).parent / "weight.txt").read_text())
        return weight * (expected["y"].argmax(1) != actual["y"].argmax(1)).mean()
"""


def test_a_function_is_the_measure_and_what_it_reads_is_watched():
    prepare(perceptron(), rows)
    flag = f"--error_measure={write('measure.py', TOP_1)}:top1:mean"
    write("weight.txt", "1")
    text, budget = build(0.2, flag)
    assert "the mean of 'top1'" in text and set(formats(budget).values()) == {"int8"}
    own, ours = onnxruntime_session("model.onnx"), Model("model.om")
    flips = [
        own.run(None, feeds)[0].argmax(1) != ours.run(feeds)[0].argmax(1)
        for feeds in load(budget["held_out_samples"])
    ]
    assert budget["error"] == pytest.approx(np.mean(flips)) and budget["error"] > 0
    assert "Choosing formats" not in build(0.2, flag)[0]
    write("weight.txt", "1000")
    assert "int8" not in formats(build(0.2, flag)[1]).values()


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("return 0", "other", "measure.py has no function 'other'"),
        ("return 1 / 0", "f", "ZeroDivisionError"),
        ("return 'good'", "f", "must return one number"),
        ("return 1", "f", "gives 1 for the model's own outputs"),
        ("return float('nan')", "f", "gives inf for the model's own outputs"),
        ("return 0", "f:worst", "it must be FILE.py:FUNCTION"),
    ],
)
def test_a_bad_measure_is_refused(body, name, message):
    prepare(perceptron(), rows, count=8)
    write("measure.py", f"def f(expected, actual): {body}")
    flags = ["--max_error=0.1", "--samples=samples", f"--error_measure=measure.py:{name}"]
    assert message in attempt(*flags, status=255)
    assert not Path("model.om").exists()


@pytest.mark.parametrize(
    "samples", ["samples/*.npz", ",".join(f"samples/0{i}.npz" for i in range(8))]
)
def test_samples_may_be_a_pattern_or_a_list(samples):
    prepare(perceptron(), rows, count=8)
    assert "on 4 held-out samples" in attempt("--max_error=1e-3", f"--samples={samples}")


@pytest.mark.parametrize(
    "store",
    [
        lambda name, x: np.savez_compressed(name, x=x),
        lambda name, x: np.savez(name, x=x.astype(np.float64)),
        lambda name, x: np.savez(name, x=np.asfortranarray(x)),
        lambda name, x: np.savez(name, x),
        lambda name, x: np.save(name, x),
    ],
    ids=["compressed", "float64", "fortran", "unnamed", "npy"],
)
def test_samples_may_be_saved_in_other_ways(store):
    prepare(perceptron(), rows, count=8)
    build(0.1)
    first = Path("model.om").read_bytes()
    for index in range(8):
        Path(f"samples/{index:02}.npz").unlink()
        store(f"samples/{index:02}", rows(index)["x"])
    for stray in ("README.md", "._00.npz", "more/08.npz"):
        write(f"samples/{stray}", "text")
    if Path("samples/00.npz").exists():
        np.save("samples/labels.npy", np.arange(8))
    build(0.1, "--cache_mode=off")
    assert Path("model.om").read_bytes() == first


def test_integers_take_the_type_of_their_input_if_they_fit():
    model = onnx_model(
        """(int64[N] ids, bool[N, 1] mask) => (y) {
            a = Gather(w, ids)  b = MatMul(a, w)  y = Where(mask, b, a)
        }""",
        {"w": weight(64, 64, depth=64)},
    )
    ids, mask = np.arange(32, dtype=np.int32), np.ones((32, 1), np.int64)
    prepare(model, lambda index: {"ids": ids + index, "mask": mask}, count=8)
    assert build(1e-3)[1]["error"] > 0
    flags = "--max_error=1e-3", "--samples=samples"
    np.savez(BAD, ids=ids, mask=mask * 2)
    assert f"{BAD}: 'mask' holds a number that" in attempt(*flags, status=255)
    np.savez(BAD, ids)
    assert "one array with no name, and the model has 2 inputs" in attempt(*flags, status=255)


BAD = "samples/05.npz"


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda: Path(BAD).unlink(), "7 samples are too few"),
        (lambda: shutil.copy("samples/00.npz", BAD), f"7 different samples .* {BAD} repeats"),
        (lambda: shutil.rmtree("samples"), "there is no samples"),
        (lambda: Path(BAD).write_text("text"), f"{BAD}.*numpy.savez"),
        (lambda: np.savez(BAD, z=rows(5)["x"]), f"{BAD}: the model has no input 'z'"),
        (lambda: np.savez(BAD, x=random(4, 63)), f"does not run on {BAD}"),
        (lambda: np.savez(BAD, x=np.ones((4, 64), np.uint8)), f"does not run on {BAD}"),
        (lambda: np.savez(BAD, x=rows(5)["x"] * np.float32("nan")), f"{BAD} .* only NaN"),
    ],
)
def test_bad_samples_are_refused_and_the_old_model_stays(spoil, message):
    prepare(perceptron(), rows, count=8)
    spoil()
    write("model.om", "old")
    text = attempt("--max_error=0.1", "--samples=samples", status=255)
    assert re.search(message.replace(" .* ", ".*"), text), text
    assert Path("model.om").read_text() == "old"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max_error=0.1", "name a folder of .npz files with --samples"),
        ("--samples=samples", "--samples needs --max_error"),
        ("--max_error=-1 --samples=samples", "must be a number that is not negative"),
        ("--max_error=0.1 --samples=samples --precision_mode_v2=fp16", "leave out the precision"),
        ("--max_error=0.1 --samples=samples --export_onnx=samples/00.npz", "--samples"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    prepare(perceptron(), rows, count=8)
    assert message in attempt(*flags.split(), status=255)


def wide_perceptron():
    return onnx_model(
        """(float[N, 520] x) => (y) {
            [first] a = Gemm<transB = 1>(x, w1, b1)  b = Tanh(a)
            [second] c = MatMul(b, w2)  y = Add(c, b2)
        }""",
        {
            "w1": weight(600, 520, depth=520),
            "b1": random(600) / 4,
            "w2": weight(600, 500, depth=600),
            "b2": random(500),
        },
    )


@pytest.mark.parametrize(
    ("count", "max_error", "chosen"),
    [(1, 0.2, "4-bit weights"), (1, 6e-3, "8-bit weights"), (96, 0.2, "int8")],
)
def test_only_layers_that_wait_for_memory_get_block_quantised_weights(count, max_error, chosen):
    prepare(wide_perceptron(), lambda index: {"x": random(count, 520, seed=index)})
    flags = "--export_onnx=exported.onnx", "--cache_dir=cache"
    text, budget = build(max_error, *flags)
    assert formats(budget) == {"first": chosen, "second": chosen}
    assert (f"2 layers with {chosen}" in text) == (count == 1)
    held_out = load(budget["held_out_samples"])
    assert error_on(held_out) == pytest.approx(budget["error"], abs=2e-6)
    assert budget["error"] <= max_error
    exported = onnxruntime_session("exported.onnx")
    assert error_on(held_out, lambda feeds: exported.run(None, feeds)) <= max_error
    first = Path("model.om").read_bytes()
    assert len(first) < Path("model.onnx").stat().st_size / (5 if "4" in chosen else 3)
    assert "Choosing formats" not in build(max_error, *flags)[0]
    assert Path("model.om").read_bytes() == first
