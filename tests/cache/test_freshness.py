"""Build, change, build: the OM is that of a build with no cache."""

import os
import py_compile
import sys
import sysconfig
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.caching import build, build_and_compare, make_project, pass_source, save_model
from support.models import onnx_model
from support.programs import atc, run, write


def edit(path, text):
    return lambda: write(path, text)


def edit_unnoticed(path, text):
    """The same size and mtime, and bytecode of the old text that Python would take for fresh."""

    def change():
        before = os.stat(path)
        if path.endswith(".py"):
            py_compile.compile(path, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        write(path, text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert os.stat(path).st_size == before.st_size

    return change


def point(link, target):
    def change():
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target)

    return change


def archive(text):
    def change():
        with zipfile.ZipFile("lib.zip", "w") as file:
            file.writestr("helper.py", text)

    return change


def external_weights(value):
    def change():
        Path("other.data").unlink(missing_ok=True)
        model = onnx_model("() => (float[512] y) { y = Neg(w) }", {"w": np.full(512, value, "f")})
        onnx.save(model, "other.onnx", save_as_external_data=True, location="other.data")

    return change


def compiled(op):
    def change():
        onnx.save(onnx_model(f"(float[1] x) => (y) {{ y = {op}(x) }}"), "other.onnx")
        atc("--model=other.onnx", "--output=other")

    return change


@dataclass
class Case:
    hook: str
    change: Callable = lambda: None
    reason: str = ""  # What the console must say.
    module: str = ""
    files: dict = field(default_factory=dict)
    prepare: Callable = lambda: None
    env: tuple = ({}, {})  # Before and after, as are the flags.
    flags: tuple = ((), ())


def helper_case(hook, module="", path="passes/_helper.py", **more):
    name = Path(path).name
    return Case(hook, edit(path, "V = 2"), f"{name}' changed", module, {path: "V = 1"}, **more)


def data_case(hook, module="", path="data.txt", **more):
    return Case(hook, edit(path, "2"), f"{Path(path).name}' changed", module, {path: "1"}, **more)


def variable_case(hook, before, after, module=""):
    return Case(hook, reason="environment variable", module=module, env=(before, after))


BY_FILE = """
    import importlib.util
    spec = importlib.util.spec_from_file_location("loose", HERE + "/../loose.py")
    loose = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loose)
    """
OPTIONAL_IMPORT = """
    try:
        from _extra import V as value
    except ImportError:
        value = 0
    """
OPTIONAL_FILE = """
    try:
        value = open("data.txt").read()
    except FileNotFoundError:
        value = 0
    """
OPTIONAL_OPTION = """
    try:
        value = context.get_option_value("mine")
    except RuntimeError:
        value = 0
    """
READ_WEIGHT = """
    value = [n.get_attr("value").data for n in graph.get_direct_nodes() if n.type == "Const"]
    """
LIB_FIRST = "sys.path.insert(0, os.path.join(HERE, '..', 'lib'))\n"
MATRIX = "%%MatrixMarket matrix array real general\n1 1\n{}\n"
READ_BY_A_THREAD_AT_IMPORT = """
    import threading
    found = []
    reader = threading.Thread(target=lambda: found.append(open("data.txt").read()))
    reader.start()
    """
READ_WEIGHT_IN_A_POOL = """
    from concurrent.futures import ThreadPoolExecutor
    tensor = graph.find_node_by_name("weight").get_attr("value")
    with ThreadPoolExecutor(1) as pool:
        value = pool.submit(lambda: tensor.data).result()
    """
DATA = {"tables/a.txt": "1"}

CASES = {
    "plugin": Case(
        "value = 1", edit("passes/tune.py", pass_source("value = 2")), "tune.py' changed"
    ),
    "plugin_with_same_size_and_mtime": Case(
        "value = 1", edit_unnoticed("passes/tune.py", pass_source("value = 2")), "tune.py' changed"
    ),
    "plugin_added": Case(
        "value = 1", edit("passes/z.py", pass_source("value = 2", name="Z", node=1))
    ),
    "plugin_removed": Case(
        "value = 1",
        lambda: os.remove("passes/z.py"),
        files={"passes/z.py": pass_source("value = 2", name="Z", node=1)},
    ),
    "module": helper_case("value = _helper.V", "import _helper"),
    "module_with_same_size_and_mtime": Case(
        "value = _helper.V",
        edit_unnoticed("passes/_helper.py", "V = 2"),
        "_helper.py' changed",
        "import _helper",
        {"passes/_helper.py": "V = 1"},
    ),
    "module_of_a_module": Case(
        "value = _outer.V",
        edit("passes/_inner.py", "V = 2"),
        "_inner.py' changed",
        "import _outer",
        {"passes/_outer.py": "from _inner import V", "passes/_inner.py": "V = 1"},
    ),
    "module_in_a_namespace_package": helper_case(
        "value = V", "from _space.inner import V", "passes/_space/inner.py"
    ),
    "module_imported_in_the_hook": helper_case("from _helper import V as value"),
    "module_imported_by_name": helper_case(
        "value = importlib.import_module('_helper').V", "import importlib"
    ),
    "module_loaded_from_a_file": helper_case("value = loose.V", BY_FILE, "loose.py"),
    "module_run_by_runpy": helper_case(
        "value = runpy.run_path('loose.py')['V']", "import runpy", "loose.py"
    ),
    "module_on_pythonpath": helper_case(
        "value = helper.V", "import helper", "lib/helper.py", env=({"PYTHONPATH": "lib"},) * 2
    ),
    "module_in_a_zip": Case(
        "value = helper.V",
        archive("V = 2"),
        "lib.zip' changed",
        "sys.path.append('lib.zip')\nimport helper",
        prepare=archive("V = 1"),
    ),
    "module_that_newly_shadows_another": Case(
        "value = _helper.V",
        edit("lib/_helper.py", "V = 2"),
        "'_helper' came or went",
        LIB_FIRST + "import _helper",
        {"passes/_helper.py": "V = 1"},
    ),
    "module_that_newly_shadows_a_standard_one": Case(
        "import colorsys; value = colorsys.ONE_THIRD",
        edit("lib/colorsys.py", "ONE_THIRD = 2"),
        "'colorsys' came or went",
        env=({"PYTHONPATH": "lib"},) * 2,
    ),
    "package_that_newly_shadows_a_module": Case(
        "value = _helper.V",
        edit("passes/_helper/__init__.py", "V = 2"),
        "'_helper' came or went",
        "import _helper",
        {"passes/_helper.py": "V = 1"},
    ),
    "module_that_was_absent": Case(
        OPTIONAL_IMPORT, edit("passes/_extra.py", "V = 2"), "'_extra' came or went"
    ),
    "module_that_find_spec_missed": Case(
        "value = importlib.util.find_spec('_extra') is None",
        edit("passes/_extra.py", ""),
        "'_extra' came or went",
        "import importlib.util",
    ),
    "pythonpath": Case(
        "value = helper.V",
        reason="helper.py' changed",
        module="import helper",
        files={"one/helper.py": "V = 1", "two/helper.py": "V = 2"},
        env=({"PYTHONPATH": "one"}, {"PYTHONPATH": "two"}),
    ),
    "file_read_at_import": data_case("value = V", "V = open('data.txt').read()"),
    "file_read_in_the_hook": data_case("value = open('data.txt').read()"),
    "file_with_same_size_and_mtime": Case(
        "value = open('data.txt').read()",
        edit_unnoticed("data.txt", "2"),
        "data.txt' changed",
        files={"data.txt": "1"},
    ),
    "file_read_by_pathlib": data_case(
        "value = (Path(__file__).resolve().parents[1] / 'data.txt').read_text()",
        "from pathlib import Path",
    ),
    "file_read_by_numpy": data_case("value = float(numpy.loadtxt('data.txt'))", "import numpy"),
    "file_read_by_descriptor": data_case(
        "value = os.read(os.open('a.txt', 0, dir_fd=os.open('tables', 0)), 9)", path="tables/a.txt"
    ),
    "file_read_by_a_thread": data_case(
        "value = ThreadPoolExecutor(1).submit(lambda: open('data.txt').read()).result()",
        "from concurrent.futures import ThreadPoolExecutor",
    ),
    "file_read_by_a_thread_that_an_import_started": data_case(
        "reader.join(); value = found", READ_BY_A_THREAD_AT_IMPORT
    ),
    "file_read_by_scipy": Case(
        "value = scipy.io.mmread('m.mtx')",
        edit("m.mtx", MATRIX.format(2)),
        "m.mtx' changed",
        "import scipy.io",
        {"m.mtx": MATRIX.format(1)},
    ),
    "file_read_by_onnx": Case(
        "value = onnx.load('other.onnx').graph.initializer[0].raw_data",
        external_weights(2),
        "other.data' changed",
        "import onnx",
        prepare=external_weights(1),
    ),
    "file_that_onnx_checks": Case(
        "try: value = onnx.checker.check_model('other.onnx')\nexcept Exception: value = 1",
        edit("other.onnx", "no model"),
        "other.onnx' changed",
        "import onnx",
        prepare=external_weights(1),
    ),
    "file_read_by_the_importer": Case(
        "value = [n.get_attr('value').data for n in type(graph).from_onnx('other.onnx')"
        ".get_direct_nodes() if n.type == 'Const']",
        external_weights(2),
        "other.data' changed",
        prepare=external_weights(1),
    ),
    "file_read_by_the_runtime": Case(
        "value = Model('other.om').run({'x': numpy.ones(1, 'f')})",
        compiled("Tanh"),
        "other.om' changed",
        "import numpy\nfrom ge.rt2 import Model",
        prepare=compiled("Neg"),
    ),
    "file_that_linecache_missed": Case(
        "import linecache; value = linecache.getline('data.txt', 1)",
        edit("data.txt", "2"),
        "data.txt' is new",
    ),
    "file_that_was_absent": Case(OPTIONAL_FILE, edit("data.txt", "2"), "data.txt' is new"),
    "file_that_is_gone": Case(
        OPTIONAL_FILE, lambda: os.remove("data.txt"), "data.txt' is gone", files={"data.txt": "1"}
    ),
    "exists": Case("value = os.path.exists('flag')", edit("flag", ""), "flag' is new"),
    "size": Case(
        "value = os.path.getsize('tables/a.txt')", edit("tables/a.txt", "22"), "st_size", files=DATA
    ),
    "mtime": Case(
        "value = os.stat('tables/a.txt').st_mtime",
        lambda: os.utime("tables/a.txt", (1, 1)),
        "st_mtime",
        files=DATA,
    ),
    "status_that_is_passed_on": Case(
        "value = tuple(os.stat('tables/a.txt'))[8]",
        lambda: os.utime("tables/a.txt", (1, 1)),
        "a.txt' changed",
        files=DATA,
    ),
    "permission": Case(
        "value = os.access('tables/a.txt', os.X_OK)",
        lambda: os.chmod("tables/a.txt", 0o755),
        "a.txt' changed",
        files=DATA,
    ),
    "listing": Case(
        "value = sorted(os.listdir('tables'))", edit("tables/b.txt", ""), "listing", files=DATA
    ),
    "glob": Case(
        "value = sorted(map(str, pathlib.Path('tables').rglob('*.txt')))",
        edit("tables/deep/c.txt", ""),
        "listing",
        "import pathlib",
        DATA | {"tables/deep/b.txt": ""},
    ),
    "size_from_scandir": Case(
        "value = [entry.stat().st_size for entry in os.scandir('tables')]",
        edit("tables/a.txt", "22"),
        "st_size",
        files=DATA,
    ),
    "link_that_is_resolved": Case(
        "value = open(os.path.realpath('current')).read()",
        point("current", "two"),
        "current' changed",
        files={"one": "1", "two": "2"},
        prepare=point("current", "one"),
    ),
    "link_that_is_read": Case(
        "value = os.readlink('current')",
        point("current", "two"),
        "current' changed",
        prepare=point("current", "one"),
    ),
    "declared_folder": Case(
        "context.depends_on('tables'); value = unseen('tables/a.txt')",
        edit("tables/a.txt", "2"),
        "a.txt' changed",
        """
        from ge._tracking.tracker import paused
        def unseen(path):
            with paused():
                return open(path).read()
        """,
        DATA,
    ),
    "variable": variable_case("value = os.environ['MODE']", {"MODE": "a"}, {"MODE": "b"}),
    "variable_that_was_unset": variable_case("value = os.getenv('MODE')", {}, {"MODE": ""}),
    "variable_read_at_import": variable_case(
        "value = V", {"MODE": "a"}, {}, "V = b'MODE' in os.environb"
    ),
    "variables_that_are_listed": variable_case(
        "value = [name for name in os.environ if name.startswith('MINE_')]", {}, {"MINE_A": "1"}
    ),
    "time_zone": variable_case(
        "import datetime; value = datetime.datetime.fromtimestamp(0)",
        {"TZ": "AAA1"},
        {"TZ": "BBB2"},
    ),
    "time_zone_constant": variable_case("import time; value = time.timezone", {}, {"TZ": "BBB2"}),
    "locale": variable_case(
        "import locale; value = locale.setlocale(locale.LC_TIME, '')",
        {"LC_ALL": "C"},
        {"LC_ALL": "C.UTF-8"},
    ),
    "pythonoptimize": variable_case("value = __debug__", {}, {"PYTHONOPTIMIZE": "1"}),
    "option": Case(
        "value = context.get_option_value('ge.socVersion')",
        reason="option ge.socVersion changed",
        flags=(["--soc_version=one"], ["--soc_version=two"]),
    ),
    "option_that_was_unset": Case(
        OPTIONAL_OPTION, reason="option mine changed", flags=([], ["--pass_option=mine=1"])
    ),
    "constant": Case(READ_WEIGHT, lambda: save_model(seed=1), "the constant 'weight' changed"),
    "constant_read_by_a_thread": Case(
        READ_WEIGHT_IN_A_POOL, lambda: save_model(seed=1), "the constant 'weight' changed"
    ),
    "shape": Case(
        "value = graph.get_direct_nodes()[0].get_output_desc(0).shape", lambda: save_model(rows=3)
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_change_is_followed(case):
    make_project({"passes/tune.py": pass_source(case.hook, case.module)} | case.files)
    case.prepare()
    first = build(*case.flags[0], env=case.env[0])
    # It is tracked, not merely kept out of the cache.
    assert build(*case.flags[0], env=case.env[0]).assert_all_hits().om == first.om
    case.change()
    changed = build_and_compare(*case.flags[1], env=case.env[1])
    assert changed.om != first.om
    assert case.reason in changed.summary
    assert case.reason in str(changed.report)


@pytest.fixture
def environment():
    """A virtual environment of its own, which reaches the packages of the one in use."""
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    (site,) = Path("venv").absolute().glob("lib/*/site-packages")
    write(site / "outer.pth", f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    return site, {"ATC_PYTHON": Path("venv/bin/python").absolute()}


def test_an_installed_package_is_followed_as_it_comes_and_changes(environment):
    site, env = environment
    hook = OPTIONAL_IMPORT.replace("_extra", "extra")
    make_project({"passes/tune.py": pass_source(hook)})
    module = str(site / "extra/__init__.py")
    seen = set()
    for change in (lambda: None, edit(module, "V = 1"), edit_unnoticed(module, "V = 2")):
        change()
        seen.add(build_and_compare(env=env).om)
        build(env=env).assert_all_hits()
    assert len(seen) == 3


def test_a_new_pth_file_is_followed(environment):
    site, env = environment
    make_project({"passes/tune.py": pass_source(OPTIONAL_IMPORT), "lib/_extra.py": "V = 2"})
    first = build(env=env)
    write(site / "mine.pth", str(Path("lib").absolute()))
    assert build_and_compare(env=env).om != first.om


def test_listings_have_one_order_with_the_cache_on_or_off():
    hook = """
        value = [os.listdir('tables'), [entry.name for entry in os.scandir('tables')]]
        assert value == [sorted(value[0])] * 2
        """
    make_project({"passes/tune.py": pass_source(hook)} | {f"tables/{n}": "" for n in "qwertyuiop"})
    build_and_compare()
