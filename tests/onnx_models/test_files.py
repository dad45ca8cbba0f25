"""ONNX files as exporters really write them, and files that are something else."""

import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from ge.rt2 import Model
from onnx import TensorProto, helper, numpy_helper
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc

X = random(2, 300)
W = random(300)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1200\n"


def scaling():
    return onnx_model("(float[2,300] x) => (y) { y = Mul(x, w) }", {"w": W})


def refusal(path, *flags):
    return atc(f"--model={path}", "--output=model", *flags, status=255)


def run_file(path, feeds, *flags):
    atc(f"--model={path}", "--output=model", *flags)
    return Model("model.om").run(feeds)


def make_external(tensor, location, **more):
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **more}.items():
        tensor.external_data.add(key=key, value=str(value))


def write_external(location, **more):
    """Writes folder/model.onnx, and not the data."""
    model = scaling()
    make_external(model.graph.initializer[0], location, **more)
    Path("folder").mkdir()
    Path("folder/model.onnx").write_bytes(model.SerializeToString())
    return Path("folder/model.onnx")


def test_external_data_may_be_unaligned_and_in_a_subfolder():
    path = write_external("data/w.bin", offset=3, length=W.nbytes)
    Path("folder/data").mkdir()
    Path("folder/data/w.bin").write_bytes(b"abc" + W.tobytes() + b"rest")
    assert_outputs(run_file(path, {"x": X}), [X * W])


def test_the_links_of_a_hugging_face_cache():
    write_external("model.onnx_data").parent.rename("blobs")
    Path("blobs/model.onnx").rename("blobs/11")
    Path("blobs/22").write_bytes(W.tobytes())
    Path("snapshots/main").mkdir(parents=True)
    Path("snapshots/main/model.onnx").symlink_to("../../blobs/11")
    Path("snapshots/main/model.onnx_data").symlink_to("../../blobs/22")
    assert_outputs(run_file("snapshots/main/model.onnx", {"x": X}), [X * W])


@pytest.mark.parametrize("location", ["../w.bin", "{here}/w.bin", "link.bin", "up/w.bin"])
def test_external_data_outside_the_folder_is_not_read(location, tmp_path):
    path = write_external(location.format(here=tmp_path))
    Path("w.bin").write_bytes(W.tobytes())
    Path("folder/link.bin").symlink_to("../w.bin")
    Path("folder/up").symlink_to("..")
    assert "outside the model's folder" in refusal(path)


@pytest.mark.parametrize(
    ("contents", "fields", "message"),
    [
        (None, {}, "keep that file with the model"),
        (W.tobytes()[:-1], {}, "truncated"),
        (LFS_POINTER, {}, "git lfs pull"),
        (W.tobytes(), {"offset": 2**64 - 1}, "past the end"),
        (W.tobytes(), {"offset": "-4"}, "'-4' for a number"),
        (W.tobytes(), {"length": 8}, "needs 1200 bytes"),
    ],
    ids=range(6),
)
def test_bad_external_data_is_named(contents, fields, message):
    path = write_external("w.bin", **fields)
    if contents:
        Path("folder/w.bin").write_bytes(contents)
    output = refusal(path)
    assert "tensor 'w'" in output
    assert message in output


def test_a_tensor_of_over_four_gigabytes():
    rows = 2**20 + 3
    model = onnx_model(
        f"() => (y) <int64 last = {{{rows - 1}}}> {{ y = Gather(table, last) }}",
        {"table": np.zeros((1, 1024), np.float32)},
    )
    table = model.graph.initializer[1]
    table.dims[0] = rows
    make_external(table, "table.bin")
    Path("model.onnx").write_bytes(model.SerializeToString())
    with open("table.bin", "wb") as sparse:
        sparse.seek((rows - 1) * 4096)
        sparse.write(random(1024).tobytes())
    assert_outputs(run_file("model.onnx", {}), [random(1024)])


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "uint32", "int64", "uint64", "f2", "f4", "f8"]
)
def test_values_in_their_typed_fields(dtype):
    values = np.array([0, 1, -3, 100]).astype(dtype)
    model = onnx_model("() => (y) { y = Identity(w) }")
    kind = helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(helper.make_tensor("w", kind, [4], values))
    assert_outputs(compile_model(model).run({}), [values])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    model = onnx_model("() => (y) { y = Identity(w) }")
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    model.graph.sparse_initializer.append(sparse)
    assert compile_model(model).run({})[0].tolist() == [[0, 7, 0], [0, 0, 8]]


def test_unsorted_nodes_equal_names_stale_types_and_dead_ends():
    model = onnx_model("""(float[2,300] x) => (int8[7] y) <int64[9,9] a> {
      [same] y = Sub(b, a)
      dead = nobody.Unknown(x)
      [same] b = Exp(a)
      a = Neg(x)
    }""")
    assert_outputs(compile_model(model).run({"x": X}), [np.exp(-X) + X])


def test_a_long_chain_in_reverse_order():
    nodes = [helper.make_node("Identity", [f"t{i}"], [f"t{i + 1}"]) for i in range(20_000)]
    model = onnx_model("(float[2,300] t0) => (t20000) {}")
    model.graph.node.extend(reversed(nodes))
    assert_outputs(compile_model(model).run({"t0": X}), [X])


def test_an_initializer_is_an_input_only_if_its_shape_is_given():
    model = scaling()
    model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [300]))
    assert [value.name for value in compile_model(model).inputs] == ["x"]
    for source in (model, scaling()):
        compiled = compile_model(source, "--input_shape=w:300")
        assert_outputs(compiled.run({"x": X, "w": -W}), [X * -W])


def test_an_input_of_unknown_rank_needs_its_shape():
    path = save(onnx_model("(float[] x) => (y) { y = Neg(x) }"))
    assert "--input_shape" in refusal(path)
    assert_outputs(run_file(path, {"x": X}, "--input_shape=x:-1,-1"), [-X])


def test_chosen_outputs_cut_off_what_is_not_supported():
    path = save(onnx_model("(float[2,300] x) => (y) { [flip] a = Neg(x)  y = nobody.Unknown(a) }"))
    assert_outputs(run_file(path, {"x": X}, "--out_nodes=flip:0"), [-X])
    assert "did you mean 'flip:0'" in refusal(path, "--out_nodes=flop:0")


FUNCTIONS = """(float[2,300] x, bool flag) => (y, z) {
  y = local.Outer<slope=0.25>(x, flag)
  z = local.Outer(x, flag)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer <slope: float = 0.5> (x, flag) => (y) {
  y = If(flag) <then_branch = a () => (t) { t = local.Inner<by: float = @slope>(x) },
                else_branch = b () => (e) { e = Identity(x) }>
}
<domain: "local", opset_import: ["" : 18]>
Inner <by> (x, top) => (y) {
  leaky = LeakyRelu<alpha: float = @by>(x)
  y = Clip(leaky, "", top)
}"""


def test_functions_with_references_defaults_and_absent_inputs():
    model = compile_model(onnx_model(FUNCTIONS))
    expected = [np.where(X < 0, X * slope, X) for slope in (0.25, 0.5)]
    assert_outputs(model.run({"x": X, "flag": np.array(True)}), expected)


def function(name, body):
    return f'<domain: "local", opset_import: ["" : 18]> {name} (x) => (y) {{ {body} }}'


def test_functions_that_would_not_end_are_refused():
    main = "(float[2] x) => (y) { y = local.F0(x) }"
    assert "call themselves" in refusal(save(onnx_model(main + function("F0", "y = local.F0(x)"))))
    doubling = [
        function(f"F{i}", f"h = local.F{i + 1}(x) y = local.F{i + 1}(h)") for i in range(40)
    ]
    text = main + "".join(doubling) + function("F40", "y = Neg(x)")
    assert "once functions are inlined" in refusal(save(onnx_model(text)))


def test_unsupported_ops_are_found_in_branches_and_functions():
    text = """(float[2] x, bool flag) => (y) {
      y = If(flag) <then_branch = a () => (t) { [first] t = Strange(x) },
                    else_branch = b () => (e) { e = local.F(x) }>
    }"""
    output = refusal(save(onnx_model(text + function("F", "y = Odd(x)"))))
    assert "Strange (domain ai.onnx): node 'first'" in output
    assert "Odd (domain ai.onnx): the node that makes 'y'" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(float[2] x) => (y) { y = Add(x, a)  a = Neg(y) }", "cycle"),
        ("(float[2] x) => (y) { y = Neg(x)  y = Abs(x) }", "define 'y'"),
        ("(float[2] x) => (y) { y = Neg(lost) }", "reads 'lost'"),
        ("(string[2] x) => (x) {}", "input 'x' has the type string"),
        ("(seq(float[2]) x) => (x) {}", "input 'x' is a sequence"),
        ("(float[2] x) => (y) { y = SequenceConstruct(x) }", "output 'y' is a sequence"),
    ],
)
def test_a_graph_that_cannot_work_is_explained(text, message):
    assert message in refusal(save(onnx_model(text)))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "git lfs pull"),
        (pickle.dumps({}, protocol=2), "torch.onnx.export"),
        (b"\x1c\0\0\0TFL3\0\0", "tf2onnx.convert --tflite"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b'\x20\0\0\0\0\0\0\0{"w":{"data_offsets":[0,4]}}', "safetensors"),
        (
            b"\x0a\x1d\x0a\x01x\x12\x0bPlaceholder\x2a\x0b\x0a\x05dtype\x12\x02\x30\x01",
            "--graphdef",
        ),
        (b"<!DOCTYPE html>\n<html>", "web page"),
        (str(scaling()).encode(), "ONNX as text"),
    ],
    ids=range(9),
)
def test_another_kind_of_file_is_named(contents, message):
    Path("model.onnx").write_bytes(contents)
    assert message in refusal("model.onnx")


def test_a_pytorch_archive_is_named():
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"")
    assert "a PyTorch checkpoint; load it" in refusal("model.pt")


def test_a_model_cut_anywhere_is_called_truncated():
    whole = onnx_model("(float[2] x) => (y) { y = Neg(x) }").SerializeToString()
    for length in range(2, len(whole)):
        Path("model.onnx").write_bytes(whole[:length])
        assert "truncated" in refusal("model.onnx")


def test_the_text_of_a_dump_is_an_onnx_model():
    model = onnx_model(FUNCTIONS)
    model.graph.node[0].name = 'größe "1"\n'
    compile_model(model, env={"DUMP_GE_GRAPH": 1, "DUMP_GRAPH_FORMAT": "onnx"})
    dump = onnx.load(min(Path().glob("ge_onnx_*.pbtxt")), "textproto")
    assert [node.op_type for node in dump.graph.node].count("ge:If") == 2
