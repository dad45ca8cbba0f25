"""A file that is overwritten while in use gives its old contents or an error.

Each case runs in a process of its own, since the failure would be a signal.
"""

import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx
import pytest
from ge.rt2 import Model
from support.models import compile_model, onnx_model, save
from support.programs import atc, run, write

PRELUDE = """
import fcntl, os, resource, shutil, signal, subprocess, threading, time
import numpy as np
from ge.rt2 import Error, Model

def answer(model):
    try:
        return model.run({"x": np.ones((1, 4), "f")})[0].mean()
    except Error as error:
        return error

def is_mapped():
    return "model.om" in open("/proc/self/maps").read()

def overwrite():
    subprocess.run(["cp", "new.om", "model.om"], check=True, timeout=30)
"""


def product(weight, columns=1 << 16):
    weights = {"w": np.full((4, columns), weight, np.float32)}
    return onnx_model("(float[1,4] x) => (y) { y = MatMul(x, w) }", weights)


def printed(script, columns=1 << 16):
    """What a script prints beside model.om, whose answer is 4, and new.om, whose answer is 20."""
    compile_model(product(5, columns))
    Path("model.om").rename("new.om")
    compile_model(product(1, columns))
    return run(sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script)).strip()


@pytest.mark.parametrize(("columns", "mapped"), [(64, False), (1 << 16, True)])
def test_a_model_keeps_its_answers(columns, mapped):
    script = """
        for number in (signal.SIGIO, signal.SIGURG):
            signal.signal(number, lambda *_: print("signalled"))
        first, second = Model("model.om"), Model("model.om")
        print(is_mapped())
        os.chmod("model.om", 0o600)
        overwrite()
        print(answer(first), answer(second), answer(third := Model("model.om")))
        os.truncate("model.om", 0)
        print(answer(first), answer(third), is_mapped())
    """
    assert printed(script, columns) == f"{mapped}\n4.0 4.0 20.0\n4.0 20.0 False"


def test_runs_in_progress_are_not_disturbed():
    script = """
        seen = set()
        for _ in range(20):
            shutil.copy("new.om", "model.om")
            model = Model("model.om", threads=2)
            writer = threading.Thread(target=os.truncate, args=("model.om", 0))
            writer.start()
            while writer.is_alive():
                seen.add(answer(model))
            seen.add(answer(model))
        print(*seen)
    """
    assert printed(script) == "20.0"


def test_a_file_that_is_open_for_writing_is_read():
    script = """
        with open("model.om", "r+b") as file:
            model = Model("model.om")
            file.write(open("new.om", "rb").read())
        print(answer(model), is_mapped())
    """
    assert printed(script) == "4.0 False"


@pytest.mark.parametrize("parent", ["os.wait(); print(answer(model))", "print(answer(model))"])
@pytest.mark.parametrize("child", ["assert is_mapped()", "os.closerange(3, 1000)"])
def test_a_forked_child_keeps_its_answers(parent, child):
    script = f"""
        model = Model("model.om")
        if os.fork() == 0:
            {child}
            overwrite()
            os.write(1, b"%.1f " % answer(model))
            os._exit(0)
        {parent}
    """
    assert printed(script).split() == ["4.0", "4.0"]


def test_an_unloaded_model_holds_nothing():
    script = """
        before = os.listdir("/proc/self/fd")
        Model("model.om")
        os.close(os.open("model.om", os.O_WRONLY | os.O_NONBLOCK))
        print(os.listdir("/proc/self/fd") == before)
    """
    assert printed(script) == "True"


NO_ROOM_FOR_A_COPY = """
def overwrite_without_room(path):
    import os, resource
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 19), limits[1]))
    os.truncate(path, 0)
    resource.setrlimit(resource.RLIMIT_AS, limits)
"""


def test_without_room_for_a_copy_the_model_fails():
    script = 'model = Model("model.om"); overwrite_without_room("model.om"); print(answer(model))'
    assert "'model.om' was overwritten while in use" in printed(NO_ROOM_FOR_A_COPY + script)


def test_a_lease_that_was_taken_away_makes_the_model_fail():
    """As the kernel takes it from a process that stays stopped."""
    script = """
        model = Model("model.om")
        for number in range(3, 20):
            if os.path.realpath(f"/proc/self/fd/{number}").endswith("model.om"):
                fcntl.fcntl(number, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        os.truncate("model.om", 0)
        print(answer(model))
    """
    assert "'model.om' was overwritten while in use" in printed(script)


def compile_while(action, **options):
    write(
        "writer.py",
        NO_ROOM_FOR_A_COPY
        + f"""
import os, shutil
from ge.passes import FusionBasePass, PassStage, register_fusion_pass

@register_fusion_pass(name="Writer", stage=PassStage.BEFORE_INFER_SHAPE)
class Writer(FusionBasePass):
    def run(self, graph, context):
        {action}
""",
    )
    return atc("--model=model.onnx", "--output=model", "--py_pass_path=writer.py", **options)


@pytest.mark.parametrize("file", ["model.onnx", "weights"])
@pytest.mark.parametrize("action", ["shutil.copyfile('new/{0}', '{0}')", "os.truncate('{0}', 0)"])
def test_a_compile_keeps_the_source_that_it_opened(file, action):
    Path("new").mkdir()
    for folder, weight in [("new", 5), (".", 1)]:
        external = {"save_as_external_data": file == "weights", "location": "weights"}
        onnx.save(product(weight), f"{folder}/model.onnx", **external)
    compile_while(action.format(file))
    assert (Model("model.om").run({"x": np.ones((1, 4), "f")})[0] == 4).all()


def test_a_compile_that_has_lost_its_source_writes_nothing():
    save(product(1))
    message = compile_while("overwrite_without_room('model.onnx')", status=255)
    assert "'model.onnx' was overwritten while in use" in message
    assert not Path("model.om").exists()


def test_a_loaded_graph_keeps_its_weights():
    script = """
        from ge.es import GraphBuilder
        from ge.graph import Graph
        builder = GraphBuilder()
        weight = builder.create_const(np.ones(1 << 18, "f"))
        builder.build_and_reset([builder.create_input(0) + weight]).save_to_air("g.air")
        graph = Graph()
        graph.load_from_air("g.air")
        os.truncate("g.air", 0)
        (const,) = [node for node in graph.get_all_nodes() if node.type == "Const"]
        print(const.get_attr("value").numpy().sum())
    """
    assert run(sys.executable, "-c", PRELUDE + textwrap.dedent(script)) == "262144.0\n"


def test_a_weight_that_was_lost_cannot_be_read():
    script = """
        from ge.error import GeError
        from ge.graph import Graph
        graph = Graph.from_onnx("model.onnx")
        (const,) = [node for node in graph.get_all_nodes() if node.type == "Const"]
        weight = const.get_attr("value")
        overwrite_without_room("model.onnx")
        for read in (weight.numpy, weight.get_data):
            try:
                read()
            except GeError as error:
                print(error)
    """
    save(product(1))
    output = run(sys.executable, "-c", NO_ROOM_FOR_A_COPY + textwrap.dedent(script))
    assert output.count("'model.onnx' was overwritten while in use") == 2
