"""Switching passes, and the files that say what ran."""

import json
import os
import pty
import subprocess
from pathlib import Path

import onnx
import pytest
from ge.graph import Graph
from google.protobuf import text_format
from pass_engine.pass_files import build, counts, rule
from support.models import random
from support.programs import BIN

MODEL = "(float[4] x) => (y) { a = Neg(x)  b = Neg(a)  c = Relu(b)  y = Relu(c) }"
PASSES = [rule("Cancel", "Neg(Neg(a))", "a"), rule("Merge", "Relu(Relu(a))", "Relu(a)")]
PASS_NAMES = {"Cancel", "Merge", "ConstantFolding", "DeadCodeElimination"}
ONLY_MERGE = {
    "comment": "Only Merge runs.",
    "Switch": {"GraphFusion": {"Cancel": "off"}, "UBFusion": {"ALL": "off"}},
}


def switched(contents, *flags, **options):
    Path("switch.cfg").write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return build(MODEL, *PASSES, flags=["--fusion_switch_file=switch.cfg", *flags], **options)


@pytest.mark.parametrize(
    "contents",
    [
        "Cancel:off",
        "# Old line ends.\rCancel:off\r",
        "\ufeff# Slower here.\r\n\r\n  Cancel : OFF  # For now.\r\nMerge:on\r\n",
        json.dumps(ONLY_MERGE),
        "\ufeff\r\n" + json.dumps(ONLY_MERGE, indent=2).replace("\n", "\r\n"),
    ],
)
def test_both_forms_of_the_file_as_people_save_them(contents):
    switched(contents)
    assert "Cancel" not in counts()
    assert counts()["Merge"] == (1, 1)


def test_a_name_overrides_all_and_the_flag_overrides_the_file():
    only_cancel = '{"Switch": {"GraphFusion": {"Cancel": "on", "ALL": "off"}}}'
    switched(only_cancel)
    assert counts().keys() & PASS_NAMES == {"Cancel"}
    assert counts()["Cancel"] == (1, 1)
    switched(only_cancel, "--optimization_switch=Cancel:off;Merge:on")
    assert counts().keys() & PASS_NAMES == {"Merge"}
    assert counts()["Merge"] == (1, 1)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("\nCancle:off", "line 2: there is no pass named 'Cancle'; did you mean 'Cancel'?"),
        ("Cancel=off", "should be PassName:on or PassName:off"),
        ("Cancel:maybe", "must be on or off, not 'maybe'"),
        ('{"Switch": {"GraphFusion": {"Cancel": "off",}}}', "not valid JSON"),
        ('{"Switch": {"Graphfusion": {}}}', "must have the form"),
        ("Cancel:off".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(contents, message):
    assert message in switched(contents, status=255)


@pytest.mark.parametrize(
    "contents",
    [
        "ConvBatchnormFusionPass:off\nCancel:off\nTbeEltwisePass:on",
        '{"Switch": {"GraphFusion": {"ConvBatchnormFusionPass": "off", "Cancel": "off"},'
        ' "UBFusion": {"TbeEltwisePass": "on"}}}',
    ],
)
def test_the_names_of_ges_own_passes_get_one_note(contents):
    printed = switched(contents)
    assert printed.count("names ConvBatchnormFusionPass, TbeEltwisePass, which no pass here") == 1
    assert counts().keys() & PASS_NAMES == PASS_NAMES - {"Cancel"}


def test_the_fusion_result_goes_where_ge_puts_it():
    build(MODEL, *PASSES, flags=["--export_compile_stat=0"])
    assert not Path("fusion_result.json").exists()
    build(MODEL, *PASSES, env={"ASCEND_WORK_PATH": "work"})
    (path,) = Path("work/FE").glob("*/fusion_result.json")
    passes = json.loads(path.read_text())["session_and_graph_id_0_0"]["graph_fusion"]
    assert passes["Cancel"] == {"effect_times": "1", "match_times": "1"}


def test_dumps_show_the_graph_around_each_stage():
    build(MODEL, *PASSES, env={"DUMP_GE_GRAPH": 2})
    (first,) = Path().glob("ge_onnx_*_PreRunBegin.pbtxt")
    nodes = text_format.Parse(first.read_text(), onnx.ModelProto()).graph.node
    assert [node.op_type for node in nodes].count("ge:Neg") == 2
    (after,) = Path().glob("ge_proto_*_RunCustomPassBeforeInfershape.txt")
    assert 'type: "Relu"' in after.read_text()
    assert 'type: "Neg"' not in after.read_text()
    assert not list(Path().glob("*After_Cancel*"))


@pytest.mark.parametrize(
    ("level", "stages"),
    [("3", ["Build"]), ("4", ["PreRunBegin"]), ("Cancel|Merge", ["After_Cancel", "After_Merge"])],
)
def test_dump_levels(level, stages):
    env = {"DUMP_GE_GRAPH": 3, "DUMP_GRAPH_FORMAT": "readable", "DUMP_GRAPH_PATH": "dumps"}
    build(MODEL, *PASSES, env=env | {"DUMP_GRAPH_LEVEL": level})
    files = sorted(Path("dumps").glob("pid_*_deviceid_0/ge_readable_*.txt"))
    assert [path.stem.split("_", 3)[3] for path in files] == stages


def test_only_a_dump_of_everything_has_the_weights():
    texts = []
    for detail in (1, 2):
        env = {"DUMP_GE_GRAPH": detail, "DUMP_GRAPH_FORMAT": "readable", "DUMP_GRAPH_LEVEL": 4}
        build("(float[99] x) => (y) { y = Add(x, w) }", weights={"w": random(99)}, env=env)
        texts.append(Path("ge_readable_00000_PreRunBegin.txt").read_text())
    weight = Graph.from_text(texts[0]).find_node_by_name("w").get_attr("value")
    assert (weight.numpy() == random(99)).all()
    assert "{...}" in texts[1]


def test_a_long_compile_shows_progress_on_a_terminal():
    waiting = """
    @register_fusion_pass(name="Slow", stage=PassStage.AFTER_INFER_SHAPE)
    class Slow(FusionBasePass):
        def run(self, graph, context):
            open(0).read()
    """
    assert " s] " not in build(MODEL, waiting, stdin=subprocess.DEVNULL)
    terminal, device = pty.openpty()
    command = [
        BIN / "atc",
        "--model=model.onnx",
        "--output=m",
        "--py_pass_path=passes.py",
        "--cache_mode=off",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=device) as process:
        os.close(device)
        with open(terminal) as screen:
            line = next(line for line in screen if "'Slow'" in line)
            process.communicate()
    assert " s] running pass 1 of" in line
    assert process.returncode == 0


def test_a_file_of_many_passes_is_read_no_more_often_than_one_of_few():
    spy = """
    import sys
    sys.addaudithook(lambda event, args: event == "open" and args[0] == __file__ and print("read"))
    """

    def reads(count):
        rules = [rule(f"P{i}", "Abs(a)", "Abs(a)") for i in range(count)]
        flags = ["--cache_mode=off", f"--require_fusion=P{count - 1}:1"]
        output = build("(float[2] x) => (y) { y = Abs(x) }", spy, *rules, flags=flags)
        return output.splitlines().count("read")

    assert reads(50) == reads(2) > 0
