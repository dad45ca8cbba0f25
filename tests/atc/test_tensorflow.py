"""--framework=3 with no TensorFlow; tests/bench/tensorflow_graphs.py checks the converter."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Model
from support.models import assert_outputs, onnx_model, save
from support.programs import BIN, atc, run, write

FLAGS = ["--framework=3", "--model=graph.pb", "--output=m"]
# A Python that answers in the converter's place.
PYTHON = f"""\
    #!{sys.executable}
    import os, shutil, sys
    if "-S" in sys.argv:
        os.write(1, "\\0".join(["", sys.argv[0], "3.11", "311", "none"]).encode())
        sys.exit()
    graph, onnx, *names = sys.argv[5:]
    open("names.txt", "w").write(" ".join(names))
    shutil.copyfile("converted.onnx", onnx)
    os.write(1, b"\\0")
    """


def with_tensorflow(source):
    write("graph.pb", "a graph")
    return {"PYTHONPATH": write("site/tensorflow.py", source).parent.absolute()}


@pytest.mark.parametrize("program", ["atc", "pyatc"])
def test_the_error_gives_the_install_line(program):
    env = with_tensorflow("print('noise')\nraise ModuleNotFoundError('no tensorflow')")
    printed = run(BIN / program, *FLAGS, env=env, status=255)
    assert f"install it with: {Path(sys.executable).parent}/python" in printed
    assert " -m pip install tensorflow tf2onnx" in printed
    assert "noise" not in printed


def test_a_crash_is_reported():
    env = with_tensorflow("import os\nos.kill(os.getpid(), 9)")
    assert "TensorFlow crashed or was killed" in atc(*FLAGS, env=env, status=255)


def test_what_is_no_graph_file_is_refused_before_tensorflow_starts():
    assert "graph.pb" in atc(*FLAGS, status=255)
    Path("graph.pb").mkdir()
    assert "tf2onnx.convert --saved-model" in atc(*FLAGS, status=255)


def test_the_converter_is_told_the_names_and_images_are_channels_last():
    model = onnx_model("(float[N, 2, 4, 3] image) => (y) { y = Neg(image) }")
    model.graph.node[0].output[0] = model.graph.output[0].name = "net/y:0"
    save(model, "converted.onnx")
    write("graph.pb", "a graph")
    write("aipp.cfg", "aipp_op { input_format: RGB888_U8 }")
    write("python", PYTHON).chmod(0o755)
    env = {"ATC_PYTHON": Path("python").absolute()}
    names = ["--input_shape=image:1~2,2,4,3", "--out_nodes=net/y:0", "--output_type=net/y:0:FP16"]
    atc(*FLAGS, *names, "--insert_op_conf=aipp.cfg", env=env)
    assert Path("names.txt").read_text() == "input=image:-1,2,4,3 output=net/y:0"
    image = np.arange(24, dtype=np.uint8).reshape(1, 2, 4, 3)
    assert_outputs(Model("m.om").run({"image": image}), [-image.astype(np.float16)])
    assert "the model" in atc(*FLAGS, "--export_onnx=graph.pb", env=env, status=255)
    assert Path("graph.pb").read_text() == "a graph"
