"""Ops in C and C++."""

import gc
from pathlib import Path

import numpy as np
import pytest
from ge import _bridge, rt2
from ge.error import GeError
from support.custom_ops import EXAMPLES, build, build_library, write_ops
from support.models import assert_outputs, onnx_model, random, save
from support.programs import atc, omrun, write

TEMPLATE = """
#include <stdio.h>
#include <string.h>
#include "omkit_op.h"
#define X (call->inputs[0])
#define Y (call->outputs[0])
#define FLOATS(tensor) ((float*)(tensor).data)
__attribute__((constructor)) static void Loaded(void) {{ fclose(fopen("loaded", "w")); }}
__attribute__((unused)) static const char* Infer(OmkitCall* call) {{ {infer}; return 0; }}
__attribute__((unused)) static const char* Run(OmkitCall* call) {{ {run}; return 0; }}
const OmkitOp* omkit_ops_v1(void) {{
  static const OmkitOp ops[] = {{{{.type = "Op", {fields}}}, {{0}}}};
  return ops;
}}
"""
FULL = '.inputs = {"x"}, .outputs = {"y"}, .infer = Infer, .run = Run'
DOUBLE = "for (int i = 0; i < Y.dims[0]; ++i) FLOATS(Y)[i] = 2 * FLOATS(X)[i]"
GRAPH = "(float[N] x) => (y) { y = example.Op(x) }"
NO_CUSTOM_OP = "graph g(x: float32[N]) { y = Relu(x) return y }"


def library(fields=FULL, infer="Y = X", run=DOUBLE, name="ops", suffix=".c"):
    source = write(name + suffix, TEMPLATE.format(fields=fields, infer=infer, run=run))
    return build_library(source, name + ".so", "cc" if suffix == ".c" else "c++")


def build_onnx(text, status=0, **options):
    flags = [f"--{name}={value}" for name, value in options.items()]
    printed = atc(f"--model={save(onnx_model(text))}", "--output=m", *flags, status=status)
    return printed if status else rt2.Model("m.om", allow_embedded_code=True)


def test_embedded_code_runs_only_with_consent():
    source = save(onnx_model(GRAPH))
    atc(f"--model={source}", "--output=m", f"--op_library={library()}")
    Path("loaded").unlink()
    Path("ops.so").unlink()
    np.savez("x.npz", x=random(3))
    assert "--allow_embedded_code" in omrun("m.om", "--inputs=x.npz", status=255)
    with pytest.raises(rt2.Error, match="holds native code for Op"):
        rt2.Model("m.om", allow_python_runtime=True)
    assert not Path("loaded").exists()
    omrun("m.om", "--inputs=x.npz", "--outputs=y.npz", "--allow_embedded_code")
    assert_outputs(np.load("y.npz").values(), [2 * random(3)])


def test_a_library_lasts_as_long_as_its_model_and_is_never_mixed_up():
    def mapped():
        return Path("/proc/self/maps").read_text().count("omkit-op")

    gc.collect()
    before = mapped()
    models = [
        build_onnx(GRAPH, op_library=library(run=DOUBLE.replace("2 *", f"{factor} *")))
        for factor in (2, 3)
    ]
    assert [model.run({"x": [1.0]})[0].item() for model in models] == [2, 3]
    del models
    assert mapped() == before


def test_a_python_prototype_gives_c_its_shapes_and_attributes():
    write_ops("""
        @register_op(op_type="Op")
        def meta(
            x: TensorDesc, absent: Optional[TensorDesc], *, i: int = -3, f: float = 0.5,
            b: bool = True, s: str = "four", texts: List[str] = ["a", "bc"],
            rows: List[List[int]] = [[7], [8, 9]], none: List[float] = [],
        ) -> TensorDesc:
            return TensorDesc([x.shape.origin_shape.dims[0] * 0 + 9], x.data_type)
        """)
    run = """
        const OmkitTensor* a = call->attrs;
        const float seen[] = {
            *(int64_t*)a[0].data, *(double*)a[1].data, *(char*)a[2].data, strlen(a[3].data),
            a[4].dims[0], ((int64_t*)a[5].data)[4], a[6].dims[0], call->inputs[1].dtype, X.dims[0]};
        memcpy(Y.data, seen, sizeof seen)"""
    model = build_onnx(GRAPH, py_op_path="ops.py", op_library=library(".run = Run", run=run))
    assert model.run({"x": random(6)})[0].tolist() == [-3, 0.5, 1, 4, 5, 9, 0, 28, 6]


def test_a_mutating_op_leaves_other_readers_their_value():
    write_ops("""
        @register_op(op_type="Op", mutates_args=("x",))
        def meta(x: TensorDesc) -> TensorDesc:
            return x
        """)
    run = "for (int i = 0; i < X.dims[0]; ++i) FLOATS(X)[i] += 1"
    graph = "(float[N] x) => (b, c) { a = example.Op(x) b = example.Op(a) c = Add(x, a) }"
    model = build_onnx(graph, py_op_path="ops.py", op_library=library(".run = Run", run=run))
    x = random(4)
    assert_outputs(model.run({"x": x}), [random(4) + 2, 2 * random(4) + 1])
    assert_outputs([x], [random(4)])


def test_a_size_may_come_from_the_data_with_no_bound():
    infer = "Y = X; Y.dims[0] = X.data ? (int64_t)FLOATS(X)[0] : -1"
    run = "for (int i = 0; i < Y.dims[0]; ++i) FLOATS(Y)[i] = i"
    model = build_onnx(GRAPH, op_library=library(infer=infer, run=run, suffix=".cc"))
    for count in (3, 0, 5000):
        assert_outputs(model.run({"x": [count]}), [np.arange(count, dtype=np.float32)])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"run": 'return "no luck"'}, "Op: no luck"),
        ({"run": "Y.dims[0] += 1"}, r"made its output 0 float32\[4\], but the model expects"),
        ({"run": "Y.rank = 99"}, "but the model expects"),
        ({"infer": "Y = X; Y.dims[0] = -1"}, r"made its output 0 float32\[-1\]"),
        ({"infer": "Y = X; Y.rank = 2; Y.dims[1] = X.dims[0] + 1"}, "must give -1 for a size"),
    ],
)
def test_what_an_op_reports_is_checked(parts, message):
    model = build_onnx(GRAPH, op_library=library(**parts))
    with pytest.raises(rt2.Error, match=message):
        model.run({"x": random(3)})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "missing.so", "missing.so"),
        (lambda: write("text.so", "no library"), "not a shared library"),
        (lambda: build_library(write("empty.c", "int x;")), "define omkit_ops_v1"),
        (lambda: library(".run = Run"), "no custom prototype"),
        (lambda: library('.inputs = {"x"}, .run = Run'), "needs an infer function"),
        (lambda: library(FULL + ', .attrs = {"a"}'), "must be written 'name: type'"),
        (lambda: library(FULL + ', .attrs = {"a: long"}'), "'long' is not an attribute type"),
        (lambda: library(FULL + ', .attrs = {"a: int = 0.5"}'), "JSON value of that type"),
    ],
)
def test_a_bad_library_is_refused_and_leaves_nothing_registered(make, message):
    register = write_ops("""
        @register_op(op_type="Other")
        def meta(x: TensorDesc) -> TensorDesc: ...
        """)
    with pytest.raises(GeError, match=message):
        build(NO_CUSTOM_OP, py_op_path=register, op_library=make())
    assert _bridge.op_names(True) == []


def test_two_prototypes_for_one_op_are_refused():
    write_ops("""
        @register_op(op_type="Nms")
        def meta(x: TensorDesc) -> TensorDesc: ...
        """)
    with pytest.raises(GeError, match=r"two prototypes, in ops.so and in ops.py:\d"):
        build(
            NO_CUSTOM_OP, py_op_path="ops.py", op_library=build_library(EXAMPLES / "native/nms.c")
        )


@pytest.mark.parametrize(
    ("infer", "message"),
    [("", "must set the dtype and rank of output 0"), ('return "wrong"', "(Op): wrong")],
)
def test_a_shape_function_can_fail_the_build(infer, message):
    assert message in build_onnx(GRAPH, op_library=library(infer=infer), status=255)
