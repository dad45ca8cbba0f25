"""Nearest Resize picks the element that exact arithmetic picks, also on a tie."""

from fractions import Fraction

import numpy as np
import pytest
from differential.resizing import HALF, ROUNDINGS
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.models import compile_model, onnxruntime_outputs

MAPPINGS = {
    "half_pixel": lambda i, old, new, scale: (i + HALF) / scale - HALF,
    "pytorch_half_pixel": lambda i, old, new, scale: (i + HALF) / scale - HALF if new > 1 else 0,
    "half_pixel_symmetric": lambda i, old, new, scale: (
        old * HALF * (1 - new / (scale * old)) + (i + HALF) / scale - HALF
    ),
    "asymmetric": lambda i, old, new, scale: i / scale,
    "tf_half_pixel_for_nn": lambda i, old, new, scale: (i + HALF) / scale,
    "align_corners": lambda i, old, new, scale: Fraction(i * (old - 1), max(new - 1, 1)),
    "tf_crop_and_resize": lambda i, old, new, scale: (
        Fraction(i * (old - 1), new - 1) if new > 1 else (old - 1) * HALF
    ),
}


def sources(mapping, rounding, old, new, scale):
    points = (MAPPINGS[mapping](i, old, new, scale) for i in range(new))
    return [min(max(ROUNDINGS[rounding](point), 0), old - 1) for point in points]


def ramp(size):
    return np.arange(size, dtype=np.float32)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_sizes_and_scales_that_arrive_at_run_time(mapping, rounding):
    attrs = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    roi = Fixed([0, 1], np.float32)
    x = Open(ramp(1), 0)
    model = compile_model(node_model("Resize", [x, roi, None, np.array([1])], **attrs)[0])
    for old in (1, 2, 6, 14, 20, 26):
        for new in range(1, 42):
            (y,) = model.run({"x0": ramp(old), "x3": np.array([new])})
            assert y.tolist() == sources(mapping, rounding, old, new, Fraction(new, old))
    model = compile_model(node_model("Resize", [x, roi, np.float32([1])], **attrs)[0])
    for old in range(3, 24):
        for scale in (0.375, 0.75, 1.25, 1.5, 3):
            (y,) = model.run({"x0": ramp(old), "x2": np.float32([scale])})
            assert y.tolist() == sources(mapping, rounding, old, int(old * scale), Fraction(scale))


@pytest.mark.parametrize("mapping", ["half_pixel", "half_pixel_symmetric", "asymmetric"])
def test_a_constant_scale(mapping):
    inputs = [ramp(13), None, Fixed([1.5], np.float32)]
    (y,) = run_node("Resize", inputs, coordinate_transformation_mode=mapping)
    assert y.tolist() == sources(mapping, "round_prefer_floor", 13, 19, Fraction(3, 2))


@pytest.mark.parametrize("open_axes", [(), (0, 1)])
@pytest.mark.parametrize(("policy", "sizes"), [("not_larger", [6, 99]), ("not_smaller", [6, 1])])
def test_a_kept_aspect_ratio(policy, sizes, open_axes):
    x = Open(np.add.outer(100 * ramp(20), ramp(15)), *open_axes)
    attrs = {"keep_aspect_ratio_policy": policy, "nearest_mode": "round_prefer_ceil"}
    (y,) = run_node("Resize", [x, None, None, Fixed(sizes)], **attrs)
    rows, columns = (
        sources("half_pixel", "round_prefer_ceil", old, new, Fraction(6, 20))
        for old, new in ((20, 6), (15, 5))
    )
    np.testing.assert_array_equal(y, x.array[np.ix_(rows, columns)])


def test_a_decimal_scale_acts_as_that_decimal():
    attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    (y,) = run_node("Resize", [ramp(10), None, Fixed([0.6], np.float32)], **attrs)
    assert y.tolist() == [0, 1, 3, 5, 6, 8]


def test_a_long_signal():
    old, new = 3_000_001, 1_000_003
    (y,) = run_node("Resize", [Open(ramp(old), 0), None, None, Fixed([new])])
    np.testing.assert_array_equal(y, ((2 * np.arange(new) + 1) * old - 1) // (2 * new))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_a_decimal_scale_has_that_decimals_ties(rounding):
    inputs = [ramp(20), None, np.float32([1])]
    model = compile_model(node_model("Resize", inputs, nearest_mode=rounding)[0])
    for scale in (Fraction(21, 10), Fraction(29, 10), Fraction(3, 5)):
        (y,) = model.run({"x0": ramp(20), "x2": np.float32([scale])})
        assert y.tolist() == sources("half_pixel", rounding, 20, int(20 * scale), scale)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("mapping", ["asymmetric", "half_pixel"])
def test_onnxruntime_chooses_only_between_the_stored_scale_and_the_meant_one(
    mapping, rounding, is_constant
):
    attrs = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    x, meant = ramp(300_000), Fraction(1001, 999)
    scale = np.float32([meant])
    model, feeds = node_model("Resize", [x, None, Fixed(scale) if is_constant else scale], **attrs)
    (y,), (theirs,) = compile_model(model).run(feeds), onnxruntime_outputs(model, feeds)
    places = range(len(y) - 3000, len(y) - 2)
    stored, fraction = (
        np.array([ROUNDINGS[rounding](MAPPINGS[mapping](i, None, None, by)) for i in places])
        for by in (Fraction(scale.item()), meant)
    )
    theirs = theirs[places]
    assert ((theirs != stored) & (theirs != fraction)).any()
    np.testing.assert_array_equal(y[places], np.where(theirs == stored, stored, fraction))


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_a_symmetric_mapping_takes_one_of_the_two_readings_on_each_side(rounding):
    mapping, old, meant = "half_pixel_symmetric", 1999, Fraction(3, 10)
    scale = np.float32([meant])
    attrs = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
    (y,) = run_node("Resize", [Open(ramp(old), 0), None, Fixed(scale)], **attrs)
    stored, fraction = (
        sources(mapping, rounding, old, 599, by) for by in (Fraction(scale.item()), meant)
    )
    assert ((y == stored) | (y == fraction)).all()


@pytest.mark.parametrize("scale", [0.6, 0.7, 1.1, 1 / 3, 2.1])
def test_a_decimal_scale_on_an_image_picks_what_onnxruntime_picks(scale):
    attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    check_node("Resize", [Open(ramp(2000), 0), None, Fixed([scale], np.float32)], **attrs)


def test_a_long_signal_whose_scale_arrives_at_run_time():
    old = 6_000_000
    (y,) = run_node("Resize", [Open(ramp(old), 0), None, np.float32([1.5])])
    np.testing.assert_array_equal(y, (4 * np.arange(old * 3 // 2) + 1) // 6)
