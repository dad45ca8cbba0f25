import numpy as np
import pytest
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc, write

NCHW = "(float[N, 3, 4, 6] x) => (y) { y = Identity(x) }"

NORMALISING = """\
# From a camera that gives BGR.
aipp_op {
  aipp_mode: static
  input_format : RGB888_U8
  rbuv_swap_switch: true
  src_image_size_w: 9
  src_image_size_h: 7
  crop: true
  load_start_pos_w: 2
  load_start_pos_h: 1
  crop_size_w: 4
  crop_size_h: 3
  mean_chn_0: 100  min_chn_0: 0.5  var_reci_chn_0: 0.25
  mean_chn_2: 7
  padding: true
  left_padding_size: 2
  bottom_padding_size: 1
  padding_value: -1
}
"""


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)


def matrix_keys(matrix):
    return " ".join(f"matrix_r{r}c{c}: {value}" for (r, c), value in np.ndenumerate(matrix))


def preprocess(config, image, *flags, model=NCHW):
    conf = f"--insert_op_conf={write('aipp.cfg', config)}"
    return compile_model(onnx_model(model), conf, *flags).run({"x": image})


def channels_first(image):
    return [image.transpose(0, 3, 1, 2).astype(np.float32)]


@pytest.mark.parametrize(
    "config", [NORMALISING, "\ufeff" + NORMALISING.replace("\n", "\r\n").replace("  ", "\t")]
)
def test_swap_crop_normalise_and_pad(config):
    image = pixels(2, 7, 9, 3)
    kept = (image[:, 1:4, 2:6, ::-1] - np.array([100.5, 0, 7])) * [0.25, 1, 1]
    padded = np.pad(kept, [(0, 0), (0, 1), (2, 0), (0, 0)], constant_values=-1)
    assert_outputs(preprocess(config, image), channels_first(padded))


def test_yuv420_becomes_rgb():
    matrix = np.array([[298, 0, 409], [298, -100, -208], [298, 516, 0]])
    config = f"""aipp_op {{ input_format: YUV420SP_U8 csc_switch: true {matrix_keys(matrix)}
                 input_bias_0: 16 input_bias_1: 128 input_bias_2: 120 }}"""
    planes = pixels(1, 6, 6, 1)
    chroma = planes[:, 4:].reshape(1, 2, 3, 2).repeat(2, axis=1).repeat(2, axis=2)
    yuv = np.concatenate([planes[:, :4], chroma], axis=3).astype(int) - [16, 128, 120]
    rgb = np.clip((yuv @ matrix.T) >> 8, 0, 255)
    assert_outputs(preprocess(config, planes), channels_first(rgb))


def test_xrgb_becomes_gray_for_a_channels_last_model():
    matrix = np.array([[76, 150, 30], [0, 0, 0], [0, 0, 0]])
    config = f"""aipp_op {{ input_format: XRGB8888_U8 ax_swap_switch: true csc_switch: true
                 {matrix_keys(matrix)} output_bias_0: 3 }}"""
    image = pixels(1, 4, 6, 4)
    gray = np.clip(((image[..., 1:].astype(int) @ matrix[:1].T) >> 8) + 3, 0, 255)
    model = "(float[1, 4, 6, 1] x) => (y) { y = Identity(x) }"
    outputs = preprocess(config, image, "--input_format=NHWC", model=model)
    assert_outputs(outputs, [gray.astype(np.float32)])


FROM_YUV = [[298, 516, 0], [298, -100, -208], [298, 0, 409]]
TO_YUV = [[66, 129, 25], [-38, -74, 112], [112, -94, -18]]


@pytest.mark.parametrize(
    "flag", ["--precision_mode_v2=origin", "--precision_mode_v2=mixed_bfloat16"]
)
def test_yuv_has_a_default_for_each_key_and_is_exact_in_any_mode(flag):
    config = "aipp_op { input_format: YUV420SP_U8 csc_switch: true rbuv_swap_switch: true "
    planes = pixels(8, 6, 6, 1)
    chroma = planes[:, 4:].reshape(8, 2, 3, 2).repeat(2, axis=1).repeat(2, axis=2)
    yuv = np.concatenate([planes[:, :4], chroma[..., ::-1]], axis=3) - np.array([16, 128, 100])
    matrix = np.array(FROM_YUV)
    matrix[1, 1] = 0
    outputs = preprocess(config + "matrix_r1c1: 0 input_bias_2: 100 }", planes, flag)
    assert_outputs(outputs, channels_first(np.clip((yuv @ matrix.T) >> 8, 0, 255)))


@pytest.mark.parametrize(("layout", "channels"), [("RGB888_U8", 3), ("XRGB8888_U8", 4)])
def test_rgb_becomes_yuv_by_default(layout, channels):
    config = f"aipp_op {{ csc_switch: true ax_swap_switch: true input_format: {layout} }}"
    image = pixels(1, 4, 6, channels)
    yuv = ((image[..., -3:] @ np.array(TO_YUV).T) >> 8) + np.array([16, 128, 128])
    assert_outputs(preprocess(config, image), channels_first(yuv))


def test_an_integer_input_saturates():
    model = "(uint8[1, 1, 1, 3] x) => (y) { y = Identity(x) }"
    config = "aipp_op { input_format: YUV400_U8 mean_chn_0: 10 var_reci_chn_0: 1.9 }"
    (y,) = preprocess(config, np.uint8([0, 11, 200]).reshape(1, 1, 3, 1), model=model)
    assert y.ravel().tolist() == [0, 2, 255]


def test_image_size_gears_follow_the_image():
    image = pixels(1, 2, 5, 3)
    flags = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=4,6;2,5"]
    outputs = preprocess("aipp_op { input_format: RGB888_U8 }", image, *flags)
    assert_outputs(outputs, channels_first(image))


NV12 = "aipp_op { input_format: YUV420SP_U8 }"
NV12_GEARS = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=4,6;2,8;6,2"]


@pytest.mark.parametrize("flags", [[], ["--verify"]])
def test_nv12_takes_image_size_gears(flags):
    text = """(float[1, 3, H, W] x) => (y, sizes) {
        sizes = Shape(x)
        c = Conv<pads = [1, 1, 1, 1]>(x, w)
        flat = Flatten(c)
        y = Reshape(flat, sizes)
    }"""
    source = onnx_model(text, {"w": random(3, 3, 3, 3)})
    conf = f"--insert_op_conf={write('aipp.cfg', NV12)}"
    model = compile_model(source, conf, *NV12_GEARS, *flags)
    for height, width in [(4, 6), (2, 8), (6, 2)]:
        planes = pixels(1, height * 3 // 2, width, 1)
        chroma = planes[:, height:].reshape(1, -1, width // 2, 2).repeat(2, 1).repeat(2, 2)
        (x,) = channels_first(np.concatenate([planes[:, :height], chroma], axis=3))
        assert_outputs(model.run({"x": planes}), onnxruntime_outputs(source, {"x": x}), atol=1e-3)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "list them in --dynamic_image_size"),
        (["--input_shape=x:1,3,3,4"], "an even height and width"),
        ([NV12_GEARS[0], "--dynamic_image_size=4,6;2,5"], "an even height and width, not '2,5'"),
        ([NV12_GEARS[0] + ";z:1,3,-1,-1", NV12_GEARS[1]], "an input of another kind"),
    ],
)
def test_nv12_sizes_that_cannot_work_are_refused(flags, message):
    source = save(onnx_model("(float[1,3,H,W] x, float[1,3,H,W] z) => (y) { y = Add(x, z) }"))
    conf = f"--insert_op_conf={write('aipp.cfg', NV12)}"
    assert message in atc(f"--model={source}", "--output=m", conf, *flags, status=255)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("mean_chn0: 1", "line 1, column 35 of 'aipp.cfg': the key 'mean_chn0' is not supported"),
        ("aipp_mode: dynamic", "aipp_mode cannot be 'dynamic'; it takes static"),
        ("mean_chn_0: 0,5", "expected a key"),
        ("var_reci_chn_0: nan", "expected a number"),
        ("matrix_r0c0: 1.164", "matrix_r0c0 is a whole number of 256ths; write 298"),
        ("crop: true crop: false", "crop is given twice"),
        ("src_image_size_w: 8", "it yields a width of 8, but input 'x' has 6"),
        ("src_image_size_w: 8 crop: true load_start_pos_w: 3", "the crop ends at 9"),
        ("resize: true", "resize cannot be 'true'"),
        ("rotation_angle: 90", "rotation_angle is not supported; leave it at 0"),
        ("var_reci_chn_0: [1, 2]", "var_reci_chn_0 takes one value"),
        ("mean_chn_0: 09", "expected a number"),
        ("related_input_name: 'y'", "but the model's inputs are x"),
        ("} aipp_op { input_format: RGB888_U8 related_input_name: 'x'", "two aipp_op blocks"),
        ("related_input_rank: 1", "the model has 1 inputs"),
    ],
)
def test_a_bad_file_is_explained(keys, message):
    write("aipp.cfg", f"aipp_op {{ input_format: RGB888_U8 {keys} }}")
    flags = [f"--model={save(onnx_model(NCHW))}", "--output=m", "--insert_op_conf=aipp.cfg"]
    assert message in atc(*flags, status=255)


def test_a_template_with_every_key_and_protobufs_values():
    config = """aipp_op: <
        aipp_mode: static  input_format: RGB888_U8  related_input_rank: 0
        related_input_name: 'x'  max_src_image_size: 0  support_rotation: false
        cpadding_value: 0.0  resize: f  resize_output_w: 0  resize_output_h: 0
        rotation_angle: 0  single_line_mode: False  raw_rgbir_to_f16_n: 8
        rbuv_swap_switch: t  src_image_size_w: 0x6
        mean_chn_0: 020  min_chn_1: [- 1.5F]  var_reci_chn_0: .5f  var_reci_chn_2: [25e-2]
    >;"""
    model = "(float[2] first, float[N, 3, 4, 6] x) => (y, z) { y = Identity(x) z = Neg(first) }"
    compiled = compile_model(onnx_model(model), f"--insert_op_conf={write('aipp.cfg', config)}")
    image = pixels(1, 4, 6, 3)
    y, _ = compiled.run({"first": np.float32([1, 2]), "x": image})
    assert_outputs([y], channels_first((image[..., ::-1] - [16, -1.5, 0]) * [0.5, 1, 0.25]))
