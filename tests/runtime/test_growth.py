"""What a long-lived process keeps must not grow with the shapes or the threads that it is given."""

import os
import sys

import numpy as np
from ge import _bridge
from ge.es import GraphBuilder
from ge.es.all import MatMul
from ge.ge_global import GeApi
from ge.graph import Tensor
from ge.rt2 import Model
from ge.session import Session
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import run


def test_a_session_keeps_the_shapes_that_it_used_last(monkeypatch, request):
    GeApi.ge_initialize({"export_compile_stat": "0"})
    request.addfinalizer(GeApi.ge_finalize)
    compiles, compile_graph = [], _bridge.OmFile
    monkeypatch.setattr(_bridge, "OmFile", lambda *a: compiles.append(1) or compile_graph(*a))
    builder, weights, session = GraphBuilder(), random(8, 8), Session()
    product = MatMul(builder.create_input(0), builder.create_const(weights))
    session.add_graph(0, builder.build_and_reset([product]))

    def compiles_for(*row_counts):
        compiles.clear()
        for x in (random(rows, 8) for rows in row_counts):
            assert_outputs([session.run_graph(0, [Tensor(x)])[0].numpy()], [x @ weights])
        return len(compiles)

    assert compiles_for(*[rows for other in range(2, 14) for rows in (1, other)]) == 13
    assert compiles_for(1, *range(7, 14)) == 0
    assert compiles_for(2) == 1


def test_threads_far_above_the_cpus_are_not_started():
    compile_model(onnx_model("(float[N,N] x) => (y) { y = MatMul(x, x) }"))
    script = """if True:
        import os, numpy as np
        from ge.rt2 import Model
        before = len(os.listdir("/proc/self/task"))
        model = Model("model.om", threads=1024, device="cpu")
        model.run({"x": np.ones((600, 600), "f")})
        print(len(os.listdir("/proc/self/task")) - before)
    """
    most = max(8, len(os.sched_getaffinity(0)))
    assert 0 < int(run(sys.executable, "-c", script)) < most
    # Nor do they get scratch memory, which a run is charged for.
    model = Model("model.om", threads=1024, device="cpu", memory_limit=(4 + most) << 20)
    assert (model.run({"x": np.ones((600, 600), "f")})[0] == 600).all()
