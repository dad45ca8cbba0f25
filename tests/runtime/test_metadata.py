"""What an ONNX file says about its model reaches the OM, and everything that reads one."""

import json
from pathlib import Path

import onnx
import pytest
from ge.graph import Graph
from ge.rt2 import Metadata, Model
from support.caching import build, build_and_compare, make_project, pass_source
from support.models import compile_model, onnx_model, onnxruntime_session, save
from support.programs import atc, omrun

EXPECTED = Metadata(
    producer_name="exporter",
    producer_version="2.1",
    domain="org.example",
    description="Finds cats.\nAnd 犬.",
    graph_name="main",
    graph_description="One node.",
    version=-(2**40),
    custom={"labels": "cat,dog", "": "no key", "empty": "", "version": "its own"},
)


def described_model():
    model = onnx_model("(float[2] x) => (y) { y = Relu(x) }")
    model.producer_name, model.producer_version = EXPECTED[:2]
    model.domain, model.doc_string = EXPECTED[2:4]
    model.graph.name, model.graph.doc_string = EXPECTED[4:6]
    model.model_version = EXPECTED.version
    model.metadata_props.add(key="labels", value="the later one counts")
    for key, value in EXPECTED.custom.items():
        model.metadata_props.add(key=key, value=value)
    return model


def test_agrees_with_onnxruntime():
    ours = compile_model(described_model()).metadata
    assert ours == EXPECTED
    theirs = onnxruntime_session(described_model()).get_modelmeta()
    assert ours.custom == theirs.custom_metadata_map
    for field in set(Metadata._fields) - {"custom", "producer_version"}:
        assert getattr(ours, field) == getattr(theirs, field)


def test_the_tools_show_it():
    compile_model(described_model())
    for shown in omrun("model.om", "--info"), atc("--mode=6", "--om=model.om"):
        assert "producer_name: exporter\n" in shown
        assert "description: Finds cats.\\x0aAnd 犬.\n" in shown
        assert "custom.labels: cat,dog\n" in shown
    atc("--mode=1", "--om=model.om", "--json=model.json")
    assert json.loads(Path("model.json").read_text())["metadata"]["domain"] == "org.example"


def test_graph_files_and_exports_keep_it():
    Graph.from_onnx(save(described_model())).save_to_air("model.air")
    atc("--framework=1", "--model=model.air", "--output=first", "--export_onnx=exported.onnx")
    atc("--model=exported.onnx", "--output=second")
    assert Model("first.om").metadata == Model("second.om").metadata == EXPECTED


def test_long_and_broken_texts():
    model, hostile = described_model(), b"\x1b[2J\xff\0\xc3"
    model.metadata_props.add(key="#" * len(hostile), value="#" * len(hostile))
    model.metadata_props.add(key="vocabulary", value="犬" * 3_000_000)
    for index in range(20_000):
        model.metadata_props.add(key=f"class{index}", value=str(index))
    Path("model.onnx").write_bytes(model.SerializeToString().replace(b"#" * len(hostile), hostile))
    atc("--model=model.onnx", "--output=model")
    custom, text = Model("model.om").metadata.custom, hostile.decode(errors="surrogateescape")
    assert (custom[text], len(custom["vocabulary"]), custom["class7"]) == (text, 3_000_000, "7")
    for shown in omrun("model.om", "--info"), atc("--mode=6", "--om=model.om"):
        assert r"custom.\x1b[2J\xff\x00\xc3: \x1b[2J\xff\x00\xc3" in shown
        assert f"custom.vocabulary: {'犬' * 66}... (9000000 bytes)\n" in shown


def test_a_change_to_it_hits_the_cache_and_reaches_the_file():
    hook = """
        try:
            value = graph.get_attr("_metadata.version")
        except RuntimeError:
            value = None
    """
    make_project({"passes/tune.py": pass_source(hook)})
    build()
    model = onnx.load("model.onnx")
    model.model_version = 2
    model.metadata_props.add(key="trained", value="today")
    save(model)
    build_and_compare().assert_all_hits()
    assert Model("model.om").metadata[-2:] == (2, {"trained": "today"})


def compile_with_attribute(name, value, status):
    graph = Graph.from_onnx(save(described_model()))
    graph.set_attr(name, value)
    graph.save_to_air("model.air")
    return atc("--framework=1", "--model=model.air", "--output=model", status=status)


def test_an_empty_list_clears_the_custom_entries():
    compile_with_attribute("_metadata.custom", [], status=0)
    assert Model("model.om").metadata == EXPECTED._replace(custom={})


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("_metadata.version", "two", "must be of type"),
        ("_metadata.custom", ["labels", "cat", "trained"], "must hold keys and values in turn"),
    ],
)
def test_a_malformed_attribute_is_refused(name, value, reason):
    assert f"'{name}' {reason}" in compile_with_attribute(name, value, status=255)


@pytest.mark.parametrize("name", ["gears", "attention"])
def test_format_1_has_none(name):
    metadata = Model(Path(__file__).parent / f"format1/{name}.om").metadata
    assert metadata == Metadata(*[""] * 6, 0, {})
