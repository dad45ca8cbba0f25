import json
import re
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from support.models import assert_outputs, onnx_model, random, save
from support.programs import BIN, ROOT, atc, run, write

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


def test_the_tour_shows_what_is_dumped_and_run():
    text = (ROOT / "docs/tour.md").read_text(encoding="utf-8")
    graph = re.search(r"```onnx\n(.*?)```", text, re.DOTALL)[1]
    source = save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 20]>' + graph))
    dumps = {"DUMP_GE_GRAPH": 1, "DUMP_GRAPH_FORMAT": "readable"}
    atc(f"--model={source}", "--output=layer", env=dumps)
    shown = dict(re.findall(r"```text (\w+)\n(.*?)```", text, re.DOTALL))
    for stage in ["PreRunBegin", "CoreGraph", "Lowered"]:
        (dump,) = Path().glob(f"*_{stage}.txt")
        assert dump.read_text() == shown[stage]
    np.savez("x.npz", x=random(4, 2))
    profile = run(BIN / "omrun", "layer.om", "--inputs=x.npz", "--profile", "--seconds=0.01")
    for step in shown["steps"].splitlines():
        assert " ".join(step.split()) in " ".join(profile.split())


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
