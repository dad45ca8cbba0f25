"""Finding plug-ins, registering their passes, and the order in which those run."""

from pathlib import Path

import pytest
from ge import passes
from ge.passes import DecomposePass, FusionBasePass, PassStage, PatternFusionPass, pattern
from support.plugins import announced, announcing_pass, pass_file
from support.programs import write

STAGE = PassStage.BEFORE_INFER_SHAPE


def test_a_folder_is_read_in_order_of_name(build):
    for name in ("b", "a", "_private", ".hidden", "deeper/c", "pkg/__init__"):
        announcing_pass(f"plugins/{name}.py", name)
    write("plugins/empty.py", "print('ran empty module')")
    write("plugins/notes.txt", "not Python")
    printed = build(env={"ASCEND_GE_PY_PASS_PATH": "plugins"})
    assert announced(printed) == ["empty module", "a", "b", "pkg/__init__"]


def test_the_flag_comes_before_the_variable_and_each_file_counts_once(build):
    announcing_pass("a.py", "a")
    announcing_pass("z.py", "z")
    Path("alias.py").symlink_to("z.py")
    printed = build("--py_pass_path=z.py::./z.py", env={"ASCEND_GE_PY_PASS_PATH": "a.py:alias.py"})
    assert announced(printed) == ["z", "a"]


def test_a_file_on_both_search_paths_counts_once(build):
    announcing_pass("a.py", "a")
    assert announced(build("--py_pass_path=a.py", "--py_op_path=a.py")) == ["a"]


def test_stages_run_in_order_and_then_registrations(build):
    stages = [stage.name for stage in PassStage]
    files = [announcing_pass(f"{stage}.py", stage, stage) for stage in reversed(stages)]
    files.append(announcing_pass("last.py", "last", stages[0]))
    printed = build("--py_pass_path=" + ":".join(map(str, files)))
    assert announced(printed) == [stages[0], "last", *stages[1:]]


def test_a_file_is_never_main_and_hides_no_library(build):
    write(
        "plugins/fractions.py", "import fractions\nprint('ran', __name__, fractions.Fraction(2, 4))"
    )
    (line,) = announced(build("--py_pass_path=plugins/fractions.py"))
    assert line.startswith("_ge_py_pass_fractions_")
    assert line.endswith(" 1/2")


def test_a_plugin_imports_its_neighbours(build):
    write("plugins/a.py", "import b, _helper, pkg.inner\nprint('ran', _helper.WORD)")
    write("plugins/_helper.py", "WORD = 'helper'")
    announcing_pass("plugins/b.py", "b")
    write("plugins/pkg/__init__.py", "from . import inner")
    announcing_pass("plugins/pkg/inner.py", "inner")
    assert announced(build("--py_pass_path=plugins")) == ["helper", "b", "inner"]


def test_a_file_with_a_byte_order_mark_and_crlf(build):
    source = announcing_pass("a.py", "é").read_text().replace("\n", "\r\n")
    Path("a.py").write_bytes(source.encode("utf-8-sig"))
    assert announced(build("--py_pass_path=a.py", env={"LC_ALL": "C"})) == ["é"]


def test_native_entries_of_the_op_path_are_skipped(build):
    write("vendor/op_impl/lib.so", "")
    build(env={"ASCEND_CUSTOM_OPP_PATH": "vendor:absent:vendor/op_impl/lib.so"})


@pytest.mark.parametrize(
    ("entry", "message"),
    [("absent.py", "'absent.py', which cannot be read"), ("model.onnx", "neither a .py file nor")],
)
def test_a_bad_entry_is_named(build, entry, message):
    assert message in build(f"--py_pass_path={entry}", status=255)


def test_a_failed_import_shows_only_the_users_frames(build):
    write("bad.py", "x = 1\nimport absent_module")
    printed = build("--py_pass_path=bad.py", status=255)
    assert 'bad.py", line 2' in printed
    assert printed.count("  File ") == 1
    write("bad.py", "def broken(:")
    assert "SyntaxError" in build("--py_pass_path=bad.py", status=255)


def test_two_passes_cannot_share_a_name(build):
    announcing_pass("a.py", "Same")
    announcing_pass("b.py", "Same")
    assert "'Same' is taken by the pass Announce in" in build(
        "--py_pass_path=a.py:b.py", status=255
    )


def test_a_pass_sees_types_and_options_in_the_first_stage(build):
    source = """
        @register_fusion_pass(name="Look", stage=PassStage.BEFORE_INFER_SHAPE)
        class Look(FusionBasePass):
            def run(self, graph, context):
                desc = graph.find_node_by_name("second").get_input_desc(0)
                print("ran", desc.get_data_type().name, desc.shape)
                print("ran", *map(context.get_option_value, ["ge.socVersion", "k"]))
        """
    flags = [f"--py_pass_path={pass_file('look.py', source)}", "--soc_version=Ascend910B1"]
    assert announced(build(*flags, "--pass_option=k=v")) == ["DT_FLOAT [-1, 3]", "Ascend910B1 v"]
    assert "--pass_option=k=VALUE" in build(*flags, status=255)


def test_the_registry_describes_its_passes():
    @passes.register_fusion_pass(name="A", stage=STAGE)
    class Plain(FusionBasePass):
        pass

    @passes.register_fusion_pass(name="B", stage=STAGE)
    class ByPattern(PatternFusionPass):
        pass

    @passes.register_decompose_pass(name="C", stage=STAGE, op_types=iter(["Relu"]))
    class ByType(DecomposePass):
        pass

    kinds = [entry.kind for entry in passes.get_registered_passes()]
    assert kinds == ["fusion_base", "pattern_fusion", "decompose"]
    assert passes.get_registered_pass_dicts()[2] == {
        "descriptor_key": f"{__name__}:ByType:C",
        "pass_name": "C",
        "module_name": __name__,
        "class_name": "ByType",
        "stage": STAGE,
        "kind": "decompose",
        "op_types": ["Relu"],
    }
    assert ByType.op_types == ["Relu"]
    assert passes.get_registered_pass_by_descriptor_key(f"{__name__}:Plain:A").pass_name == "A"
    assert passes.get_registered_pass_by_descriptor_key("other") is None
    passes.clear_registered_passes()
    assert passes.get_registered_passes() == []


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, {"name": ""}),
        (TypeError, {"stage": 0}),
        (ValueError, {"op_types": []}),
        (ValueError, {"op_types": [""]}),
        (TypeError, {"op_types": "Relu"}),
    ],
)
def test_a_bad_registration_is_refused(error, arguments):
    with pytest.raises(error):
        passes.register_decompose_pass(
            **{"name": "A", "stage": STAGE, "op_types": ["B"]} | arguments
        )


def test_a_bad_class_is_refused_where_it_is_defined():
    for base in (PatternFusionPass, DecomposePass):
        with pytest.raises(TypeError, match="remove its run"):
            type("Bad", (base,), {"run": lambda self, graph, context: None})
    with pytest.raises(TypeError, match="both"):
        type("Bad", (PatternFusionPass,), {"patterns": list, "find": pattern(lambda self, x: x)})
    with pytest.raises(TypeError, match="is no pass"):
        passes.register_fusion_pass(name="A", stage=STAGE)(dict)
