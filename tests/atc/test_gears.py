import pytest
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc

MODEL = """(float[?, 2, ?, ?] image, float[?, ?] extra) => (y, z) {
  y = Neg(image)
  z = Abs(extra)
}"""


@pytest.mark.parametrize(
    ("shapes", "gears", "accepted", "refused"),
    [
        (
            "extra:-1,3;image:-1,2,4,4",
            "--dynamic_batch_size=1,4",
            [((1, 2, 4, 4), (1, 3)), ((4, 2, 4, 4), (4, 3))],
            [((2, 2, 4, 4), (2, 3)), ((1, 2, 4, 4), (4, 3))],
        ),
        (
            "image:1,2,-1,-1",
            "--dynamic_image_size=4,6;8,2",
            [((1, 2, 4, 6), (5, 1)), ((1, 2, 8, 2), (2, 2))],
            [((1, 2, 4, 2), (1, 1))],
        ),
        (
            "extra:-1,-1;image:1,2,3,-1",
            "--dynamic_dims=1,2,3;4,2,6",
            [((1, 2, 3, 3), (1, 2)), ((1, 2, 3, 6), (4, 2))],
            [((1, 2, 3, 6), (1, 2))],
        ),
    ],
)
def test_only_the_gears_run(shapes, gears, accepted, refused):
    model = compile_model(onnx_model(MODEL), f"--input_shape={shapes}", gears)
    for image_shape, extra_shape in accepted:
        image, extra = random(*image_shape), random(*extra_shape)
        assert_outputs(model.run({"image": image, "extra": extra}), [-image, abs(extra)])
    for image_shape, extra_shape in refused:
        with pytest.raises((RuntimeError, ValueError), match="gear"):
            model.run({"image": random(*image_shape), "extra": random(*extra_shape)})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dynamic_batch_size=1,2 --dynamic_dims=1;2", "exclude each other"),
        ("--dynamic_batch_size=4", "takes 2 to 100 gears, not 1"),
        ("--dynamic_batch_size=4,4", "lists the gear '4' twice"),
        ("--dynamic_batch_size=0,4", "'0' is not a size"),
        ("--dynamic_dims=1,2;3,4", "has 2 sizes, but --input_shape leaves 1 open"),
        ("--dynamic_image_size=1,2;3,4", "-1 for its height and width and nothing else"),
    ],
)
def test_bad_gears_are_named(flags, message):
    common = [f"--model={save(onnx_model(MODEL))}", "--output=m", "--input_shape=image:-1,2,4,4"]
    assert message in atc(*common, *flags.split(), status=255)
