"""From ONNX and Python in to an OM that needs no Python, and each way in which that can fail."""

import resource
import shutil
import sys
from pathlib import Path

import ge
import numpy as np
import pytest
from support.models import onnx_model, random, save
from support.programs import BIN, ROOT, atc, omrun, run, write

DEMO = ROOT / "docs/examples/demo"
COMPILE = ["--model=model.onnx", "--output=out/model"]
PLUGINS = [f"--py_pass_path={DEMO}/passes.py", f"--py_op_path={DEMO}/ops.py"]
OM = Path("out/model.om")


def dense_layer(activation="Tanh"):
    text = f"(float[N, 64] x) => (y) {{ p = MatMul(x, w) h = Add(p, b) y = {activation}(h) }}"
    return save(onnx_model(text, {"w": random(64, 512), "b": random(512)}))


def test_the_demo_shows_what_fused_and_what_the_cache_saved():
    printed = run(sys.executable, DEMO / "run.py")
    assert "MatMulAddToGemm fused 2 of 2 matches" in printed
    assert "from the cache" in printed


def test_a_cached_compile_starts_nothing_and_writes_the_same_bytes():
    dense_layer("demo.SoftClip<limit = 2.0>")
    loader_log = {"LD_DEBUG": "files"}
    assert "libpython" in atc(*COMPILE, *PLUGINS, env=loader_log)
    assert "libpython" not in atc(*COMPILE, *PLUGINS, env=loader_log)
    run("strace", "-f", "-e", "trace=process", "-o", "calls", BIN / "atc", *COMPILE, *PLUGINS)
    calls = Path("calls").read_text().splitlines()
    assert sum("execve(" in call for call in calls) == 1
    assert all("CLONE_THREAD" in call for call in calls if "clone(" in call or "fork(" in call)
    cached = OM.read_bytes()
    atc(*COMPILE, *PLUGINS, "--cache_mode=off")
    assert OM.read_bytes() == cached


def test_the_programs_do_not_link_python():
    runtime = Path(ge.__path__[0], "lib/librt2.so")
    for program in (BIN / "atc", BIN / "omrun", runtime):
        libraries = run("ldd", program)
        assert "libc.so" in libraries
        assert "libpython" not in libraries


def test_atc_works_in_a_root_folder_with_no_python():
    root = Path("root").absolute()
    libraries = [word for word in run("ldd", BIN / "atc").split() if word.startswith("/")]
    for source in libraries:
        (root / source[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, root / source[1:])
    shutil.copy(BIN / "atc", root)
    shutil.copy(dense_layer(), root)
    run("unshare", "--map-root-user", f"--root={root}", "/atc", *COMPILE)
    atc(*COMPILE)
    assert (root / OM).read_bytes() == OM.read_bytes()


@pytest.fixture
def fails():
    """Compiles once; the test then breaks something, and the first OM must survive."""
    dense_layer()
    atc(*COMPILE)
    earlier = OM.read_bytes()
    yield lambda *flags, **options: atc(*COMPILE, *flags, status=255, **options)
    assert OM.read_bytes() == earlier
    assert list(OM.parent.iterdir()) == [OM]


def test_a_missing_model(fails):
    assert "'absent.onnx': No such file" in fails("--model=absent.onnx")


def test_a_truncated_model(fails):
    Path("model.onnx").write_bytes(Path("model.onnx").read_bytes()[:-5000])
    assert "truncated" in fails()


def test_a_file_that_is_not_onnx(fails):
    write("model.onnx", "Dear reader, this is no model.\n")
    assert "not an ONNX model" in fails()


def test_unsupported_ops_are_all_listed(fails):
    save(onnx_model("(float[3] x) => (y) { [n1] a = acme.Twist(x) [n2] y = acme.Shout(a) }"))
    printed = fails()
    assert all(name in printed for name in ("Twist", "n1", "Shout", "n2"))


def test_a_pass_that_raises(fails):
    source = """
        from ge.passes import FusionBasePass, PassStage, register_fusion_pass

        @register_fusion_pass(name="Grumpy", stage=PassStage.BEFORE_INFER_SHAPE)
        class Grumpy(FusionBasePass):
            def run(self, graph, context):
                raise LookupError("not today")
        """
    printed = fails(f"--py_pass_path={write('grumpy.py', source)}")
    assert all(text in printed for text in ("Grumpy", 'grumpy.py", line 7', "not today"))


def test_a_limit_on_file_size(fails):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    assert "cannot write 'out/model.om': File too large" in fails(preexec_fn=limit)


def test_a_full_disk():
    dense_layer()
    script = f"""mkdir out && mount -t tmpfs -o size=64k none out && echo earlier > {OM}
                 "$@"; status=$?; cat {OM}; ls -A out; exit $status"""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", BIN / "atc"]
    printed = run(*command, *COMPILE, status=255)
    assert "cannot write 'out/model.om': No space left on device" in printed
    assert printed.endswith("earlier\nmodel.om\n")


@pytest.mark.parametrize(
    "inputs",
    [{"z": random(2, 64)}, {"x": random(2, 64).astype(np.float64)}, {"x": random(2, 63)}],
    ids=["name", "type", "shape"],
)
def test_omrun_says_what_it_expected(inputs):
    dense_layer()
    atc(*COMPILE)
    np.savez("x.npz", **inputs)
    printed = omrun(OM, "--inputs=x.npz", "--outputs=y.npz", status=255)
    assert "float32[N, 64]" in printed
    assert not Path("y.npz").exists()
