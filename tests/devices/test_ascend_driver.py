"""The ascend driver, with our own atc and libascendcl in Huawei's place."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support.deployment import BUILD, affine_model, cann_variables
from support.drivers import compile_in, compile_with_code, run_python
from support.models import assert_outputs, onnx_model, onnxruntime_outputs, random
from support.programs import BIN, omrun, run

OURS = BUILD / "site/ge/lib/libascendcl.so"
ASCEND = ["--target=ascend", "--soc_version=Ascend310P3", f"--target_option=atc={BIN}/atc"]
ASCEND += ["--target_option=call_cost=0", "--target_option=byte_cost=0", "--require_npu"]

without_cann = pytest.mark.skipif(Path("/usr/local/Ascend").exists(), reason="CANN is installed")


@pytest.fixture(scope="module")
def affine(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("affine"), affine_model("2,3"), *ASCEND)


def make_cann(is_ours):
    """The other library differs from ours only in lacking the function that Huawei's lacks."""
    library = Path("cann/lib64/libascendcl.so").absolute()
    library.parent.mkdir(parents=True)
    contents = OURS.read_bytes()
    library.write_bytes(contents if is_ours else contents.replace(b"omkitMdl", b"otherMdl"))
    return {"ASCEND_HOME_PATH": library.parents[1]}


def test_tensors_reach_memory_that_the_host_cannot_touch():
    text = """(float[4,8] x, int32[4,5] k) => (y, positive) {
        h = MatMul(x, w)
        f = Cast<to = 1>(k)
        y = Add(h, f)
        positive = Greater(h, f)
    }"""
    model = onnx_model(text, {"w": random(8, 5)})
    feeds = {"x": random(4, 8), "k": np.int32(3 * random(4, 5))}
    np.savez("x.npz", **feeds)
    flags = ["--device=ascend", "--inputs=x.npz", "--outputs=y.npz", "--profile", "--seconds=0"]
    stand_in = {"RT2_ASCENDCL": OURS, "RT2_DEVICE": "shadow"}
    printed = omrun(compile_in(".", model, *ASCEND), *flags, env=stand_in)
    assert "as a stand-in for an Ascend NPU" in printed
    assert_outputs(list(np.load("y.npz").values()), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("scenario", ["synchronous", "asynchronous"])
def test_in_a_program_that_is_linked_to_ours(acl_client, prefix, affine, scenario):
    for library in [{"RT2_ASCENDCL": prefix / "lib/libascendcl.so"}, make_cann(is_ours=False)]:
        printed = run(acl_client, scenario, affine, env={"RT2_DEVICE": "ascend", **library})
        assert printed == f"{scenario} passed\n"


def test_the_vendors_library_gets_the_part_though_ours_came_first(affine):
    script = f"""
        ours = ctypes.CDLL("{OURS}", ctypes.RTLD_GLOBAL)
        model = Model("{affine}", device="ascend")
        assert model.run({{"x": np.ones((2, 3), np.float32)}})[0].tolist() == [[3] * 3] * 2
        vendors = ctypes.CDLL(os.path.abspath("cann/lib64/libascendcl.so"))
        assert ours.aclmdlUnload(1) != 0 and vendors.aclmdlUnload(1) == 0
        assert "aclmdlExecute returned" in failure_of(model.run, {{"x": np.ones((2, 3), "f")}})
    """
    run_python(script, env=make_cann(is_ours=False))


def test_threads_and_models_at_once(affine):
    script = f"""
        shared = Model("{affine}", device="ascend")
        def check(seed):
            model = shared if seed % 4 else Model("{affine}", device="ascend")
            x = np.full((2, 3), seed, np.float32)
            np.testing.assert_array_equal(model.run({{"x": x}})[0], 2 * x + 1)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(check, range(400)))
    """
    run_python(script, env={"RT2_ASCENDCL": OURS})


@without_cann
def test_ours_is_never_taken_unless_it_is_named(affine):
    surroundings = {"LD_LIBRARY_PATH": OURS.parent, "LD_PRELOAD": OURS}
    message = omrun(affine, "--device=ascend", env=surroundings, status=255)
    assert "Huawei's libascendcl.so was not found; install CANN" in message
    message = omrun(affine, "--device=ascend", env=make_cann(is_ours=True), status=255)
    assert "lib64/libascendcl.so' is omkit's own" in message
    message = omrun(affine, "--device=ascend", env=cann_variables(), status=255)
    assert "cann/lib64/libascendcl.so' is omkit's own" in message


def test_huaweis_is_still_found_after_our_set_env(acl_client, affine):
    env = cann_variables(env=make_cann(is_ours=False))
    env = cann_variables(env=env) | {"RT2_DEVICE": "ascend"}
    assert run(acl_client, "synchronous", affine, env=env) == "synchronous passed\n"


@pytest.mark.parametrize(
    ("library", "remedy"),
    [
        ("/absent/libascendcl.so", "install CANN"),
        ("libascendcl.so", "give an absolute path"),
        (OURS.with_name("librt2.so"), "name the libascendcl.so of a recent CANN"),
    ],
)
def test_a_wrong_library(affine, library, remedy):
    shutil.copy(OURS, ".")
    assert remedy in omrun(affine, "--device=ascend", env={"RT2_ASCENDCL": library}, status=255)


def test_code_that_the_library_refuses():
    om = compile_with_code(affine_model("2,3"), "ascend", b"damaged" * 20)
    message = omrun(om, "--device=ascend", env={"RT2_ASCENDCL": OURS}, status=255)
    assert "aclmdlLoadFromMem returned" in message
    assert "compile the model again" in message
