"""The flag --state, and what sessions, omrun and ACL do with its models."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error, Model
from support.language_models import FORMS, SIZE, STATE, decoder, merged_decoder, streaming
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.npu import TESTNPU
from support.programs import atc, omrun, run

APPEND = """(float[N, T, 4] x, float[N, P, 4] past) => (y, present) {
    present = Concat<axis = 1>(past, x)  y = ReduceSum<keepdims = 0>(present, one)
}"""
TOTAL = """(float[2, 4] x, float[2, 4] past) => (y, present) {
    present = Add(past, x)  y = Neg(present)
}"""
PAIR = "--state=past:present"


def appending():
    return onnx_model(APPEND, {"one": [1]})


def feeds_of(model, first, count, batch=1):
    known = {
        "input_ids": np.arange(first, first + count) % 50,
        "attention_mask": np.ones(first + count, np.int64),
        "position_ids": np.arange(first, first + count),
    }
    return {info.name: np.tile(known[info.name], (batch, 1)) for info in model.inputs}


def steps_of_last_run(*runs):
    """The kernel and the shapes of each."""
    for number, feeds in enumerate(runs):
        np.savez(f"{number}.npz", **feeds)
    later = (f"--then={number}.npz" for number in range(1, len(runs)))
    omrun("model.om", "--inputs=0.npz", *later, "--trace=trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    return [(event["name"], event["args"]["shapes"]) for event in events]


def test_state_is_neither_input_nor_output():
    model = compile_model(appending(), PAIR)
    names = [[info.name for info in side] for side in (model.inputs, model.outputs, model.states)]
    assert names == [["x"], ["y"], ["past"]]
    assert "state  past: float32[N, P, 4]" in omrun("model.om", "--info")
    assert "state 'past': float32[N, P, 4]" in atc("--mode=6", "--om=model.om")
    x = random(2, 3, 4)
    with pytest.raises(Error, match="'past' is state, which the session keeps; feed only 'x'"):
        model.session().run({"x": x, "past": x})
    with pytest.raises(Error, match=r"only a session can run it; open one with model.session\(\)"):
        model.run({"x": x})


@pytest.mark.parametrize("flags", [[], [PAIR]])
def test_only_a_file_with_state_needs_a_runtime_that_knows_it(flags):
    compile_model(appending(), *flags)
    atc("--mode=1", "--om=model.om", "--json=model.json")
    features = json.loads(Path("model.json").read_text())["features"]
    assert ("Plan.states" in features) == bool(flags)
    assert any("state" in name.lower() or "update" in name for name in features) == bool(flags)


@pytest.mark.parametrize(
    ("form", "dtype", "mode", "cache"),
    [(form, np.float32, "origin", "float32") for form in FORMS]
    + [(form, np.float32, "mixed_float16", "float16") for form in FORMS]
    + [(form, np.float16, "origin", "float16") for form in ("group_query", "attention")],
)
def test_attention_is_the_only_step_that_touches_the_whole_cache(form, dtype, mode, cache):
    model = compile_model(decoder(form, dtype=dtype), STATE, f"--precision_mode_v2={mode}")
    assert f"0.key: {cache}[" in omrun("model.om", "--info")
    steps = steps_of_last_run(feeds_of(model, 0, 76, batch=3), feeds_of(model, 76, 1, batch=3))
    whole = [
        name for name, shapes in steps if re.search(rf",7[67],{SIZE}\]|,{SIZE},7[67]\]", shapes)
    ]
    # A scatter is given the whole, and writes only its updates.
    assert [name[:9] for name in whole if name != "Scatter"] == ["Attention"] * 2


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("form", FORMS)
def test_a_cache_is_not_said_to_be_copied(form, dtype):
    said = atc(f"--model={save(decoder(form, dtype=dtype))}", "--output=model", STATE, "--verify")
    assert "Note" not in said


def test_a_merged_decoder_copies_neither_of_its_caches():
    compile_model(merged_decoder(), "--state=past_*:present_*")
    first = {"input_ids": [[1] * 76], "encoded": random(1, 77, SIZE), "use_cache_branch": [False]}
    steps = steps_of_last_run(first, first | {"input_ids": [[2]], "use_cache_branch": [True]})
    assert [name[:9] for name, shapes in steps if re.search("7[67]", shapes)] == ["Attention"] * 2


def test_a_cache_that_is_rearranged_is_copied_and_can_be_rewound():
    text = """(float[N, T, 4] x, float[N, 4, P] past) => (y, present) {
        rows = Transpose<perm = [0, 2, 1]>(past)  y = Concat<axis = 1>(rows, x)
        present = Transpose<perm = [0, 2, 1]>(y)
    }"""
    said = atc(f"--model={save(onnx_model(text))}", "--output=model", PAIR)
    assert "the state 'past' is copied in every run" in said
    session, x = Model("model.om").session(), random(2, 5, 4)
    session.run({"x": x})
    session.rewind(3)
    assert_outputs(session.run({"x": x}), [np.hstack([x[:, :3], x])])


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("y = Concat<axis = 0>(past, x)  present = Slice(y, start, end)", [2, 3, 4, 1, 2, 3, 4]),
        ("y = Concat<axis = 0>(x, past)  present = Identity(y)", [1, 2, 3, 4, 1, 2, 3, 4]),
        ("y = Concat<axis = 0>(past, x)  present = Neg(y)", [-1, -2, -3, -4, 1, 2, 3, 4]),
    ],
)
def test_state_that_does_more_than_append_starts_empty_and_cannot_be_rewound(nodes, expected):
    text = f"(float[T] x, float[P] past) => (y, present) {{ {nodes} }}"
    session = compile_model(onnx_model(text, {"start": [-3], "end": [99]}), PAIR).session()
    session.run({"x": [1, 2, 3, 4]})
    with pytest.raises(Error, match="cannot rewind to 2: state 'past' keeps no history"):
        session.rewind(2)
    assert_outputs(session.run({"x": [1, 2, 3, 4]}), [np.float32(expected)])


@pytest.mark.parametrize(
    "nodes",
    [
        "all = Concat<axis = 0>(past, x)  present = ScatterElements(all, zero, x)",
        """all = Pad(past, pads)  present = ScatterElements<reduction = "add">(all, zero, x)""",
        """other = Neg(past)  present = If(on) <
            then_branch = a () => (p) { p = Concat<axis = 0>(other, x) },
            else_branch = b () => (q) { q = Concat<axis = 0>(past, x) }>""",
    ],
)
def test_state_whose_earlier_rows_change_cannot_be_rewound(nodes):
    text = f"(float[1] x, bool on, float[P] past) => (y, present) {{ {nodes}  y = Neg(x) }}"
    session = compile_model(onnx_model(text, {"zero": [0], "pads": [0, 1]}), PAIR).session()
    for _ in range(2):
        session.run({"x": [1], "on": True})
    with pytest.raises(Error, match="state 'past' keeps no history"):
        session.rewind(1)


def test_state_that_a_branch_makes_from_its_past_is_forgotten_at_the_start():
    text = """(float[1] x, bool on, float[1] past) => (y, present) {
        y = Add(past, x)  present = If(on) <
            then_branch = a () => (p) { p = Abs(y) },
            else_branch = b () => (q) { q = Identity(past) }>
    }"""
    session, feeds = compile_model(onnx_model(text), PAIR).session(), {"x": [1], "on": True}
    assert [session.run(feeds)[0][0] for _ in range(2)] == [1, 2]
    session.rewind(0)
    assert session.run(feeds)[0][0] == 1


def test_a_merged_decoder_may_convert_its_caches_outside_the_branches():
    text = """(float[1, 1, T, 4] x, bool later, float[1, 1, P, 4] past_own,
        float[N, 1, F, 4] past_cross) => (y, present_own, present_cross) {
        x16 = Cast<to = 10>(x)
        own16 = Cast<to = 10>(past_own)  cross16 = Cast<to = 10>(past_cross)
        y, own, cross = If(later) <
            then_branch = a () => (both, longer, empty) {
                longer = Concat<axis = 2>(own16, x16)  both = Concat<axis = 2>(cross16, longer)
                empty = Constant<value = float16[0, 1, 1, 4] {}>()
            },
            else_branch = b () => (same, first, negated) {
                same = Identity(x16)  first = Identity(x16)  negated = Neg(x16)
            }>
        present_own = Cast<to = 1>(own)  present_cross = Cast<to = 1>(cross)
    }"""
    session = compile_model(onnx_model(text), "--state=past_*:present_*").session()
    x = random(1, 1, 2, 4)
    for run_number in range(3):
        session.run({"x": x, "later": run_number > 0})
    session.rewind(3)
    expected = np.concatenate([-x, x, x[:, :, :1], x], 2, dtype=np.float16)
    assert_outputs(session.run({"x": x, "later": True}), [expected])


def test_a_stand_in_that_would_replace_a_cache_is_refused():
    model = merged_decoder()
    model.graph.node[0].output[2] = "result"
    model.graph.node.add(op_type="Neg", input=["result"], output=["present_cross"])
    said = atc(f"--model={save(model)}", "--output=model", "--state=past_*:present_*", status=255)
    assert "an empty stand-in for 'present_cross'" in said


def test_verification_makes_a_mask_as_long_as_its_name_says():
    text = """(float[N, T, 4] x, float[N, "P + T"] mask, float[N, P, 4] past) => (y, present) {
        present = Concat<axis = 1>(past, x)  sizes = Shape(present)  total = Gather(sizes, one)
        last = Sub(total, one)  y = Gather<axis = 1>(mask, last)
    }"""
    model = onnx_model(text, {"one": 1})
    assert "Verified" in atc(f"--model={save(model)}", "--output=model", PAIR, "--verify")


def test_a_cache_of_fixed_size_is_written_in_place_and_restored_after_a_failure():
    text = """(float[2, 1, 4] x, int64[2] at, int64[1] row, float[2, 77, 4] past) => (y, present) {
        present = TensorScatter<axis = 1>(past, x, at)  y = Gather<axis = 1>(present, row)
    }"""
    session = compile_model(onnx_model(text, opset=24), PAIR).session()
    x = random(2, 1, 4)
    feeds = {"x": x, "at": [5, 6], "row": [5]}
    session.run(feeds)
    with pytest.raises(Error, match="index 99 is out of range"):
        session.run({"x": -x, "at": [5, 5], "row": [99]})
    assert_outputs(session.run(feeds | {"at": [0, 0]}), [x * np.float32([[[1]], [[0]]])])
    assert not [name for name, shapes in steps_of_last_run(feeds) if "[2,77,4]" in shapes]


def test_a_scatter_leaves_the_old_state_to_another_reader():
    text = """(float[1, 1, 4] x, float[1, 3, 4] past) => (y, present) {
        present = TensorScatter<axis = 1>(past, x)  y = Sub(present, past)
    }"""
    session = compile_model(onnx_model(text, opset=24), PAIR).session()
    x = random(1, 1, 4)
    session.run({"x": x})
    assert_outputs([session.run({"x": 3 * x})[0][:, :1]], [2 * x])


def test_states_may_change_places():
    text = """(float[2] x, float[2] a, float[2] b) => (y, next_a, next_b) {
        next_a = Add(b, x)  next_b = Identity(a)  y = Identity(b)
    }"""
    session = compile_model(onnx_model(text), "--state=a:next_a; b:next_b").session()
    assert [session.run({"x": [n, n]})[0][0] for n in range(1, 6)] == [0, 0, 1, 2, 4]


def test_a_long_state_keeps_its_contents_as_it_grows():
    session = compile_model(appending(), PAIR).session()
    total = 0
    for count in [1, 1000, 3000, 7, 100_000, 1, 500_000]:
        total += count
        (y,) = session.run({"x": np.ones((2, count, 4), np.float32)})
        assert (session.length, y.tolist()) == (total, [[total] * 4] * 2)


def test_sessions_run_at_once_each_with_its_own_state():
    model = compile_model(decoder("group_query"), STATE)

    def generate(prompt):
        session = model.session()
        spans = [(0, prompt), *((first, 1) for first in range(prompt, prompt + 30))]
        return [session.run(feeds_of(model, *span))[0] for span in spans]

    with ThreadPoolExecutor(4) as pool:
        for prompt, outputs in enumerate(pool.map(generate, range(1, 9)), 1):
            assert_outputs(outputs, generate(prompt), rtol=0, atol=0)


def test_the_memory_limit_counts_each_sessions_state():
    compile_model(appending(), PAIR)
    model = Model("model.om", memory_limit=100_000)
    session, x = model.session(), np.ones((1, 1000, 4), np.float32)
    for _ in range(6):
        session.run({"x": x})
    with pytest.raises(Error, match="with the session's state, and the limit is 100000; rewind"):
        session.run({"x": x})
    assert session.length == 6000
    model.session().run({"x": x})
    session.rewind(4000)
    assert session.run({"x": x})[0][0, 0] == 5000


def test_a_short_run_gives_back_the_memory_of_a_long_one():
    text = """(float[N, T, 4] x, float[N, P, 4] past) => (y, present) {
        present = Concat<axis = 1>(past, x)  wide = MatMul(x, w)  y = MatMul(wide, v)
    }"""
    w, v = random(4, 4096), random(4096, 4) / 4096
    compile_model(onnx_model(text, {"w": w, "v": v}), PAIR)
    session = Model("model.om", device="cpu").session()

    def resident_after(tokens):
        x = random(1, tokens, 4)
        assert_outputs(session.run({"x": x}), [x @ (w @ v)], atol=1e-4)
        return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10

    for _ in range(2):
        assert resident_after(4096) - resident_after(1) > 48 << 20  # Of 64 MB.


def test_the_places_in_a_cache_are_found_before_any_product():
    """Or else the first layer's tensors would outlive their segment, and keep their own memory."""
    model = compile_model(decoder("group_query"), STATE)
    kernels = [kernel for kernel, _ in steps_of_last_run(feeds_of(model, 0, 5))]
    assert kernels.index("Iota") < kernels.index("MatMul")


def test_a_range_bounds_the_length():
    session = compile_model(appending(), PAIR, "--input_shape=past:-1,0~5,4").session()
    session.run({"x": random(1, 5, 4)})
    with pytest.raises(
        Error, match=r"state 'past' would have the shape \[1, 6, 4\], but the model"
    ):
        session.run({"x": random(1, 1, 4)})
    assert session.length == 5


def test_the_batch_may_change_only_at_the_start():
    session = compile_model(appending(), PAIR).session()
    session.run({"x": random(2, 3, 4)})
    with pytest.raises(Error, match="axis 0 of input 'x' is 3, but it was 2 when the state 'past'"):
        session.run({"x": random(3, 1, 4)})
    with pytest.raises(Error, match="give a length from 0 to the session's, which is 3"):
        session.rewind(-1)
    session.rewind(0)
    assert_outputs(session.run({"x": random(3, 1, 4)}), [random(3, 1, 4)[:, 0]])


def test_a_session_of_a_model_without_state_has_nothing_to_forget():
    session = compile_model(appending()).session()
    session.rewind(0)
    session.reset()
    assert session.length == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state=past"], "'past' names no output; write INPUT:OUTPUT"),
        (["--state=pasd:present"], "no input 'pasd'; its inputs are x, past; did you mean 'past'?"),
        (
            ["--state=pa*:pre*"],
            "no output 'prest' for its input 'past'; its outputs are y, present",
        ),
        (["--state=pa*:present"], "must have one * on each side, or none"),
        (["--state=past:present;x:present"], "names 'present' twice"),
        (["--state=past:y"], "the output 'y' is float32["),
        ([PAIR, "--input_fp16_nodes=past"], "pair tensors of one type"),
        ([PAIR, "--input_shape=x:1,1,4;past:1,8,4"], "leave a size that grows open"),
        ([PAIR, "--input_shape=past:-1,1~8,4"], "'past' starts empty"),
        ([PAIR, "--input_shape=past:-1,3,4", "--dynamic_batch_size=1,2"], "gears choose"),
    ],
)
def test_a_bad_flag_is_refused(flags, message):
    assert message in atc(f"--model={save(appending())}", "--output=model", *flags, status=255)
    assert not Path("model.om").exists()


def test_names_may_hold_colons():
    text = re.sub(r"\b(past|present)\b", r'"\1:0"', TOTAL)
    assert compile_model(onnx_model(text), "--state=past:0:present:0").states[0].name == "past:0"


def test_other_flags_see_the_inputs_and_outputs_that_are_left():
    text = APPEND.replace(
        "float[N, T, 4] x, float[N, P, 4] past", "float[N, P, 4] past, float[N, T, 4] x"
    )
    flags = ["--input_shape=x:-1,1,4", "--dynamic_batch_size=2,4", "--output_type=FP16"]
    session = compile_model(onnx_model(text, {"one": [1]}), PAIR, *flags).session()
    with pytest.raises(Error, match="match no gear: axis 0 of 'x' is 3"):
        session.run({"x": random(3, 1, 4)})
    session.run({"x": np.ones((2, 1, 4), np.float32)})
    assert_outputs(
        session.run({"x": np.ones((2, 1, 4), np.float32)}), [np.full((2, 4), 2, np.float16)]
    )


def test_an_npu_takes_state_of_fixed_size():
    atc(f"--model={save(onnx_model(TOTAL))}", "--output=model", PAIR, TESTNPU, "--verify")
    session, x = Model("model.om", device="testnpu").session(), random(2, 4)
    for count in (1, 2, 3):
        assert_outputs(session.run({"x": x}), [-count * x])


@pytest.mark.parametrize(
    ("make", "flag"),
    [
        (lambda: decoder("concat"), "past_key_values.*:present.*"),
        (streaming, "past_*:present_*"),
        (appending, "past*:present*"),
    ],
)
def test_atc_suggests_the_flag(make, flag):
    assert f'--state="{flag}"' in atc(f"--model={save(make())}", "--output=model")
    assert "--state" not in atc("--model=model.onnx", "--output=model", f"--state={flag}")


@pytest.mark.parametrize("text", [APPEND, TOTAL])
def test_omrun_runs_in_turn_and_repeats_the_last_run_from_the_same_state(text):
    compile_model(
        onnx_model(text, {"one": [1]}), PAIR, *["--input_shape=past:-1,0~3,4"] * (text == APPEND)
    )
    np.savez("x.npz", x=np.ones((2, 1, 4) if text == APPEND else (2, 4), np.float32))
    runs = ["--inputs=x.npz", "--then=x.npz", "--then=x.npz"]
    omrun("model.om", *runs, "--outputs=y.npz", "--bench", "--profile", "--seconds=0.01")
    assert abs(np.load("y.npz")["y"]).tolist() == [[3] * 4] * 2


def test_acl_refuses_state(acl_client):
    compile_model(onnx_model(TOTAL), PAIR)
    assert "ACL has no sessions" in run(acl_client, "synchronous", "model.om", status=1)
