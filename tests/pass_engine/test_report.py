import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper
from pass_engine.pass_files import build, rule
from support.models import onnx_model, random
from support.programs import run

HOSTILE = "<script>document.title='owned'</script><img src=x><!--"
GEMM = rule("Gemm", "BatchMatMulV2(a, b) + c", "GEMM(a, b, c, 1.0, 1.0)")


def layers(count):
    """The first layer has a hostile name, and the second cannot be fused."""
    model = onnx_model(
        "(float[2,4] h0) => (p1) { unused = Neg(h0) }", {"w": random(4, 4) / 4, "b": random(4)}
    )
    model.graph.node.pop()
    for i in range(count):
        name = HOSTILE if i == 0 else f"layer{i}/MatMul"
        model.graph.node.append(helper.make_node("MatMul", [f"h{i}", "w"], [f"p{i}"], name))
        model.graph.node.append(
            helper.make_node("Add", [f"p{i}", "b"], [f"h{i + 1}"], f"layer{i}/Add")
        )
    model.graph.output.append(helper.make_tensor_value_info(f"h{count}", TensorProto.FLOAT, None))
    return model


def gemm_report(*sources, **options):
    build(layers(3), *sources, flags=["--report=out/report.json"], **options)
    report = json.loads(Path("out/report.json").read_text())
    return report, next(entry for entry in report["passes"] if entry["name"] == "Gemm")


def test_the_json_report_is_the_same_from_the_cache():
    _, cold = gemm_report(GEMM)
    _, warm = gemm_report(GEMM)
    assert (cold["cache"]["result"], warm["cache"]["result"]) == ("miss", "hit")
    assert (cold["fusions"], cold["refusals"]) == (warm["fusions"], warm["refusals"])
    assert (cold["match_times"], cold["effect_times"]) == (2, 2)

    def inside(nodes):
        return [(node["op"], node["result"]) for node in nodes if not node["outside"]]

    first = cold["fusions"][0]
    assert inside(first["before"]) == [("BatchMatMulV2", "float32[2,4]"), ("Add", "float32[2,4]")]
    assert inside(first["after"])[-1] == ("GEMM", "float32[2,4]")
    (refusal,) = cold["refusals"]
    assert refusal["node"] == "node 'layer1/MatMul' (BatchMatMulV2)"


def test_a_failed_build_still_reports():
    report, gemm = gemm_report(GEMM, rule("Raises", "a + b", "1 / 0"), status=255)
    assert "ZeroDivisionError" in report["failure"]
    assert [entry["status"] for entry in report["passes"]] == ["ran", "failed"]
    assert len(gemm["fusions"]) == 2


class Page(HTMLParser):
    """The page as Chromium has it once its script has run."""

    def __init__(self, fragment=""):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(
            run(
                *("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--log-level=3"),
                *("--disable-background-networking", "--disable-component-update"),
                *("--user-data-dir=profile", "--dump-dom"),
                Path("report.html").resolve().as_uri() + fragment,
            )
        )

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags[-1:] not in (["script"], ["style"]):
            self.text += data + "\n"


def test_the_page_draws_5000_nodes_and_keeps_names_as_text():
    build(layers(2500), GEMM, flags=["--report=report.html"])
    source = Path("report.html").read_text()
    assert re.findall(r"https?://[^\"]*", source) == ["http://www.w3.org/2000/svg"]

    page = Page()
    assert "Compile report: model" in page.text
    assert HOSTILE in page.text
    assert (page.tags.count("script"), page.tags.count("img")) == (2, 0)
    assert "Fusions (2,499)" in page.text
    assert "also an output of the graph" in page.text
    assert (page.tags.count("figure"), page.tags.count("svg")) == (25, 50)

    last = Page("#pass=0&find=layer2499/")
    assert last.tags.count("figure") == 1
    assert "2499. BatchMatMulV2 + Add → GEMM" in last.text


def test_the_page_lists_the_layers_of_an_error_budget():
    for index in range(8):
        np.savez(f"{index}.npz", h0=random(2, 4, seed=index))
    build(layers(3), flags=["--report=report.html", "--max_error=1e-3", "--samples=."])
    page = Page()
    assert "Error budget: " in page.text and "Layers and their formats (3)" in page.text
    assert f"{HOSTILE}\nBatchMatMulV2\nfloat32" in page.text and "img" not in page.tags
