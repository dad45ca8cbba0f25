"""python -m ais_bench"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from support.cann import MODES, compile_mode, expected, feeds_for
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import run

KEEP = ["--output", "out", "--output_dirname", "run"]


def ais_bench(*flags, **options):
    return run(sys.executable, "-m", "ais_bench", "--model", "model.om", *flags, **options)


def results(name):
    return [np.load(f"out/run/{name}_{index}.npy") for index in range(2)]


@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("static", []),
        ("dymbatch", ["--dymBatch", "2"]),
        ("dymhw", ["--dymHW", "6,2"]),
        ("dymdims", ["--dymDims", "x:3,3,4,2;scale:1"]),
        ("dymshape", ["--dymShape", "x:2,3,1,7", "--outputSize", "1000,1000"]),
    ],
)
def test_each_shape_mode(mode, flags):
    compile_mode(mode)
    x, scale = feeds_for(MODES[mode].shapes[0])
    x.tofile("x.bin")
    np.save("scale.npy", scale)
    printed = ais_bench("--input=x.bin,scale.npy", *KEEP, "--outfmt=NPY", "--loop=3", *flags)
    assert_outputs(results("x"), expected(x, scale))
    summary = json.loads(Path("out/run_summary.json").read_text())
    assert summary["throughput"] == 1000 * len(x) / summary["NPU_compute_time"]["mean"]
    assert f"): {summary['throughput']}\n" in printed


@pytest.mark.parametrize("mode", ["dymdims", "dymshape"])
def test_numpy_files_give_the_shapes(mode):
    compile_mode(mode)
    samples = {f"s{seed}": feeds_for(x, seed) for seed, x in enumerate(MODES[mode].shapes)}
    for index, folder in enumerate(["xs", "scales"]):
        Path(folder).mkdir()
        for name, feeds in samples.items():
            np.save(f"{folder}/{name}.npy", np.asfortranarray(feeds[index]))
    ais_bench("--input", "xs/,scales", *KEEP, "--outfmt", "NPY", f"--auto_set_{mode}_mode", "1")
    for name, feeds in samples.items():
        assert_outputs(results(name), expected(*feeds))


@pytest.fixture
def samples():
    text = "(float[4,2,3] x) => (y) { y = Mul(x, tiny) }"
    compile_model(onnx_model(text, {"tiny": np.float32(2**-40)}))
    Path("in").mkdir()
    arrays = {f"图 {seed}": random(2, 3, seed=seed) for seed in range(6)}
    for name, array in arrays.items():
        array.tofile(f"in/{name}.jpg.bin")
    Path("in/._junk.bin").write_text("junk")
    return arrays


@pytest.mark.parametrize("suffix", ["bin", "npy", "txt"])
def test_samples_are_packed_padded_and_divided(samples, suffix):
    ais_bench("--input=in", *KEEP, f"--outfmt={suffix.upper()}", "--batchsize=4", "--device=0")
    assert len(list(Path("out/run").iterdir())) == len(samples)
    read = {"bin": np.fromfile, "txt": np.loadtxt, "npy": lambda path, _: np.load(path)}[suffix]
    shape = {"bin": 6, "txt": (2, 3), "npy": (1, 2, 3)}[suffix]
    for name, x in samples.items():
        y = read(f"out/run/{name}_0.{suffix}", np.float32)
        assert_outputs([y], [(x * 2**-40).reshape(shape)], rtol=0, atol=0)
    files = json.loads(Path("out/run_summary.json").read_text())["filesinfo"]
    assert files["5"] == {"infiles": ["in/图 5.jpg.bin"], "outfiles": [f"out/run/图 5_0.{suffix}"]}


def test_inputs_are_made_up():
    compile_mode("dymshape")
    ais_bench("--dymShape=x:2,3,4,5", "--output=out")
    (result,) = Path("out").glob("2*/pure_infer_data_0.bin")
    assert result.read_bytes() == bytes(480)
    ais_bench("--dymShape_range=x:1-4,3,2~3,5", "--pure_data_type=random", *KEEP, "--outfmt=NPY")
    peaks = [np.load(f"out/run/{number}/pure_infer_data_1.npy") for number in range(4)]
    assert [len(x) for x in peaks] == [1, 1, 4, 4]
    assert all(x.min() > 0 for x in peaks)
    assert "['x'] have open sizes; give them with --dymBatch" in ais_bench(status=1)


def test_mistakes_are_explained(samples):
    Path("short.bin").write_bytes(bytes(20))
    Path("empty").mkdir()
    Path("broken.npy").write_text("text")
    np.save("wide.npy", np.zeros(3))
    for name in ["a.1.bin", "a.2.bin", "a_0.bin"]:
        samples["图 0"].tofile(name)
    for flags, status, message in [
        (["--input=short.bin"], 1, "'short.bin' has 20 bytes; expected the 96 of the input 'x'"),
        (["--input=a.1.bin,short.bin"], 1, "'short.bin' has 20 bytes"),
        (["--input=wide.npy"], 1, "'wide.npy': input 'x' takes float32, but got float64"),
        (["--input=broken.npy"], 1, "cannot read 'broken.npy'"),
        (["--input=absent"], 1, "no file or folder 'absent'"),
        (["--input=empty"], 1, "holds no .bin or .npy file"),
        (["--input=in,in"], 1, "expected a folder for each of the inputs ['x']"),
        (["--input=a.1.bin,a.2.bin", *KEEP], 1, "would both be 'out/run/a_0.bin'"),
        (["--input=a.1.bin,a_0.bin", "-o.", "--output_dirname=."], 1, "would replace an input"),
        (["--input=in", *KEEP, "--output_batchsize_axis=2"], 1, "does not divide among the 4"),
        (["--dymBatch=2"], 1, "not compiled with --dynamic_batch_size"),
        (["--dymShape=z:1"], 1, "'z:1' names no input"),
        (["--dymShape_range=x:4~1,2,3"], 1, "'4~1' is empty"),
        (["--device=1"], 1, "there is no device 1"),
        (["--profiler=1"], 2, "omkit has no --profiler: use omrun --profile"),
    ]:
        printed = ais_bench(*flags, status=status)
        assert message in printed
        assert "Traceback" not in printed
