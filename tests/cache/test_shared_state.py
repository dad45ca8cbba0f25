"""Any plug-in can leave state for any other, so on a miss all of them run."""

import textwrap
from pathlib import Path

import pytest
from support.caching import build, build_and_compare, make_project, pass_source, save_model
from support.models import onnx_model, save
from support.programs import write

MEMO = """
    import functools
    @functools.cache
    def setting():
        return open("data.txt").read()
    """
COUNTER = """
    calls = []
    def count(name):
        calls.append(name)
        return calls
    """
WAYS_TO_SHARE = {
    "at_import": ("import _shared", ""),
    "in_the_hook": ("", "import _shared\n"),
    "by_name": ("import importlib", "_shared = importlib.import_module('_shared')\n"),
    "through_sys_modules": ("", "_shared = sys.modules['_shared']\n"),
}


def two_passes(first, second, way="at_import"):
    module, prelude = WAYS_TO_SHARE[way]
    first_prelude = "import _shared\n"
    return {
        "passes/a.py": pass_source(first_prelude + first, module, name="A"),
        "passes/b.py": pass_source(prelude + second, module, name="B", node=1),
    }


@pytest.mark.parametrize("way", WAYS_TO_SHARE)
def test_two_passes_that_share_a_memoised_value_both_follow_its_file(way):
    files = two_passes("value = _shared.setting()", "value = _shared.setting()", way)
    make_project(files | {"passes/_shared.py": MEMO, "data.txt": "1"})
    first = build()
    build().assert_all_hits()
    write("data.txt", "2")
    changed = build_and_compare()
    assert changed.om != first.om
    assert changed.hooks == ["a", "b"]


def test_a_memoised_value_is_a_dependency_of_a_pass_that_was_not_the_first_to_ask():
    files = two_passes("_shared.setting(); value = 0", "value = _shared.setting()")
    make_project(files | {"passes/_shared.py": MEMO, "data.txt": "1"})
    first = build()
    write("data.txt", "2")
    assert build_and_compare().om != first.om


def test_a_constant_that_an_earlier_pass_kept_is_a_dependency_of_the_later_one():
    keep = "_shared.kept = graph.find_node_by_name('weight').get_attr('value').data; value = 0"
    make_project(two_passes(keep, "value = _shared.kept") | {"passes/_shared.py": ""})
    build()
    build().assert_all_hits()
    save_model(seed=1)
    assert build_and_compare().hooks == ["a", "b"]


def test_a_miss_starts_the_build_again_and_nothing_is_shown_twice():
    second = "value = _shared.count(context.get_option_value('mode'))"
    files = two_passes("print('from a'); value = _shared.count('a')", second)
    make_project(files | {"passes/_shared.py": COUNTER})
    build("--pass_option=mode=1")
    flags = ["--pass_option=mode=2", "--explain=A"]
    build("--pass_option=mode=1", "--explain=A")
    changed = build(*flags, env={"DUMP_GE_GRAPH": 3, "DUMP_GRAPH_FORMAT": "readable"})
    assert changed.hooks == ["a", "b"]
    assert len(list(Path().glob("ge_readable_*_PreRunBegin.txt"))) == 1
    uncached = build(*flags, "--cache_mode=off")
    assert changed.om == uncached.om
    assert changed.output.replace(changed.summary + "\n", "") == uncached.output
    build("--pass_option=mode=2")
    build("--pass_option=mode=2").assert_all_hits()


@pytest.mark.parametrize("way", WAYS_TO_SHARE)
def test_a_pass_that_begins_to_share_finds_the_state_that_a_hit_would_have_left(way):
    files = two_passes("value = _shared.count('a')", "value = _shared.count('b')", way)
    alone = pass_source("value = 0", name="B", node=1)
    make_project(files | {"passes/_shared.py": COUNTER, "passes/b.py": alone})
    build()
    write("passes/b.py", files["passes/b.py"])
    assert sorted(build_and_compare().hooks) == ["a", "b"]
    build().assert_all_hits()


def test_passes_that_were_cached_in_separate_builds_do_not_hit_together():
    files = two_passes("value = _shared.count('a')", "value = _shared.count('b')", "in_the_hook")
    unseen = files["passes/a.py"].replace("node.set_attr", "print")  # It leaves the graph alone.
    make_project(files | {"passes/_shared.py": COUNTER, "passes/a.py": unseen})
    build("--optimization_switch=A:off")
    build("--optimization_switch=B:off")
    build_and_compare()


# How one plug-in leaves a number, and how another finds it.
HIDING_PLACES = {
    "builtins": ("import builtins; builtins.left = {}", "value = left"),
    "ge": ("from ge.graph import Graph; Graph.left = {}", "value = graph.left"),
    "decimal": (
        "import decimal; decimal.getcontext().prec = {}",
        "import decimal; value = decimal.Decimal(1) / 3",
    ),
    "numpy": (
        "import numpy; numpy.set_printoptions(precision={})",
        "import numpy; value = numpy.ones(1) / 3",
    ),
    "random": ("import random; random.seed({})", "import random; value = random.random()"),
}


@pytest.mark.parametrize("place", HIDING_PLACES)
@pytest.mark.parametrize("at_import", [False, True])
def test_state_that_is_left_in_a_library_is_followed(place, at_import):
    leave, find = HIDING_PLACES[place]
    leave = leave.format("int(open('data.txt').read())")
    first = pass_source("value = 0", leave) if at_import else pass_source(leave + "; value = 0")
    second = pass_source(find, name="B", node=1)
    make_project({"passes/a.py": first, "passes/b.py": second, "data.txt": "3"})
    before = build()
    build().assert_all_hits()
    write("data.txt", "4")
    assert build_and_compare().om != before.om


def test_a_tensor_that_an_earlier_pass_kept_is_followed_when_a_later_one_reads_it():
    keep = """
        weight = graph.find_node_by_name('weight')
        _shared.kept = weight.get_attr('value')
        weight.set_attr('value', type(_shared.kept)(__import__('numpy').ones(4, 'f')))
        value = 0
        """
    files = two_passes(textwrap.dedent(keep), "value = _shared.kept.data")
    make_project(files | {"passes/_shared.py": ""})
    first = build()
    build().assert_all_hits()
    save_model(seed=1)
    assert build_and_compare().om != first.om


def test_a_body_finds_the_state_that_the_bodies_before_it_left():
    op = """
        import itertools
        from ge.custom_op import register_op, register_op_body
        from ge.runtime import TensorDesc
        numbers, seen = itertools.count(2), {}

        @register_op(op_type="Scale")
        def scale(x: TensorDesc, *, tag: int) -> TensorDesc:
            return TensorDesc(x.shape, x.data_type)

        @register_op_body(op_type="Scale")
        def body(x, *, tag):
            if tag not in seen:
                seen[tag] = next(numbers)
            return x * seen[tag]
        """
    make_project({"ops/scale.py": op})
    for nodes in ("h = my.Scale<tag=1>(x)  y = my.Scale<tag=2>(h)", "y = my.Scale<tag=2>(x)"):
        save(onnx_model(f"(float[4] x) => (y) {{ {nodes} }}"))
        build_and_compare("--py_op_path=ops")


def test_a_plugin_that_changes_which_module_another_finds_is_followed():
    def first(folder):
        return pass_source("value = 0", f"sys.path.insert(0, HERE + '/../{folder}')", name="A")

    files = {"one/helper.py": "V = 1", "two/helper.py": "V = 2", "passes/a.py": first("one")}
    files["passes/b.py"] = pass_source("value = helper.V", "import helper", name="B", node=1)
    files["one/late.py"], files["two/late.py"] = "V = 1", "V = 1.0"
    files["passes/_c.py"] = pass_source("from late import V as value", name="C", node=2)
    make_project(files)
    for flags in ([], ["--py_pass_path=passes/a.py:passes/_c.py"]):
        write("passes/a.py", first("one"))
        before = build(*flags)
        write("passes/a.py", first("two"))
        assert build_and_compare(*flags).om != before.om


def test_beside_an_uncacheable_pass_every_hook_runs():
    writer = "open('data.txt', 'w').write(os.environ['MODE']); value = 0"
    make_project(
        {
            "passes/a.py": pass_source(writer, name="A"),
            "passes/b.py": pass_source("value = open('data.txt').read()", name="B", node=1),
        }
    )
    build(env={"MODE": "1"})
    assert build(env={"MODE": "1"}).hooks == ["a", "b"]
    assert build_and_compare(env={"MODE": "2"}).hooks == ["a", "b"]
