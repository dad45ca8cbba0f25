"""Sessions, and the one pool of threads that all models share."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ge.rt2 import Error, Model
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import run

WEIGHTS = random(512, 512)
DENSE = "(float[N,512] x) => (y) { p = MatMul(x, w)  y = Softmax(p) }"


def dense():
    return compile_model(onnx_model(DENSE, {"w": WEIGHTS / 20}))


def test_the_memory_of_a_large_output_is_used_again_only_once_it_is_freed():
    model = compile_model(onnx_model("(float[N] x) => (y) { y = Neg(x) }"))
    x = random(1 << 20)
    (first,), (second,) = model.run({"x": x}), model.run({"x": x + 1})
    address = second.ctypes.data
    del second
    (shorter,) = model.run({"x": x[:700_000] + 2})
    assert shorter.ctypes.data == address
    del model
    gc.collect()
    assert_outputs([first, shorter], [-x, -(x[:700_000] + 2)], rtol=0, atol=0)


def test_a_session_gives_the_models_answers_and_outlives_it():
    model = dense()
    session = model.session()
    feeds = [{"x": random(rows, 512)} for rows in (70, 1, 70)]
    expected = [model.run(feed) for feed in feeds]
    del model
    gc.collect()
    with pytest.raises(Error, match="input 'x' is missing"):
        session.run({})
    for feed, outputs in zip(feeds, expected, strict=True):
        assert_outputs(session.run(feed), outputs)
    assert_outputs([y.numpy() for y in session.run_on_device(feeds[0])], expected[0])


def test_a_session_refuses_two_runs_at_once():
    model, feeds = dense(), {"x": random(300, 512)}
    session, (expected,) = model.session(), model.run(feeds)
    refused = threading.Event()

    def run_until_refused(_):
        for _ in range(5000):
            if refused.is_set():
                break
            try:
                assert np.array_equal(session.run(feeds)[0], expected)
            except Error as error:
                assert "open a session for each thread" in str(error)
                refused.set()

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(run_until_refused, range(2)))
    assert refused.is_set()
    assert np.array_equal(session.run(feeds)[0], expected)


def test_answers_do_not_depend_on_who_else_runs():
    dense()
    model, feeds = Model("model.om", threads=4), {"x": random(100, 512)}
    (alone,) = model.run(feeds)
    with ThreadPoolExecutor(6) as threads:
        for (y,) in threads.map(model.run, [feeds] * 60):
            assert np.array_equal(y, alone)


def test_scratch_memory_limits_the_workers_and_not_the_run():
    dense()
    feeds = {"x": random(300, 512)}

    def fits(threads, limit):
        try:
            Model("model.om", threads, "cpu", memory_limit=limit).run(feeds)
        except Error:
            return False
        return True

    least = next(limit for limit in range(1 << 19, 1 << 23, 1 << 16) if fits(1, limit))
    assert fits(8, least)


def test_twelve_models_and_the_compiler_add_no_more_threads_than_cpus(monkeypatch):
    monkeypatch.delenv("RT2_THREADS", raising=False)
    dense()
    script = """if True:
        import os, numpy as np
        from ge import offline_compile
        from ge.graph import Graph
        from ge.rt2 import Model
        before = set(os.listdir("/proc/self/task"))
        offline_compile.build_initialize({})
        offline_compile.build_model(Graph.from_onnx("model.onnx"), {})
        models = [Model("model.om", device="cpu") for _ in range(12)]
        for model in models:
            model.run({"x": np.ones((200, 512), "f")})
        print(len(set(os.listdir("/proc/self/task")) - before))
    """
    assert int(run(sys.executable, "-c", script).split()[-1]) <= len(os.sched_getaffinity(0))
