import json
import re
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs, onnx_model, random, save
from support.programs import BIN, ROOT, run, write

PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


@pytest.mark.parametrize("page", ["README.md", "docs/quick-start.zh.md"])
def test_the_quick_start_runs_as_written(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    write("fuse.py", re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    x, w, b = random(2, 8), random(8, 4), random(4)
    layer = "(float[N, 8] x) => (y) { p = MatMul(x, w) y = Add(p, b) }"
    save(onnx_model(layer, {"w": w, "b": b}))
    np.savez("x.npz", x=x)
    for program, flags in re.findall(r"^(atc|omrun) (.*)$", text, re.MULTILINE):
        run(BIN / program, *flags.split())
    assert_outputs([np.load("y.npz")["y"]], [x @ w + b])
    (report,) = json.loads(Path("fusion_result.json").read_text()).values()
    assert report["graph_fusion"]["MatMulAddToGemm"]["effect_times"] == "1"


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
