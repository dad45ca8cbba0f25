"""ge.onnxruntime's sessions, each beside one of ONNX Runtime."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ge.onnxruntime as ours
import numpy as np
import onnx
import onnxruntime as theirs
import pytest
from ge.onnxruntime.capi import onnxruntime_pybind11_state as errors
from support.models import assert_outputs, compile_model, onnx_model, random, save

MODEL = onnx_model(
    """(float[N, ?, 2] x, int64 k) => (float[A, "B + 1", C] y, float[?, ?, ?] z, int64 t) {
      y = Add(x, w)
      z = Relu(x)
      t = Neg(k)
    }""",
    {"w": random(2)},
)
MODEL.producer_name, MODEL.model_version, MODEL.doc_string = "maker", 7, "Says what it is."
onnx.helper.set_model_props(MODEL, {"characters": "a\n中\n", "stride": "32"})
FEEDS = {"x": random(3, 4, 2), "k": np.array(5)}


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    flags = [f"--cache_dir={tmp_path_factory.mktemp('cache')}"]
    source = MODEL.SerializeToString()
    return ours.InferenceSession(source, atc_flags=flags), theirs.InferenceSession(source)


@pytest.fixture
def session(sessions):
    return sessions[0]


def described(args):
    return [(arg.name, arg.type, arg.shape) for arg in args]


@pytest.mark.parametrize("names", [None, [], ["t"], ("z", "y", "z")])
def test_run_gives_the_outputs_that_are_named(sessions, names):
    assert_outputs(*(session.run(names, FEEDS) for session in sessions))


def test_inputs_outputs_and_metadata_are_onnx_runtimes(sessions):
    def facts(session):
        meta = session.get_modelmeta()
        fields = "producer_name graph_name domain description graph_description version"
        return (
            described(session.get_inputs() + session.get_outputs()),
            [getattr(meta, name) for name in [*fields.split(), "custom_metadata_map"]],
            session.get_providers(),
            session.get_provider_options(),
        )

    assert facts(sessions[0]) == facts(sessions[1])


def test_each_type_has_onnx_runtimes_name():
    types = "float double float16 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
    inputs, outputs = (", ".join(f"{t}[2] {side}_{t}" for t in types) for side in "xy")
    nodes = "\n".join(f"y_{t} = Identity(x_{t})" for t in types)
    path = save(onnx_model(f"({inputs}) => ({outputs}) {{ {nodes} }}"))
    got, wanted = (described(api.InferenceSession(path).get_outputs()) for api in (ours, theirs))
    assert got == wanted


@pytest.mark.parametrize(
    ("names", "feeds"),
    [
        (None, {"x": FEEDS["x"]}),
        (["q"], FEEDS),
        ("t", FEEDS),
        ("logits", FEEDS),
        (None, FEEDS | {"q": FEEDS["x"]}),
        (None, FEEDS | {"x": FEEDS["x"].astype(np.float64)}),
        (None, FEEDS | {"x": random(3, 2)}),
        (None, FEEDS | {"x": random(3, 4, 5)}),
    ],
)
def test_a_bad_call_raises_what_onnx_runtime_raises(sessions, names, feeds):
    def kind(session):
        with pytest.raises(Exception) as raised:
            session.run(names, feeds)
        return raised.type.__name__

    assert kind(sessions[0]) == kind(sessions[1])


def test_feeds_may_be_lists_values_strided_or_one_element_for_a_scalar(session):
    expected, x = session.run(None, FEEDS), FEEDS["x"]
    frozen = x.copy()
    frozen.flags.writeable = False
    values = [ours.OrtValue.ortvalue_from_numpy(array) for array in (x, frozen)]
    for other in (x.tolist(), np.asfortranarray(x), *values):
        assert_outputs(session.run(None, {"x": other, "k": np.array([5])}), expected, 0, 0)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        ("absent.onnx", errors.NoSuchFile, "absent.onnx"),
        (b"not a model", errors.InvalidProtobuf, "the model"),
        (b"\x89OMKIT\r\n\x02" + bytes(99), errors.InvalidProtobuf, "copy it again"),
        (onnx_model("(float[2] x) => (y) { y = acme.Foo(x) }"), errors.NotImplemented, "Foo"),
        (3, TypeError, "int"),
    ],
)
def test_a_bad_model_is_named(source, kind, message):
    with pytest.raises(kind, match=message):
        ours.InferenceSession(save(source) if isinstance(source, onnx.ModelProto) else source)


def test_arguments_that_would_be_lost_are_refused():
    with pytest.raises(TypeError, match="SessionOptions"):
        ours.InferenceSession(save(MODEL), theirs.SessionOptions())
    with pytest.raises(TypeError, match="atc_flags"):
        ours.InferenceSession("model.onnx", atc_flag="--verify")


def test_an_om_opens_by_path_or_as_bytes(session):
    compile_model(MODEL)
    for source in (Path("model.om"), Path("model.om").read_bytes()):
        opened = ours.InferenceSession(source)
        assert_outputs(opened.run(None, FEEDS), session.run(None, FEEDS))
        assert described(opened.get_inputs()) == described(session.get_inputs())
        assert opened.get_modelmeta().custom_metadata_map["stride"] == "32"
    with pytest.raises(errors.InvalidArgument, match="compiled already"):
        ours.InferenceSession("model.om", atc_flags="--output_type=FP16")


@pytest.mark.parametrize(
    ("key", "labels"), [("int64", "ints = [7, 3, 5]"), ("string", 'strings = ["b", "a", "中"]')]
)
def test_a_classifier_gives_its_labels_and_maps(key, labels):
    model = onnx_model(
        f"""(float[N, 2] x) => ({key}[N] label, seq(map({key}, float[])) maps) {{
          label, scores = ai.onnx.ml.LinearClassifier<classlabels_{labels},
            coefficients = [1.0, 0.0, 0.0, 1.0, -1.0, -1.0], intercepts = [0.0, 0.5, 0.0]>(x)
          maps = ai.onnx.ml.ZipMap<classlabels_{labels.replace("ints", "int64s")}>(scores)
        }}"""
    )
    # Whole numbers, so that the scores are exact.
    feeds = {"x": np.round(random(9, 2) * 4)}

    def facts(session):
        label, maps = session.run(["label", "maps"], feeds)
        outputs = [(arg.name, arg.type, len(arg.shape)) for arg in session.get_outputs()]
        return (
            label.dtype,
            label.tolist(),
            maps,
            outputs,
            session.get_modelmeta().custom_metadata_map,
        )

    compile_model(model)
    expected = facts(theirs.InferenceSession("model.onnx"))
    for source in ("model.onnx", "model.om"):
        assert facts(ours.InferenceSession(source)) == expected


def test_a_models_own_metadata_is_not_taken_for_labels():
    model = onnx_model("(int64[2] x) => (int64[2] y) { y = Neg(x) }")
    onnx.helper.set_model_props(model, {"labels.y": '["a", "b"]'})
    session = ours.InferenceSession(save(model))
    assert_outputs(session.run(None, {"x": np.array([0, -1])}), [np.array([0, 1])])


def test_an_initializer_may_be_overridden():
    text = "(float[N, 2] x, float[2] w) => (float[N, 2] y) { y = Mul(x, w) }"
    path, x = save(onnx_model(text, {"w": random(2)})), random(3, 2)

    def facts(api):
        session = api.InferenceSession(path)
        binding = session.io_binding()
        binding.bind_cpu_input("x", x)
        binding.bind_ortvalue_input("w", api.OrtValue.ortvalue_from_numpy(x[1]))
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        runs = [session.run(None, feeds) for feeds in ({"x": x}, {"x": x, "w": x[0]})]
        return (
            described(session.get_inputs()),
            described(session.get_overridable_initializers()),
            [y.tolist() for (y,) in [*runs, binding.copy_outputs_to_cpu()]],
        )

    assert facts(ours) == facts(theirs)


@pytest.mark.parametrize("shape", ["N, 160", ""])
def test_the_weights_of_an_old_export_may_be_overridden(shape):
    text = f"""(float[{shape}] x, float[160, 160] "onnx::w", float gain) => (float[] y) {{
      product = MatMul(x, "onnx::w")  y = Mul(product, gain)
    }}"""
    weights = {"onnx::w": random(160, 160), "gain": np.array(2, np.float32)}
    path, x = save(onnx_model(text, weights)), {"x": random(3, 160)}
    w, gain = {"onnx::w": random(160, 160, seed=1)}, {"gain": np.array(3, np.float32)}
    session, peer = ours.InferenceSession(path), theirs.InferenceSession(path)
    for feeds in x, x | w, x | gain, x | gain | w, x:
        assert_outputs(session.run(None, feeds), peer.run(None, feeds))
    binding = session.io_binding()
    for name, value in (x | w).items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_outputs(binding.copy_outputs_to_cpu(), peer.run(None, x | w))
    with pytest.raises(errors.InvalidArgument, match=r"'onnx::w': expected float32\[160, ?160\]"):
        session.run(None, x | {"onnx::w": random(160, 2)})


def test_an_input_with_no_rank_takes_any():
    model = onnx_model("(float[] x) => (float[] y) { y = Neg(x) }")
    session = ours.InferenceSession(save(model))
    assert described(session.get_inputs()) == [("x", "tensor(float)", [])]
    save(MODEL)  # The session keeps the model that it opened.
    for x in (random(2, 3), random(4), random(5, 1)):
        assert_outputs(session.run(["y"], {"x": x}), [-x])
    with pytest.raises(ValueError, match="'x'"):
        session.run(None, {})


def test_flags_come_from_the_variable_the_options_and_the_argument(monkeypatch):
    def output_type(*options, **flags):
        return ours.InferenceSession(path, *options, **flags).run(None, {"x": random(2)})[0].dtype

    path = save(onnx_model("(float[N] x) => (y) { y = Neg(x) }"))
    options = ours.SessionOptions()
    options.add_session_config_entry("omkit.atc_flags", "--output_type=DOUBLE")
    monkeypatch.setenv("ATC_SESSION_FLAGS", "--output_type=FP16")
    assert output_type() == np.float16
    assert output_type(options) == np.float64
    assert output_type(options, atc_flags=["--output_type=INT32"]) == np.int32
    for flags, message in [("--verfy", "--verify"), ("--output=m", "leave out"), ("'", "quot")]:
        with pytest.raises(errors.InvalidArgument, match=message):
            output_type(atc_flags=flags)


def test_a_size_that_a_flag_opens_is_shown_as_open():
    path = save(onnx_model("(float[1, 2] x) => (float[1, 2] y) { y = Neg(x) }"))
    session = ours.InferenceSession(path, atc_flags="--input_shape=x:-1,2")
    assert [arg.shape for arg in session.get_inputs() + session.get_outputs()] == [[None, 2]] * 2


def test_options_fix_sizes_and_save_the_model(session):
    options = ours.SessionOptions()
    options.add_free_dimension_override_by_name("N", 3)
    options.optimized_model_filepath = "saved.onnx"
    fixed = ours.InferenceSession(save(MODEL), options)
    assert fixed.get_inputs()[0].shape == [3, None, 2]
    assert_outputs(theirs.InferenceSession("saved.onnx").run(None, FEEDS), session.run(None, FEEDS))


def test_options_have_onnx_runtimes_fields_and_defaults():
    for kind in ("SessionOptions", "RunOptions"):
        mine, real = getattr(ours, kind)(), getattr(theirs, kind)()
        for name in dir(real):
            if not name.startswith("_") and not callable(value := getattr(real, name)):
                assert getattr(mine, name) == getattr(value, "value", value)
        with pytest.raises(AttributeError):
            mine.misspelt = 1


def test_what_is_not_supported_is_named(session):
    options = ours.SessionOptions()
    with pytest.raises(errors.NotImplemented, match="register_custom_ops_library"):
        options.register_custom_ops_library("ops.so")
    options.enable_profiling = True
    with pytest.raises(errors.NotImplemented, match="enable_profiling"):
        ours.InferenceSession(save(MODEL), options)
    with pytest.raises(errors.NotImplemented, match="'cuda'"):
        session.io_binding().bind_output("y", "cuda")
    with pytest.raises(errors.NotImplemented, match="U1"):
        ours.OrtValue.ortvalue_from_numpy(np.array(["a"]))
    with pytest.raises(AttributeError, match=r"not support onnxruntime\.SparseTensor"):
        _ = ours.SparseTensor


def test_a_provider_that_is_missing_is_passed_over(session, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    providers = ["TensorrtExecutionProvider", ("CUDAExecutionProvider", {"device_id": 1})]
    with pytest.warns(UserWarning) as warned:
        opened = ours.InferenceSession(save(MODEL), providers=providers)
    assert ["Tensorrt" in str(warning.message) for warning in warned] == [True, False]
    assert opened.get_providers() == ["CPUExecutionProvider"]
    assert_outputs(opened.run(None, FEEDS), session.run(None, FEEDS))


def test_a_terminated_run_fails(session):
    options = ours.RunOptions()
    assert_outputs(session.run(["t"], FEEDS, options), [np.array(-5)])
    options.terminate = True
    with pytest.raises(errors.Fail, match="terminate"):
        session.run(None, FEEDS, options)


def test_runs_on_other_threads(session):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda k: session.run(["t"], FEEDS | {"k": np.array(k)}), range(40))
    assert [t for (t,) in answers] == [-k for k in range(40)]
    replies = queue.Queue()
    session.run_async(["t"], FEEDS, lambda *reply: replies.put(reply), "mine")
    assert replies.get(timeout=60) == ([-5], "mine", "")
    session.run_async(["q"], FEEDS, lambda *reply: replies.put(reply), None)
    assert "'q'" in replies.get(timeout=60)[2]


def test_bindings_read_and_write_the_callers_memory(sessions):
    def results(api, session):
        x, y, t = FEEDS["x"].copy(), np.zeros((3, 4, 2), np.float32), np.array(0)
        binding = session.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_ortvalue_input("k", api.OrtValue.ortvalue_from_numpy(FEEDS["k"]))
        binding.bind_output("z")
        binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("t", api.OrtValue.ortvalue_from_numpy(t))
        session.run_with_iobinding(binding)
        first = binding.copy_outputs_to_cpu()
        x *= -2
        session.run_with_iobinding(binding)
        return [*first, y, t, *(value.numpy().copy() for value in binding.get_outputs())]

    assert_outputs(*map(results, (ours, theirs), sessions))


def test_a_buffer_of_another_shape_is_refused_and_left_alone(session):
    binding, small = session.io_binding(), np.zeros((1, 4, 2), np.float32)
    for name, array in FEEDS.items():
        binding.bind_cpu_input(name, array)
    with pytest.raises(RuntimeError, match="no output"):
        session.run_with_iobinding(binding)
    with pytest.raises(RuntimeError, match="'q'"):
        binding.bind_cpu_input("q", small)
    with pytest.raises(ValueError, match="null"):
        binding.bind_input("x", "cpu", 0, np.float32, small.shape, 0)
    binding.bind_output("y", "cpu", 0, np.float32, small.shape, small.ctypes.data)
    with pytest.raises(RuntimeError, match=r"float32\[3, 4, 2\].*float32\[1, 4, 2\]"):
        session.run_with_iobinding(binding)
    assert not small.any()


def test_values_are_as_onnx_runtimes(sessions):
    def facts(api, session):
        x = FEEDS["x"].copy()
        feeds = {
            name: api.OrtValue.ortvalue_from_numpy(a) for name, a in (FEEDS | {"x": x}).items()
        }
        feeds["x"].update_inplace(np.ones_like(x))
        (z,) = session.run_with_ort_values(["z"], feeds)
        made = api.OrtValue.ortvalue_from_shape_and_type([2, 3], np.int16)
        asked = "shape data_type element_type device_name tensor_size_in_bytes is_tensor"
        return (
            [getattr(value, name)() for value in (z, made, feeds["k"]) for name in asked.split()],
            feeds["x"].data_ptr() == x.ctypes.data,
            np.from_dlpack(z).tolist(),
        )

    assert facts(ours, sessions[0]) == facts(theirs, sessions[1])


def test_a_program_may_write_into_what_it_is_told(session):
    session.get_inputs()[0].shape[0] = 1
    session.get_modelmeta().custom_metadata_map.clear()
    assert session.get_inputs()[0].shape == ["N", None, 2]
    assert session.get_modelmeta().custom_metadata_map["stride"] == "32"


def test_members_that_programs_read_are_onnx_runtimes(sessions):
    got, wanted = (
        (str(x._inputs_meta[0]), x._outputs_meta[0].name, x._providers, x._model_meta.version)
        for x in sessions
    )
    assert got == wanted


def test_a_derived_class_keeps_its_own_members():
    class Derived(ours.InferenceSession):
        def _run(self, feeds):
            self._loaded = True
            return self.run(["t"], feeds)[0]

    derived = Derived(MODEL.SerializeToString())
    assert derived._run(FEEDS) == -5
    assert derived.get_providers() == ["CPUExecutionProvider"]


def test_one_provider_needs_no_list():
    session = ours.InferenceSession(MODEL.SerializeToString(), providers="CPUExecutionProvider")
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("has_rank", [False, True])
def test_a_tensor_may_be_fed_for_a_scalar(has_rank):
    model = onnx_model("(float[2] x, float k) => (y) { y = Mul(x, k) }")
    if not has_rank:
        model.graph.input[0].type.tensor_type.ClearField("shape")
    both = [api.InferenceSession(save(model)) for api in (theirs, ours)]
    for k in (random(3, 1), random(1), [2.0], random(2), np.array(2, np.float32)):
        wanted, got = (session.run(None, {"x": random(2), "k": k}) for session in both)
        assert_outputs(got, wanted)


def test_asynchronous_runs_share_few_threads(session):
    go, threads = threading.Event(), queue.Queue()
    for _ in range(100):
        session.run_async(None, FEEDS, lambda *_: threads.put(go.wait() * threading.get_ident()), 0)
    go.set()
    assert len({threads.get(timeout=60) for _ in range(100)}) <= 32
