import re
import shlex
import shutil

import numpy as np
import onnx
from partition.building import Build
from support.models import assert_outputs, onnxruntime_outputs
from support.npu import needs_simulator
from support.programs import BIN, ROOT, run

GUIDE = (ROOT / "docs/npu-guide.md").read_text(encoding="utf-8")
EXAMPLE = ROOT / "docs/examples/npu"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", GUIDE, re.DOTALL)


@needs_simulator
def test_the_guide_runs_as_written():
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    console = ""
    for line in "".join(blocks("sh")).replace("\\\n", "").splitlines():
        program, *flags = shlex.split(line)
        printed = run(
            BIN / program, *flags, env={"LD_DEBUG": "files"} if program == "omrun" else {}
        )
        console += printed
    assert "libQnnHtp" in printed and "libpython" not in printed
    for line in "".join(blocks("text")).splitlines():
        assert line.removesuffix("...") in console
    (expected,) = onnxruntime_outputs("net.onnx", dict(np.load("image.npz")))
    error = 0.02 * np.abs(expected).max()
    assert_outputs(np.load("scores.npz").values(), [expected], atol=error)


def test_the_guides_pass_mends_each_gear():
    (shown,) = blocks("python")
    assert (EXAMPLE / "mish.py").read_text().endswith(shown)
    run(BIN / "python", EXAMPLE / "make_model.py")
    flags = shlex.split(re.search(r"`(--input_shape=image:-1.*?)`", GUIDE)[1])
    mend = f"--py_pass_path={EXAMPLE}/mish.py"
    build = Build(onnx.load("net.onnx"), *flags, mend, "--require_npu", refuse="Mish")
    assert [len(gear["parts"]) for gear in build.gears] == [1, 1]
    build.check(dict(np.load("image.npz")))
