"""Ctrl-C, and exit beside threads that are at work."""

import sys
import textwrap

import numpy as np
import pytest
from pass_engine.pass_files import HEADER, rule
from support.custom_ops import build_library, write_ops
from support.models import compile_model, onnx_model, save
from support.programs import ROOT, atc, run, write

LOOP = """(int64 n, float[2] x) => (y) {
    y = Loop(n, yes, x) <body = turn (int64 i, bool go, float[2] a) => (bool more, float[2] b) {
        b = Neg(a)
        more = Identity(go)
    }>
}"""
PYTHON_OP = """
import time

@register_op(op_type="Slow")
def meta(x: TensorDesc) -> TensorDesc:
    return x

@register_op_impl(op_type="Slow")
class Slow:
    def execute(self, x: Tensor) -> None:
        get_execute_ctx().malloc_output_tensor(0, x.shape, x.format, x.data_type)
        time.sleep(x.shape_size / 10_000)
"""
PRELUDE = """
import os, resource, signal, sys, threading, time
import numpy as np
from ge import offline_compile
from ge.ge_global import GeApi
from ge.graph import Graph, Tensor
from ge.rt2 import Model
from ge.session import Session

resource.setrlimit(resource.RLIMIT_CPU, (30, 30))  # Ends work that was not stopped.
offline_compile.build_initialize({"export_compile_stat": "0"})
GeApi.ge_initialize({"export_compile_stat": "0"})

def imported():
    return Graph.from_onnx("model.onnx")

def interrupted(work, handler=signal.default_int_handler):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        work()
    except KeyboardInterrupt:
        print("stopped")

def exit_beside(work):
    started = threading.Semaphore(0)
    def repeat():
        started.release()
        while True:
            work()
    for _ in range(3):
        threading.Thread(target=repeat, daemon=True).start()
        started.acquire()
    time.sleep(0.1)
"""


def python(script, **options):
    return run(sys.executable, "-c", PRELUDE + textwrap.dedent(script), **options)


def compile_loop():
    compile_model(onnx_model(LOOP, {"yes": np.array(True)}))


def compile_python_op():
    source = save(onnx_model("(float[N] x) => (y) { y = example.Slow(x) }"))
    ops = write_ops(PYTHON_OP)
    atc(f"--model={source}", "--output=model", f"--py_op_path={ops}", "--allow_python_runtime")
    return {"ASCEND_CUSTOM_OPP_PATH": ops}


def test_ctrl_c_stops_a_loop_and_the_next_run_is_right():
    compile_loop()
    script = """
        model, session = Model("model.om"), Session()
        session.add_graph(0, imported())
        x = np.float32([1, 2])
        for run in [
            lambda n: model.run({"n": n, "x": x})[0],
            lambda n: model.run_on_device({"n": n, "x": x})[0].numpy(),
            lambda n: session.run_graph(0, [Tensor(np.array(n)), Tensor(x)])[0].numpy(),
        ]:
            run(0)
            interrupted(lambda: run(1 << 60))
            print(run(3))
    """
    assert python(script) == "stopped\n[-1. -2.]\n" * 3


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_single_long_product(threads):
    """It has 1e13 multiplications, of zeros that take no memory."""
    text = "(float[B,1,N,K] a, float[1,B,K,N] b) => (y) { y = MatMul(a, b) }"
    compile_model(onnx_model(text))
    script = f"""
        model = Model("model.om", threads={threads}, device="cpu", memory_limit=1 << 40)
        def product(b, n, k):
            x = np.zeros((b, 1, n, k), "f")
            return model.run(dict(a=x, b=x.reshape(1, b, k, n)))[0].shape
        interrupted(lambda: product(64, 256, 1 << 15))
        print(product(2, 300, 300))
    """
    assert python(script) == "stopped\n(2, 2, 300, 300)\n"


@pytest.mark.parametrize(
    ("dtype", "node"),
    [("float", "MaxPool<kernel_shape = [300, 300]>(x)"), ("int64", "MatMul(x, x)")],
)
def test_ctrl_c_stops_a_single_long_step_of_another_kind(dtype, node):
    compile_model(onnx_model(f"({dtype}[1,1,N,N] x) => (y) {{ y = {node} }}"))
    script = """
        model = Model("model.om", threads=1, device="cpu")
        interrupted(lambda: model.run({"x": np.zeros((1, 1, 6000, 6000), model.inputs[0].dtype)}))
    """
    assert python(script) == "stopped\n"


def test_a_handler_that_returns_lets_the_run_go_on():
    compile_loop()
    script = """
        model = Model("model.om")
        def handler(*_):
            print(model.run({"n": 1, "x": [1, 2]})[0])
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        interrupted(lambda: model.run({"n": 1 << 60, "x": [1, 2]}), handler)
    """
    assert python(script) == "[-1. -2.]\nstopped\n"


def test_ctrl_c_in_a_python_op_is_not_the_ops_failure():
    script = """
        model = Model("model.om", allow_python_runtime=True)
        interrupted(lambda: model.run({"x": np.zeros(600_000, "f")}))
        print(model.run({"x": [1.0]})[0].shape)
    """
    assert python(script, env=compile_python_op()) == "stopped\n(1,)\n"


def test_ctrl_c_stops_a_compile_in_a_pass_and_in_native_code():
    compile_loop()
    chain = " ".join(f"v{i + 1} = Softmax(v{i})" for i in range(100_000))
    save(onnx_model(f"(float[N,M] v0) => (v100000) {{ {chain} }}"), "long.onnx")
    script = """
        from ge.passes import FusionBasePass, PassStage, register_fusion_pass
        from ge.pyatc import main
        interrupted(lambda: main(args=["--model=long.onnx", "--output=stopped"]))

        @register_fusion_pass(name="Slow", stage=PassStage.BEFORE_INFER_SHAPE)
        class Slow(FusionBasePass):
            def run(self, graph, context):
                time.sleep(60)

        interrupted(lambda: offline_compile.build_model(imported()))
        assert not os.path.exists("stopped.om")
    """
    assert python(script).splitlines().count("stopped") == 2


def test_ctrl_c_stops_the_comparison_of_a_rewrite():
    endless = LOOP.replace("int64 n, ", "").replace("y = Loop", "m = Neg(x) p = Neg(m) y = Loop")
    constants = {"yes": np.array(True), "n": np.array(1 << 60)}
    save(onnx_model(endless.replace("yes, x", "yes, p"), constants))
    write("passes.py", HEADER + rule("Cancel", "Neg(Neg(a))", "a"))
    script = """
        from ge.testing import check_rewrite
        from passes import Cancel
        interrupted(lambda: check_rewrite(Cancel, imported()))
    """
    assert python(script) == "stopped\n"


@pytest.mark.parametrize(
    "work",
    [
        "model.run({'n': 100, 'x': x})",
        "model.run({'n': 1 << 60, 'x': x})",
        "model.run({'n': 1, 'x': SlowToConvert()})",
        "Model('model.om')",
        "session.run_graph(0, [Tensor(np.array(100)), Tensor(x)])",
        "offline_compile.build_model(graph)",
    ],
)
def test_python_exits_beside_daemon_threads(work):
    compile_loop()
    script = f"""
        class SlowToConvert:
            def __array__(self, *_, **__):
                time.sleep(0.001)
                return x
        model, x, graph, session = Model("model.om"), np.float32([1, 2]), imported(), Session()
        session.add_graph(0, graph)
        exit_beside(lambda: {work})
    """
    assert python(script) == ""


def test_python_exits_beside_a_python_op():
    script = """
        model = Model("model.om", allow_python_runtime=True)
        exit_beside(lambda: model.run({"x": [1.0]}))
    """
    assert python(script, env=compile_python_op()) == ""


def test_static_objects_outlive_the_runs_of_daemon_threads():
    source = """
        #include <unistd.h>
        #include <cstdlib>
        #include "omkit_op.h"
        static volatile bool destroyed;
        static struct Table { ~Table() { destroyed = true; usleep(200000); } } table;
        static const char* Infer(OmkitCall* call) { call->outputs[0] = call->inputs[0]; return 0; }
        static const char* Run(OmkitCall*) { usleep(2000); if (destroyed) abort(); return 0; }
        const OmkitOp* omkit_ops_v1() {
          static const OmkitOp ops[] = {{"Look", {"x"}, {"y"}, {}, Infer, Run}, {}};
          return ops;
        }
    """
    library = build_library(write("ops.cc", source), compiler="c++")
    chain = " ".join(f"v{i + 1} = example.Look(v{i})" for i in range(500))
    source = save(onnx_model(f"(float[1] v0) => (v500) {{ {chain} }}"))
    atc(f"--model={source}", "--output=model", f"--op_library={library}")
    script = """
        model = Model("model.om", allow_embedded_code=True)
        exit_beside(lambda: model.run({"v0": [1.0]}))
    """
    assert python(script) == ""


@pytest.mark.parametrize("python_op", [False, True])
def test_a_cpp_program_exits_beside_runs_of_a_static_model(python_op):
    if python_op:
        env = compile_python_op()
    else:
        env = {}
        compile_model(onnx_model("(float[N] x) => (y) { y = Tanh(x) }"))
    assert run(ROOT / "build/bin/rt2_exit_beside_runs", "model.om", env=env) == "runs went on\n"
