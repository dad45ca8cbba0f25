"""Hits where they are due."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from support.caching import (
    build,
    build_and_compare,
    command,
    machine,
    make_project,
    pass_source,
    save_model,
)
from support.models import onnx_model, save
from support.programs import atc, run, write

ORDINARY_MODULE = """
    import collections, dataclasses, enum, inspect, json, logging, random, re, typing, warnings
    from pathlib import Path
    import numpy as np
    import _helper, shared

    logging.basicConfig(level=logging.INFO)

    @dataclasses.dataclass
    class Settings:
        scale: float

    ROOT = Path(__file__).resolve().parent.parent
    SETTINGS = Settings(**json.loads((ROOT / "settings.json").read_text()))
    """
ORDINARY_HOOK = """
    logging.getLogger(__name__).info("tuning")
    warnings.warn("careful")
    print("to the console")
    sys.stdout.buffer.write(b"as bytes\\n")
    random.seed(1)
    np.random.seed(1)
    noise = random.random() + np.random.rand() + np.random.default_rng(1).random()
    tables = [path.read_text() for path in (ROOT / "tables").glob("*.txt") if path.is_file()]
    value = [SETTINGS, float(np.linalg.norm(np.eye(2))), float(noise), tables, _helper.V, shared.V]
    """
ORDINARY = {
    "passes/tune.py": pass_source(ORDINARY_HOOK, ORDINARY_MODULE),
    "passes/_helper.py": "V = 1",
    "lib/shared.py": "V = 2",
    "settings.json": '{"scale": 2.0}',
    "tables/a.txt": "1",
}
SIMPLE = {"passes/tune.py": pass_source("value = 1")}

OP = """
    import faulthandler
    import numpy as np
    from ge.custom_op import register_op, register_op_body
    from ge.runtime import TensorDesc

    @register_op(op_type="Twice")
    def twice(x: TensorDesc) -> TensorDesc:
        faulthandler.dump_traceback(all_threads=False)
        return TensorDesc(x.shape, x.data_type)

    @register_op_body(op_type="Twice")
    def body(x):
        return np.tanh(x) * float(open("factor.txt").read())
    """


def save_op_model(nodes="y = my.Twice(x)", size=4):
    save(onnx_model(f"(float[{size}] x) => (y) {{ {nodes} }}"))


def test_an_ordinary_pass_hits_in_another_checkout_under_another_user():
    make_project(ORDINARY, "first")
    cache = f"--cache_dir={Path('cache').absolute()}"
    first = build_and_compare(cache, cwd="first", env={"PYTHONPATH": Path("first/lib").absolute()})
    second = Path("other/place/for it").absolute()
    shutil.move("first", second)
    moved = build(cache, cwd=second, env=machine("guest") | {"PYTHONPATH": second / "lib"})
    assert moved.assert_all_hits().om == first.om
    for text in ("tuning", "UserWarning: careful", "to the console", "as bytes"):
        assert first.output.count(text) == moved.output.count(text) == 1


def test_a_warm_build_starts_no_process_and_loads_no_libcurl():
    make_project(SIMPLE)
    assert build().loaded_python
    run("strace", "-f", "-o", "calls.txt", "-e", "trace=process,openat", *command())
    calls = Path("calls.txt").read_text().splitlines()
    assert sum("execve(" in call for call in calls) == 1
    assert not [call for call in calls if "fork(" in call or "SIGCHLD" in call]
    assert not [call for call in calls if "libpython" in call and "O_NONBLOCK" not in call]
    assert not [call for call in calls if "libcurl" in call]


def test_retrained_weights_that_no_pass_read_hit():
    make_project(SIMPLE)
    first = build()
    save_model(seed=1)
    assert build_and_compare().assert_all_hits().om != first.om


def test_undoing_an_edit_hits_again():
    make_project({"passes/tune.py": pass_source("value = open('data.txt').read()")})
    for text in ("1", "2"):
        write("data.txt", text)
        build()
    write("data.txt", "1")
    build_and_compare().assert_all_hits()


def test_infer_results_and_traced_bodies_hit_across_models_and_follow_their_reads():
    make_project({"ops/twice.py": OP, "factor.txt": "2"})
    save_op_model()
    build("--py_op_path=ops")
    save_op_model("h = Relu(x)  g = my.Twice(h)  y = my.Twice(g)")
    second = build_and_compare("--py_op_path=ops").assert_all_hits()
    write("factor.txt", "3")
    changed = build_and_compare("--py_op_path=ops")
    assert changed.om != second.om
    assert "factor.txt' changed" in changed.summary


@pytest.mark.parametrize(
    ("name", "shown"), [("twice.py", b"twice.py"), ("caf\udce9.py", rb"caf\udce9.py")]
)
def test_the_lines_of_a_body_name_its_file_and_not_its_folder(name, shown):
    make_project({f"first_folder/{name}": OP, "factor.txt": "2"})
    save_op_model()
    first = build("--py_op_path=first_folder")
    assert b" @ " + shown + b":" in first.om
    assert b"first_folder" not in first.om
    Path("first_folder").rename("moved")
    assert build_and_compare("--py_op_path=moved").assert_all_hits().om == first.om


def test_a_list_of_single_ops_is_one_build():
    make_project({"ops/twice.py": OP, "factor.txt": "2"})
    descs = [[{"format": "ND", "shape": [2] * rank, "type": "float"}] for rank in (1, 2, 3)]
    entries = [{"op": "Twice", "input_desc": desc, "output_desc": desc} for desc in descs]
    write("ops.json", json.dumps(entries))
    flags = ["--singleop=ops.json", "--output=out", "--py_op_path=ops"]
    assert "Cache: 0 hits" in atc(*flags)
    (line,) = re.findall("Cache: .*", atc(*flags))
    assert re.match(r"Cache: \d+ hits, 0 misses, [\d.]+ s saved", line)
    assert len(list(Path("out").glob("*.om"))) == 3


def test_a_build_of_hits_keeps_no_copy_of_the_graph_for_each_pass():
    chain = " ".join(f"t{i + 1} = Tanh(t{i})" for i in range(4000))
    idle = """
        from ge.passes import FusionBasePass, PassStage, register_fusion_pass
        for i in range(100):
            kind = type(f"P{i}", (FusionBasePass,), {"run": lambda self, graph, context: None})
            register_fusion_pass(name=f"P{i}", stage=PassStage.AFTER_INFER_SHAPE)(kind)
        """
    make_project({"passes/idle.py": idle})
    save(onnx_model(f"(float[4] t0) => (t4000) {{ {chain} }}"))

    def peak(*flags):
        measure = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); "
        measure += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
        return int(run(sys.executable, "-c", measure, *command(*flags)).split()[-1])

    build()
    assert peak() < peak("--cache_mode=off")
    build().assert_all_hits()


@pytest.mark.parametrize(
    "hook",
    [
        "import numpy as np; np.linalg.svd(np.fft.fft(np.eye(99)).real @ np.eye(99))\n"
        "np.datetime64('2020-01-02') + 1, np.loadtxt('data.txt'), np.random.RandomState(0).rand()",
        "import xml.etree.ElementTree as xml; value = xml.fromstring('<a/>').tag",
        "import scipy.linalg, scipy.signal; value = scipy.linalg.expm([[1.0]])",
        "import onnx; onnx.checker.check_model(onnx.helper.make_model(onnx.GraphProto(name='g')))",
        "import bisect, copy, csv, fractions, gzip, hashlib, heapq, pickle, statistics, struct\n"
        "value = hashlib.md5(gzip.compress(pickle.dumps(os.stat), mtime=0)).digest()",
        "import argparse, asyncio, configparser, shutil, subprocess, tempfile, uuid\n"
        "value = argparse.ArgumentParser().parse_args([])",
        "import datetime, time; value = datetime.datetime.fromtimestamp(0), time.gmtime(0)",
        "import concurrent.futures as f; sys.pool = f.ThreadPoolExecutor()\n"
        "value = sys.pool.submit(abs, 1).result()",
        "assert type(os.stat('data.txt')) is os.stat_result\n"
        "assert type(next(os.scandir('passes'))) is os.DirEntry\n"
        "assert os.access in os.supports_effective_ids\n"
        "exec('from time import *; timezone', {})\n"
        "import io; assert type(sys.stdout) is io.TextIOWrapper; value = sys.stdout.isatty()",
    ],
)
def test_ordinary_libraries_are_cacheable(hook):
    make_project({"passes/tune.py": pass_source("value = 0\n" + hook), "data.txt": "1"})
    first = build()
    assert build().assert_all_hits().om == first.om


def test_a_pass_depends_on_what_inference_told_it_about_an_op_that_it_built():
    sizing = OP.replace("TensorDesc(x.shape,", "TensorDesc([int(open('size.txt').read())],")
    hook = """
        source = graph.get_direct_nodes()[0]
        probe = graph.add_node("Twice", [(source, 0)])
        value = probe.get_output_desc(0).shape
        graph.remove_node(probe)
        """
    make_project({"ops/twice.py": sizing, "size.txt": "1", "passes/tune.py": pass_source(hook)})
    first = build("--py_op_path=ops")
    build("--py_op_path=ops").assert_all_hits()
    write("size.txt", "2")
    assert build_and_compare("--py_op_path=ops").om != first.om


def test_pyatc_and_atc_share_their_entries():
    hook = "import locale; value = locale.getlocale(), sys.argv, sys.orig_argv"
    make_project({"passes/tune.py": pass_source(hook)})
    first = build(program="pyatc", env={"LC_ALL": "C.UTF-8"})
    assert first.hooks == ["tune"]
    second = build(program="pyatc")
    assert (second.hooks, second.om) == ([], first.om)
    assert build_and_compare().assert_all_hits().om == first.om


def test_modes():
    make_project(SIMPLE)
    assert "Cache:" not in build("--cache_mode=off").output
    build("--cache_mode=readonly")
    assert not Path(".cache/atc").exists()
    build()
    build("--cache_mode=readonly").assert_all_hits()
    assert build("--cache_mode=refresh").hooks == ["tune"]


def test_loading_and_forgetting_many_plugins_takes_calls_in_proportion():
    count = """
import cProfile, glob, os, pstats, sys
from ge import _plugins
paths = sorted(glob.glob(os.path.abspath(sys.argv[1]) + "/*.py"))
with cProfile.Profile(builtins=False) as profile:
    for step in (_plugins.import_plugin, _plugins.forget):
        list(map(step, paths))
assert not [name for name in sys.modules if name.startswith("_ge_py_pass")]
print(pstats.Stats(profile).total_calls)
"""
    for size in (50, 200):
        for i in range(size):
            write(f"{size}/p{i}.py", "")
    few, many = (int(run(sys.executable, "-c", count, size)) for size in ("50", "200"))
    assert many < 5 * few
