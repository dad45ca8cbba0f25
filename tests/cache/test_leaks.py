"""Neither weights nor the value of a variable reach a shared tier unasked."""

import ctypes
import re
from pathlib import Path

import numpy as np
import pytest
from support.caching import build, machine, make_project, pass_source
from support.models import onnx_model, random, save
from support.programs import atc

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def readable(folder):
    """All that a reader of the folder can see, with what is compressed unpacked."""
    zstd = ctypes.CDLL("libzstd.so.1")
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress.restype = ctypes.c_ssize_t
    stored = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    pieces, room = [stored], ctypes.create_string_buffer(1 << 22)
    for magic in re.finditer(re.escape(ZSTD_MAGIC), stored):
        rest = stored[magic.start() :]
        size = max(zstd.ZSTD_findFrameCompressedSize(rest, ctypes.c_size_t(len(rest))), 0)
        size = zstd.ZSTD_decompress(room, ctypes.c_size_t(len(room)), rest, ctypes.c_size_t(size))
        pieces.append(room[: max(size, 0)])
    return b"".join(pieces)


def remote():
    return f"--remote_cache=file://{Path('remote').absolute()}"


@pytest.mark.parametrize(
    "use",
    [
        "print(token[3:12])",
        "print(repr(token), file=sys.stderr)",
        "graph.set_attr('note', token[3:12])",
        "os.path.exists(token[3:12])",
        "os.getenv(token[3:12])",
    ],
)
def test_no_part_of_a_variable_is_stored(use):
    def publish(token, env):
        make_project({"passes/tune.py": pass_source(f"token = {token}\n{use}\nvalue = 1")})
        build(remote(), env=env)
        return readable("remote") + readable(".cache")

    secret = "my\nq7Zp3vKx9\nkey"
    assert b"q7Zp3vKx9" not in publish("os.environ['TOKEN']", {"TOKEN": secret})
    build(remote(), env=machine("guest") | {"TOKEN": secret}).assert_all_hits()
    assert "TOKEN changed" in build(remote(), env=machine("other") | {"TOKEN": "x" * 20}).summary
    assert b"q7Zp3vKx9" in publish(repr(secret), {})  # So the search can find it.


def body(expression):
    return f"""
        import numpy as np
        from ge.custom_op import register_op, register_op_body
        from ge.runtime import TensorDesc
        W = np.load("w.npy")

        @register_op(op_type="Mix")
        def mix(x: TensorDesc, *, part: int) -> TensorDesc:
            return TensorDesc(x.shape, x.data_type)

        @register_op_body(op_type="Mix")
        def body(x, *, part):
            return {expression}
        """


def passes(hook):
    module = "import numpy as np\nfrom ge.graph import Tensor\nW = np.load('w.npy')"
    return {
        f"passes/p{i}.py": pass_source(f"w = W[{i}]\n{hook}\nvalue = 1", module, name=f"P{i}")
        for i in range(4)
    }


# Each part is under the limit, and the four together are over it.
CARRIERS = {
    "bodies": {"ops/mix.py": body("x @ W[part]")},
    "tensors": passes("graph.set_attr(__name__, Tensor(w))"),
    "lists": passes("graph.set_attr(__name__, w.ravel().tolist())"),
    "text": passes("graph.set_attr(__name__, w.tobytes().hex())"),
    "output": passes("print(w.tolist())"),
}


@pytest.mark.parametrize("carrier", CARRIERS)
def test_weights_stay_on_the_machine_unless_they_are_shared(carrier):
    make_project({"ops/mix.py": body("x")} | CARRIERS[carrier])
    chain = " ".join(f"t{i + 1} = my.Mix<part={i}>(t{i})" for i in range(4))
    save(onnx_model(f"(float[2,96] x) => (t4) {{ t0 = LeakyRelu(x) {chain} }}"))
    np.save("w.npy", random(4, 96, 96))
    flags = [remote(), "--py_op_path=ops"]
    build(*flags)
    assert build(*flags, "--remote_cache_mode=readonly", env=machine("guest")).loaded_python
    assert len(readable("remote")) < 64 << 10
    build(*flags, "--share_weights").assert_all_hits()
    build(*flags, env=machine("other")).assert_all_hits()


@pytest.mark.parametrize("measure", [[], ["--error_measure=measure.py:gap"]])
@pytest.mark.parametrize(("max_error", "calibrated"), [(1e-3, False), (0.5, True)])
def test_what_samples_calibrate_stays_on_the_machine(max_error, calibrated, measure):
    save(onnx_model("(float[96,256] x) => (y) { y = MatMul(x, w) }", {"w": random(256, 256) / 64}))
    Path("measure.py").write_text("def gap(own, other): return abs(own['y'] - other['y']).max()")
    for index in range(8):
        np.savez(f"patient{index}.npz", x=random(96, 256, seed=index))

    def searches(name, *more):
        flags = [remote(), f"--max_error={max_error}", "--samples=patient*.npz", *measure, *more]
        text = atc("--model=model.onnx", "--output=model", *flags, env=machine(name))
        assert ("budget: 1 layer in 8 bits" in text) == calibrated
        return "Choosing formats" in text

    assert searches("first")
    assert searches("guest", "--remote_cache_mode=readonly") == calibrated
    assert b"patient" not in readable("remote")
    assert not searches("first", "--share_weights")
    assert not searches("other")
