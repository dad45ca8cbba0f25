"""Command lines as they were written for Huawei's atc."""

import platform
import re
from pathlib import Path

import numpy as np
import pytest
from ge import offline_compile
from ge.error import GeError
from ge.graph import Graph
from ge.rt2 import Model
from support.models import assert_outputs, onnx_model, random, save
from support.programs import BIN, ROOT, atc, run, write

MODEL = "(float[N, 3] x) => (y) { [first] h = Relu(x) [second] y = Neg(h) }"
MANUAL = (ROOT / "docs/flags.md").read_text(encoding="utf-8")


def build(*flags, **options):
    return atc(f"--model={save(onnx_model(MODEL))}", "--output=m", *flags, **options)


def oms():
    return sorted(path.name for path in Path().glob("*.om"))


@pytest.mark.parametrize(
    "flags",
    [
        ["-out_nodes=h"],
        ["--out-nodes=h"],
        ["--out_node=h"],
        ["-out-n", "h"],
        ["-insert_op_conf=", "--out_nodes=h"],
        ["--precision_mode", "", "--out_nodes", "h", "--log", ""],
        ["--soc_version", "-out_nodes=y", "--out_nodes", "h"],
    ],
)
def test_each_spelling_sets_the_flag(flags):
    build(*flags)
    assert [output.name for output in Model("m.om").outputs] == ["h"]


def test_pyatc_takes_the_same_spellings():
    flags = [f"-model={save(onnx_model(MODEL))}", "-output=m", "--auto-tune=RL,GA"]
    assert "--auto_tune_mode tunes nothing" in run(BIN / "pyatc", *flags)
    assert "--input_shape" in atc("-help") == atc("-h") == atc("-h=1")


@pytest.mark.parametrize(
    ("flag", "ending"),
    [
        ("--ouptut_type=FP16", "no flag --ouptut_type; did you mean '--output_type'?"),
        ("--output_name=y", "no flag --output_name"),
        ("--op_debug_list=a", "no flag --op_debug_list"),
        ("--dynamic_i_size=1", "no flag --dynamic_i_size"),
        ("--host_env=linux", "it is the start of --host_env_cpu, --host_env_os"),
        ("--device=cuda", "and an NPU's compiler with --target"),
        ("--is_input_adjust_hw_layout=false,true", "use the model's own layout"),
        ("--is_output_adjust_hw_layout=true", "use the model's own layout"),
        ("--raw_ge_options=options.json", "give them as flags"),
        ("--host_env_cpu=../up", "such as linux or aarch64"),
    ],
)
def test_a_refusal_points_to_no_flag_with_another_purpose(flag, ending):
    assert build(flag, status=255).rstrip().endswith(ending)


def test_caffe_is_refused_by_name():
    assert "Caffe models are not read" in build(
        "--framework=0", "--weight=w.caffemodel", status=255
    )


def test_the_manual_lists_the_table_and_each_flag_leaves_the_om_as_it_is():
    table = (ROOT / "compiler/driver/ascend_flags.cc").read_text().partition("});")[0]
    names = set(re.findall(r'\{"(\w+)"', table))
    assert names <= set(re.findall(r"`--(\w+)", MANUAL))
    names -= {"raw_ge_options", "host_env_os", "host_env_cpu"}
    build()
    plain = Path("m.om").read_bytes()
    (note,) = re.findall(r"Note: (.*) tune nothing", build(*[f"--{name}=0" for name in names]))
    assert Path("m.om").read_bytes() == plain
    silent = {"is_input_adjust_hw_layout", "is_output_adjust_hw_layout", "display_model_info"}
    assert set(re.findall(r"--(\w+)", note)) == names - silent


def test_the_model_is_described_on_request():
    quiet = build()
    facts = atc("--mode=6", "--om=m.om").splitlines()[1]
    assert facts in build("--display_model_info=1")
    assert facts not in quiet


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ("--input_shape=x:-1,3 --host_env_os=linux --host_env_cpu=aarch64", "m_linux_aarch64.om"),
        ("--host_env_os=minios", f"m_minios_{platform.machine()}.om"),
        ("--input_shape=x:1~4,3 --soc_version=Ascend310", f"m_linux_{platform.machine()}.om"),
        ("--input_shape=x:2,3 --host_env_cpu=aarch64", None),
        ("--input_shape=x:-1,3 --dynamic_batch_size=1,2 --host_env_cpu=aarch64", None),
        ("--input_shape=x:-1,3", None),
    ],
)
def test_open_sizes_are_also_written_under_ges_name(flags, name):
    for _ in range(2):
        build(*flags.split())
    assert oms() == ["m.om", *filter(None, [name])]
    x = random(2, 3)
    assert_outputs(Model(oms()[-1]).run({"x": x}), [-np.maximum(x, 0)])


def test_a_new_copy_is_as_private_as_its_om():
    write("m.om", "").chmod(0o640)
    copy = Path("m_linux_aarch64.om")
    build("--host_env_cpu=aarch64")
    assert copy.stat().st_mode & 0o777 == 0o640
    assert copy.read_bytes() == Path("m.om").read_bytes()
    copy.chmod(0o600)
    build("--host_env_cpu=aarch64")
    assert copy.stat().st_mode & 0o777 == 0o600


def test_files_that_ge_would_write_are_said_to_be_missing():
    printed = build("--external_weight=1", "--save_original_model=true")
    assert "no folder of weights" in printed and "no original model" in printed
    assert "no folder" not in build("--external_weight=0")


def test_no_output_replaces_a_file_that_a_tuning_flag_names():
    write("m.om", "mine")
    assert "--op_debug_config" in build("--op_debug_config=m.om", status=255)
    assert Path("m.om").read_text() == "mine"


def test_option_maps_take_ges_keys(capfd):
    graph = Graph.from_onnx(save(onnx_model(MODEL)))
    offline_compile.build_initialize({"ge.enableSmallChannel": "1", "ge.exec.deviceId": "0"})
    try:
        offline_compile.build_model(graph, {"ge.exec.disableReuseMemory": "1", "sparsity": "0"})
        note = "--disable_reuse_memory, --enable_small_channel, --sparsity tune nothing"
        assert note in capfd.readouterr().out
        with pytest.raises((GeError, ValueError), match="NC1HWC0"):
            offline_compile.build_model(graph, {"ge.is_input_adjust_hw_layout": "true"})
    finally:
        offline_compile.build_finalize()
