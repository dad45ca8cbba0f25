"""The examples of the manual, each from one OM at five shapes, where there is no Python."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.custom_ops import EXAMPLES, build_library
from support.models import assert_outputs, onnx_model, random, save
from support.programs import BIN, atc, run


def frames(wave, width=16, hop=6):
    starts = [0]
    while starts[-1] + width < wave.shape[1]:
        starts.append(starts[-1] + hop)
    result = np.zeros((len(wave), len(starts), width), np.float32)
    for i, start in enumerate(starts):
        piece = wave[:, start : start + width]
        result[:, i, : piece.shape[1]] = piece * np.hanning(width)[: piece.shape[1]]
    return [result]


def norms(x, r, g):
    def norm(values):
        return values / np.sqrt((values**2).mean(-1, keepdims=True) + np.float32(1e-6))

    return [norm(x), norm(x) * g, norm(x + r) * g]


def rotary(x):
    left, right = np.split(x, 2, axis=-1)
    turns = np.outer(range(x.shape[1]), 500.0 ** -np.linspace(0, 1, left.shape[-1], False))
    turned = (left + 1j * right) * np.exp(1j * turns)
    return [np.concatenate([turned.real, turned.imag], axis=-1).astype(np.float32)]


def nms(boxes, scores):
    corners = (
        np.minimum(boxes[:, None, 2:], boxes[:, 2:]),
        np.maximum(boxes[:, None, :2], boxes[:, :2]),
    )
    shared = np.maximum(corners[0] - corners[1], 0).prod(-1)
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(-1)
    overlaps = shared / (areas[:, None] + areas - shared)
    kept = []
    for index in np.argsort(-scores):
        if not (overlaps[index, kept] > 0.25).any():
            kept.append(index)
    return [np.array(kept, np.int64), boxes[kept]]


def boxes(count):
    corners = random(count, 2)
    sizes = 1 + abs(random(count, 2, seed=1))
    return {"boxes": np.concatenate([corners, corners + sizes], axis=1), "scores": random(count)}


CASES = {
    "frames": (
        "(float[B,N] wave) => (y) { y = example.Frames<width=16, hop=6>(wave) }",
        [{"wave": random(*shape)} for shape in [(1, 6), (2, 16), (1, 17), (0, 22), (3, 1000)]],
        frames,
    ),
    "split": (
        "(float[N,M] x) => (a, b, c) { a, b, c = example.SplitEvenly<parts=3>(x) }",
        [{"x": random(*shape)} for shape in [(0, 2), (1, 1), (5, 3), (9, 4), (100, 7)]],
        lambda x: np.array_split(x, 3),
    ),
    "norm": (
        """(float[N,D] x, float[N,D] r, float[D] g) => (a, b, c) {
          a = example.ResidualNorm(x)
          b = example.ResidualNorm(x, "", g)
          c = example.ResidualNorm(x, r, g)
        }""",
        [
            {"x": random(n, d), "r": random(n, d, seed=1), "g": random(d)}
            for n, d in [(0, 4), (1, 1), (3, 8), (17, 33), (64, 256)]
        ],
        norms,
    ),
    "rotary": (
        "(float[B,T,D] x) => (y) { y = example.Rotary<base=500.0>(x) }",
        [{"x": random(*s)} for s in [(1, 0, 4), (1, 1, 2), (2, 7, 8), (3, 50, 64), (1, 4096, 16)]],
        rotary,
    ),
    "nms": (
        """(float[N,4] boxes, float[N] scores) => (kept, best) {
          kept = example.Nms<threshold=0.25>(boxes, scores)
          best = Gather(boxes, kept)
        }""",
        [boxes(count) for count in (0, 1, 2, 30, 500)],
        nms,
    ),
}


@pytest.fixture
def bare_root():
    """A folder with omrun and the libraries that it links, and a way to run it with that as /."""
    root = Path("root").resolve()
    root.mkdir()
    shutil.copy(BIN / "omrun", root)
    for library in re.findall(r"(/\S+) \(0x", run("ldd", (BIN / "omrun").resolve())):
        inside = root / ("lib/librt2.so" if "librt2" in library else library.lstrip("/"))
        inside.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, inside)
    assert not [path for path in root.rglob("*") if "py" in path.name or "compiler" in path.name]
    enter = ["chroot", root] if os.geteuid() == 0 else ["unshare", "-r", f"--root={root}"]
    if os.system(f"{enter[0]} {'/' if enter[0] == 'chroot' else '-r'} true") != 0:
        pytest.skip("this machine allows neither chroot nor a user namespace")
    return root, lambda *flags, **options: run(*enter, "/omrun", *flags, **options)


def compile_example(name, output):
    plugin = f"--py_op_path={EXAMPLES}"
    if name == "nms":
        plugin = f"--op_library={build_library(EXAMPLES / 'native/nms.c')}"
    atc(f"--model={save(onnx_model(CASES[name][0]))}", f"--output={output}", plugin)
    Path("ops.so").unlink(missing_ok=True)


@pytest.mark.parametrize("name", CASES)
def test_runs_at_five_shapes_where_there_is_no_python(name, bare_root):
    root, omrun = bare_root
    _, feeds, reference = CASES[name]
    compile_example(name, root / "model")
    consent = ["--allow_embedded_code"] * (name == "nms")
    for feed in feeds:
        np.savez(root / "x.npz", **feed)
        omrun("/model.om", "--inputs=/x.npz", "--outputs=/y.npz", *consent)
        assert_outputs(np.load(root / "y.npz").values(), reference(**feed))
    assert not list(root.glob("omkit-op-*"))


def test_the_authors_refusal_reaches_the_user(bare_root):
    root, omrun = bare_root
    compile_example("frames", root / "model")
    np.savez(root / "x.npz", wave=random(1, 5))
    printed = omrun("/model.om", "--inputs=/x.npz", status=255)
    assert "ValueError: the signal has 5 samples, but needs at least 6 (frames.py:15)" in printed
