"""Plug-ins that share a module share its state. Those that do not are cached apart."""

import pytest
from support.caching import build, build_and_compare, make_project, pass_source, save_model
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


def test_a_pass_that_was_a_hit_runs_late_and_once_when_its_fellow_misses():
    second = "value = _shared.count(context.get_option_value('mode'))"
    files = two_passes("print('from a'); value = _shared.count('a')", second)
    make_project(files | {"passes/_shared.py": COUNTER})
    build("--pass_option=mode=1")
    changed = build_and_compare("--pass_option=mode=2")
    assert changed.hooks == ["a", "b"]
    assert changed.output.count("from a") == 1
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


def test_passes_that_were_cached_apart_do_not_hit_together_if_they_share():
    files = two_passes("value = _shared.count('a')", "value = _shared.count('b')", "in_the_hook")
    unseen = files["passes/a.py"].replace("node.set_attr", "print")  # It leaves the graph alone.
    make_project(files | {"passes/_shared.py": COUNTER, "passes/a.py": unseen})
    build("--optimization_switch=A:off")
    build("--optimization_switch=B:off")
    build_and_compare()


def test_editing_one_plugin_enters_no_hook_of_another_group():
    make_project(
        {
            "passes/a.py": pass_source("value = _a.V", "import _a, json", name="A"),
            "passes/_a.py": "V = 1",
            "passes/b.py": pass_source("value = 1", "import json", name="B", node=1),
            "passes/c.py": pass_source("import colorsys; value = 1", name="C", node=2),
        }
    )
    assert build().hooks == ["a", "b", "c"]
    write("passes/b.py", pass_source("value = 1  # Edited.", "import decimal", name="B", node=1))
    assert build_and_compare().hooks == ["b"]
    write("passes/_a.py", "V = 1  # Edited.")
    assert build_and_compare().hooks == ["a"]
    write("passes/b.py", pass_source("value = 2", name="B", node=1))
    assert build_and_compare().hooks == ["b", "c"]  # The last is given another graph.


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


def test_an_uncacheable_pass_leaves_other_groups_their_hits_but_not_stale_files():
    writer = "open('data.txt', 'w').write(os.environ['MODE']); value = 0"
    make_project(
        {
            "passes/a.py": pass_source(writer, name="A"),
            "passes/b.py": pass_source("value = open('data.txt').read()", name="B", node=1),
        }
    )
    build(env={"MODE": "1"})
    assert build(env={"MODE": "1"}).hooks == ["a"]
    assert build_and_compare(env={"MODE": "2"}).hooks == ["a", "b"]
