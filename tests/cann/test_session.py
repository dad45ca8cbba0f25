"""ais_bench's InferSession, and aclruntime under it."""

import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.cann import MODES, compile_mode, expected, feeds_for
from support.models import assert_outputs, compile_model, onnx_model
from support.programs import write

X, SCALE = feeds_for((2, 3, 4, 5))


@pytest.mark.parametrize("mode", MODES)
def test_each_shape_mode_from_several_threads(open_session, mode):
    compile_mode(mode)
    session = open_session()
    assert [port.name for port in session.get_inputs()] == ["x", "scale"]
    all_feeds = [feeds_for(shape, seed) for seed, shape in enumerate(MODES[mode].shapes * 8)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda feeds: session.infer(feeds, mode, 100), all_feeds))
    session.free_resource()
    for answer, feeds in zip(answers, all_feeds, strict=True):
        assert_outputs(answer, expected(*feeds))
    assert len(session.summary().exec_time_list) == len(all_feeds)
    with pytest.raises(RuntimeError, match="no model with the id"):
        session.infer(all_feeds[0], mode)


@pytest.mark.parametrize("mode", MODES)
def test_aclruntime_runs_raw_bytes_in_the_shapes_that_were_set(mode):
    import aclruntime

    compile_mode(mode)
    session = aclruntime.InferenceSession("model.om", 0, aclruntime.session_options())
    names = [port.name for port in session.get_outputs()]
    for shape in MODES[mode].shapes:
        text = f"x:{','.join(map(str, shape))}"
        if mode == "dymbatch":
            session.set_dynamic_batchsize(shape[0])
        elif mode == "dymhw":
            session.set_dynamic_hw(*shape[2:])
        elif mode == "dymdims":
            session.set_dynamic_dims(f"{text};scale:1")
        elif mode == "dymshape":
            session.set_dynamic_shape(text)
            session.set_custom_outsize([100, 100])
        feeds = feeds_for(shape)
        assert session.get_inputs()[0].realsize == feeds[0].nbytes
        tensors = [aclruntime.Tensor(np.frombuffer(x.tobytes(), np.byte)) for x in feeds]
        tensors[0].to_device(0)
        outputs = session.run(names, tensors)
        outputs[0].to_host()
        assert (outputs[0].shape, outputs[0].dtype) == (list(shape), aclruntime.float32)
        assert_outputs(map(np.array, outputs), expected(*feeds))
        (peaks,) = session.run(["peaks"], {"scale": tensors[1], "x": tensors[0]})
        assert_outputs([np.array(peaks)], expected(*feeds)[1:])


def test_ports_and_times(open_session):
    compile_mode("static")
    session = open_session(loop=3)
    x, scale = session.get_inputs()
    assert (x.shape, x.size, x.realsize, str(x.datatype)) == (
        [2, 3, 4, 5],
        480,
        480,
        "dtype.float32",
    )
    assert np.dtype(scale.datatype.name) == np.int32
    session.infer([X, SCALE])
    times = session.sumary().exec_time_list
    assert len(times) == 3
    assert min(times) > 0
    session.reset_sumaryinfo()
    assert session.summary().exec_time_list == []


class TorchLike:
    def detach(self):
        return self

    def cpu(self):
        return X


def test_feeds_come_in_many_forms(open_session):
    import aclruntime

    compile_mode("static")
    session = open_session()
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.uint8)[1:]
    for x in [
        X.reshape(6, 20),
        np.asfortranarray(X),
        X.astype(">f4"),
        unaligned,
        unaligned.view(np.float32),
        TorchLike(),
        session.create_tensor_from_arrays_to_device(X),
        aclruntime.BaseTensor(X.ctypes.data, X.nbytes),
    ]:
        assert_outputs(session.infer((x, np.int32(3))), expected(X, SCALE))
    assert_outputs(session.infer({"scale": SCALE, "x": X}), expected(X, SCALE))
    tensors = session.infer([X, SCALE], out_array=False)
    assert_outputs(session.convert_tensors_to_arrays(tensors), expected(X, SCALE))
    assert_outputs(session.infer_pipeline([[X, SCALE]] * 2)[1], expected(X, SCALE))
    assert_outputs(session.infer_iteration([X, SCALE], [0, -1], 3), expected(X * 9, SCALE))


@pytest.mark.parametrize(
    ("mode", "feeds", "message"),
    [
        ("static", [X], "the model takes 2 inputs, ['x', 'scale'], but got 1"),
        ("static", [X.astype("f8"), SCALE], "input 'x' takes float32, but got float64"),
        ("static", [X, np.float32([3])], "input 'scale' takes int32, but got float32"),
        ("static", [np.tile(X, 2), SCALE], "takes 480 bytes, but got float32[2, 3, 4, 10]"),
        ("dymhw", feeds_for((2, 3, 3, 4)), "no gear for inputs of [2, 3, 3, 4] [1]; it has [2, 3,"),
        (
            "dymshape",
            [X[:, :2], SCALE],
            "expected float32[N, 3, H, W], but got float32[2, 2, 4, 5]",
        ),
    ],
)
def test_wrong_feeds_are_refused(open_session, mode, feeds, message):
    compile_mode(mode)
    session = open_session()
    with pytest.raises(RuntimeError, match=re.escape(message)):
        session.infer(feeds, mode)
    good = feeds_for(MODES[mode].shapes[0])
    assert_outputs(session.infer(good, mode), expected(*good))


def test_a_missing_file_is_named(open_session):
    with pytest.raises(RuntimeError, match=r"absent\.om"):
        open_session("absent.om")


def test_data_may_decide_the_size_of_an_output(open_session):
    text = "(float[4] x) => (where, total) { where = NonZero(x) total = ReduceSum<keepdims=0>(x) }"
    compile_model(onnx_model(text))
    session = open_session()
    for x in np.float32([[0, 2, 0, 3], [0, 0, 0, 0], [1, 1, 1, 1]]):
        assert_outputs(session.infer([x]), [np.array(np.nonzero(x)), x.sum()])


def test_yuv_images_have_fewer_bytes_than_elements(open_session):
    write("aipp.cfg", "aipp_op { aipp_mode: static input_format: YUV420SP_U8 }")
    flags = ["--input_shape=x:-1,3,2,4", "--dynamic_batch_size=1,2", "--insert_op_conf=aipp.cfg"]
    model = compile_model(onnx_model("(float[N,3,2,4] x) => (y) { y = Neg(x) }"), *flags)
    session = open_session()
    for batch in [1, 2]:
        image = np.arange(12 * batch, dtype=np.uint8).reshape(batch, 3, 4, 1)
        wanted = model.run({"x": image})
        assert_outputs(session.infer([image], "dymbatch"), wanted)
        session.set_dynamic_batchsize(batch)
        assert_outputs(session.infer([image.ravel()]), wanted)


def compile_nv12(*flags):
    write("aipp.cfg", "aipp_op { aipp_mode: static input_format: YUV420SP_U8 }")
    source = onnx_model("(float[N,3,H,W] x) => (y) { y = Neg(x) }")
    compile_model(source, "--insert_op_conf=aipp.cfg", *flags)


def nv12_and_result(batch, height, width):
    planes = np.arange(batch * height * 3 // 2 * width, dtype=np.uint8).reshape(batch, -1, width, 1)
    chroma = planes[:, height:].reshape(batch, -1, width // 2, 2).repeat(2, 1).repeat(2, 2)
    pixels = np.concatenate([planes[:, :height], chroma], axis=3)
    return planes, -pixels.transpose(0, 3, 1, 2).astype(np.float32)


def test_nv12_images_take_gears_by_their_own_height(open_session):
    compile_nv12("--input_shape=x:1,3,-1,-1", "--dynamic_image_size=4,6;6,6;2,8")
    session = open_session()
    assert session.get_inputs()[0].shape == [1, -1, -1, 3]
    for size in [(4, 6), (6, 6), (2, 8)]:  # The first has as many rows as the second is high.
        planes, wanted = nv12_and_result(1, *size)
        assert_outputs(session.infer([planes], "dymhw"), [wanted])
        session.set_dynamic_hw(*size)
        assert session.get_inputs()[0].realsize == planes.nbytes
        assert_outputs(session.infer([planes.ravel()]), [wanted])


def test_an_rgb_image_is_not_read_as_nv12(open_session):
    compile_nv12("--input_shape=x:-1,3,4,6")
    session = open_session()
    planes, wanted = nv12_and_result(2, 4, 6)
    assert_outputs(session.infer([planes], "dymshape"), [wanted])
    with pytest.raises(RuntimeError, match="is an NV12 image"):
        session.infer([np.zeros((2, 4, 6, 3), np.uint8)], "dymshape")


def test_a_run_lets_other_threads_work_and_ctrl_c_stops_it(open_session, request):
    # A shell starts a background job with SIGINT ignored, and the run would then never end.
    former = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, former))
    text = """(float[4] x, int64 count) => (y) {
        y = Loop(count, "", x) <body = body(int64 i, bool go, float[4] a) => (bool on, float[4] b) {
            on = Identity(go)
            b = Neg(a)
        }>
    }"""
    compile_model(onnx_model(text))
    session = open_session()
    x = np.arange(4, dtype=np.float32)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
        session.infer([x, np.int64(2**62)])
    assert_outputs(session.infer([x, np.int64(3)]), [-x])
