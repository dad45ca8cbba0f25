"""The way out: ops that call Python when the model runs."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from ge import rt2
from ge.custom_op import (
    AnnotatedKernelLaunchInfo,
    OpBackend,
    get_compile_platform_info,
    get_declare_launch_args_ctx,
    get_execute_ctx,
    register_kernel,
    register_op,
    register_op_body,
    register_op_impl,
    unregister_op,
)
from ge.error import GeError
from ge.runtime import StorageShape, Tensor, TensorDesc
from support.custom_ops import build, build_library, write_ops
from support.models import assert_outputs, onnx_model, random, save
from support.programs import atc, omrun, write

X = random(5)
HELPER = """
def floats(tensor):
    return np.ctypeslib.as_array((ctypes.c_float * tensor.shape_size).from_address(tensor.addr))
"""
PROTOTYPE = """
@register_op(op_type="Gain")
def meta(x: TensorDesc, *, gain: float = 2.0) -> TensorDesc:
    return TensorDesc([len(range(x.shape.origin_shape.dims[0]))], x.data_type)
"""
NATIVE_PROTOTYPE = """
#include "omkit_op.h"
static const char* Infer(OmkitCall* call) { call->outputs[0] = call->inputs[0]; return 0; }
const OmkitOp* omkit_ops_v1(void) {
  static const OmkitOp ops[] = {{"Gain", {"x"}, {"y"}, {"gain: float = 2"}, Infer}, {0}};
  return ops;
}
"""
EXECUTE = """
@register_op_impl(op_type="Gain")
class Gain:
    def execute(self, x: Tensor, *, gain: float) -> None:
        y = get_execute_ctx().malloc_output_tensor(0, x.shape, x.format, x.data_type)
        floats(y)[:] = gain * floats(x)
"""
LEGACY = """
@register_op_impl(op_type="Gain")
class Gain:
    def execute(self, ctx):
        x = ctx.get_input_tensor(0)
        y = ctx.malloc_output_tensor(0, x.shape, x.format, x.data_type)
        floats(y)[:] = ctx.get_attrs().get_float(0) * floats(x)
"""
BODY = """
@register_op_body(op_type="Gain")
def body(x, *, gain):
    return np.array([value * gain for value in x.tolist()])
"""
MODEL = onnx_model("(float[N] x) => (y) { h = example.Gain<gain=3.0>(x) y = Neg(h) }")


@pytest.mark.parametrize(
    ("prototype", "implementation"),
    [(PROTOTYPE, EXECUTE), (PROTOTYPE, LEGACY), (PROTOTYPE, BODY), ("", EXECUTE)],
    ids=["execute", "legacy", "body", "native prototype"],
)
def test_omrun_calls_python_with_consent(prototype, implementation):
    write_ops(HELPER + prototype + implementation)
    flags = [f"--model={save(MODEL)}", "--output=m", "--py_op_path=ops.py"]
    if not prototype:
        flags.append(f"--op_library={build_library(write('ops.c', NATIVE_PROTOTYPE))}")
    refusal = atc(*flags, status=255)
    assert "--allow_python_runtime" in refusal and "ops.py:" in refusal
    atc(*flags, "--allow_python_runtime", "--verify")

    np.savez("x.npz", x=X)
    run = ["m.om", "--inputs=x.npz", "--outputs=y.npz", "--allow_embedded_code"]
    env = {"ASCEND_CUSTOM_OPP_PATH": "ops.py"}
    refusal = omrun(*run, env=env | {"LD_DEBUG": "files"}, status=255)
    assert "the model calls Python for Gain" in refusal and "libge_compiler" not in refusal
    assert "ASCEND_CUSTOM_OPP_PATH" in omrun(*run, "--allow_python_runtime", status=255)
    omrun(*run, "--allow_python_runtime", env=env)
    assert_outputs(np.load("y.npz").values(), [-3 * X])


def test_a_changed_prototype_is_refused_at_load():
    write_ops(HELPER + PROTOTYPE + EXECUTE)
    atc(f"--model={save(MODEL)}", "--output=m", "--py_op_path=ops.py", "--allow_python_runtime")
    write_ops(HELPER + PROTOTYPE.replace("2.0", "4.0") + EXECUTE)
    env = {"ASCEND_CUSTOM_OPP_PATH": "ops.py"}
    assert "build the model again" in omrun("m.om", "--allow_python_runtime", env=env, status=255)


def test_an_implementation_is_checked_against_a_native_prototype():
    write_ops(HELPER + EXECUTE.replace("gain: float", "loss: float"))
    library = build_library(write("ops.c", NATIVE_PROTOTYPE))
    flags = [
        f"--model={save(MODEL)}",
        "--output=m",
        "--py_op_path=ops.py",
        f"--op_library={library}",
    ]
    assert "its parameters must be (self, x, *, gain)" in atc(*flags, status=255)


def floats(tensor):
    return np.ctypeslib.as_array((ctypes.c_float * tensor.shape_size).from_address(tensor.addr))


def build_op(cls, body="y = Op(x) return y", **options):
    @register_op(op_type="Op")
    def meta(x: TensorDesc) -> TensorDesc:
        return x

    register_op_impl(op_type="Op")(cls)
    return build(f"graph g(x: float32[5]) {{ {body} }}", allow_python_runtime=1, **options)


def test_a_model_keeps_its_op_after_it_is_unregistered():
    kept = []

    class Counter:
        calls = 0

        @register_kernel(backend=OpBackend.HOST)
        def execute(self, x: Tensor) -> None:
            self.calls += 1
            context = get_execute_ctx()
            floats(context.malloc_output_tensor(0, x.shape, x.format, x.data_type))[:] = self.calls
            kept[:] = x, context

        @register_kernel(backend=OpBackend.DEVICE)
        def execute(self, x: Tensor) -> None:  # noqa: F811
            raise AssertionError

    model = build_op(Counter)
    unregister_op("Op")
    assert [model.run({"x": X})[0][0] for _ in range(2)] == [1, 2]
    for use in (lambda: kept[0].addr, kept[1].get_stream, get_execute_ctx):
        with pytest.raises(RuntimeError, match=r"expired|only inside"):
            use()


def test_ops_with_effects_are_not_folded_merged_or_removed():
    seen = []

    class Spy:
        def execute(self, x):
            seen.append(float(floats(x)[0]))
            get_execute_ctx().make_output_ref_input(0, 0)

    body = "a = Op(float32[1]{7}) b = Op(x) c = Op(x) d = Op(float32[1]{9}) return c"
    model = build_op(Spy, body)
    assert not seen
    assert_outputs(model.run({"x": X}), [X])
    assert seen == [7, X[0], X[0], 9]


def test_an_execute_may_overwrite_an_input():
    @register_op(op_type="Bump", mutates_args=("x",))
    def meta(x: TensorDesc) -> TensorDesc:
        return x

    @register_op_impl(op_type="Bump")
    class Bump:
        def execute(self, x):
            if x.size:
                floats(x)[:] += 1

    model = build("graph g(x: float32[N]) { y = Bump(x) return x, y }", allow_python_runtime=1)
    for x in (X, X[:0]):
        assert_outputs(model.run({"x": x}), [x, x + 1])


def test_an_op_with_no_outputs_runs():
    seen = []

    @register_op(op_type="Note")
    def meta(x: TensorDesc) -> None:
        pass

    @register_op_impl(op_type="Note")
    class Note:
        def execute(self, x):
            seen.append(floats(x).copy())

    model = build("graph g(x: float32[N]) { y = Neg(x) Note(y) return x }", allow_python_runtime=1)
    model.run({"x": X})
    assert_outputs(seen, [-X])


def allocate(x, dims):
    get_execute_ctx().malloc_output_tensor(0, StorageShape(dims), x.format, x.data_type)


@pytest.mark.parametrize(
    ("execute", "message"),
    [
        (lambda self, x: 1 / 0, "ZeroDivisionError"),
        (lambda self, x: None, "output 0 has no memory"),
        (lambda self, x: x, "must return None"),
        (lambda self, x: allocate(x, [6]), r"asked for as DT_FLOAT\[6\]"),
        (lambda self, x: allocate(x, [4]), r"float32\[4\], but the model expects float32\[5\]"),
    ],
)
def test_a_faulty_execute_fails_the_run(execute, message):
    model = build_op(type("Faulty", (), {"execute": execute}))
    with pytest.raises(rt2.Error, match=message):
        model.run({"x": X})


def launcher(stream_offset=0, input_index=0):
    class Launcher:
        def compile(self, x, y):
            self.name = f"add_{get_compile_platform_info().get_soc_version()}"

        def declare_launch_args(self, x: Tensor, y: Tensor) -> None:
            context = get_declare_launch_args_ctx()
            arguments = context.create_kernel_args()
            arguments.append_input(input_index, x)
            arguments.append_output(0, y)
            arguments.append_workspace(context.malloc_workspace(64))
            arguments.append_scalar(y.shape_size)
            stream = context.get_stream_id() + stream_offset
            info = AnnotatedKernelLaunchInfo(
                kernel_name=self.name, kernel_bin=b"\x7fELF", block_dim=8, stream_id=stream
            )
            context.add_launch(info, arguments)

    return Launcher


@pytest.mark.parametrize(
    ("cls", "message"),
    [
        (launcher(), "launches the NPU binary 'add_Ascend910B', so the device 'cpu' cannot run it"),
        (launcher(stream_offset=1), "ValueError: stream_id must be"),
        (launcher(input_index=1), "IndexError: there is no input 1"),
    ],
)
def test_a_launch_is_checked_and_then_refused_by_name(cls, message):
    with pytest.raises(GeError, match=message):
        build_op(cls, soc_version="Ascend910B")
    assert not Path("model.om").exists()


def test_a_body_keeps_python_out_of_a_model_that_may_use_it():
    register_op_body(op_type="Op")(lambda x: x + 1)
    build_op(launcher(), soc_version="Ascend910B")
    assert_outputs(rt2.Model("model.om").run({"x": X}), [X + 1])
