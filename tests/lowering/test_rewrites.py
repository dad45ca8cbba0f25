"""Each rewrite alone, from the text of a graph to the text of the core graph in its dump."""

import json
import re
from pathlib import Path

import pytest
from ge.graph import Graph
from lowering.rewrite_cases import CASES, Declines, Fires
from support.programs import ROOT, atc

MANUAL = re.findall(
    r"^\| \d+ \| `(\w+)` \| (.*) \|$", (ROOT / "docs/lowering.md").read_text(), re.MULTILINE
)
NAMES = [name for name, _ in MANUAL]
REQUIRED = "MarkDirectSums"
DUMPS = {
    "DUMP_GE_GRAPH": 1,
    "DUMP_GRAPH_FORMAT": "readable",
    "DUMP_GRAPH_LEVEL": "CoreGraph|After_",
}


def of_kind(kind):
    cases = [case for case in CASES if isinstance(case, kind)]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.rewrite)


def graph(inputs, body):
    return f"graph({inputs}) {{ {body} }}"


def lower(text, *flags, off=(), **options):
    """Returns the report's entries by name."""
    Graph.from_text(text).save_to_air("model.air")
    switches = ";".join(["ALL:off", *(f"{name}:off" for name in off if name != REQUIRED)])
    flags = [f"--optimization_switch={switches}", "--report=report.json", *flags]
    atc("--model=model.air", "--output=model", *flags, **options)
    return {entry["name"]: entry for entry in json.loads(Path("report.json").read_text())["passes"]}


def lower_alone(case, body, *flags):
    """Returns the rewrite's entry in the report, and the last core graph that was dumped."""
    off = set(NAMES) - {case.rewrite, *case.earlier}
    report = lower(graph(case.inputs, body), *flags, off=off, env=DUMPS)
    return report[case.rewrite], max(Path().glob("ge_readable_*.txt")).read_text()


def structure(text):
    """It leaves out the attributes that are not in an op's schema, so the marks are counted."""
    return Graph.from_text(text)._handle.structure(), text.count("_direct_sums")


@of_kind(Fires)
def test_fires(case):
    entry, core = lower_alone(case, case.before, "--verify")
    if case.rewrite != REQUIRED:
        core = core.replace("_direct_sums", "_other")
    assert structure(core) == structure(graph(case.inputs, case.after))
    assert (entry["effect_times"], entry["refusals"]) == (1, [])


@of_kind(Declines)
def test_declines(case):
    entry, _ = lower_alone(case, case.body)
    said = [f"{refusal['node']}: {refusal['reason']}" for refusal in entry["refusals"]]
    assert (entry["effect_times"], entry["nodes_after"]) == (0, entry["nodes_before"])
    assert len(said) == (case.reason is not None), said
    assert all(case.reason in line for line in said), said


def test_every_row_of_the_table_is_in_the_manual_and_has_cases():
    report = lower(graph("x: float32[2]", "return x"))
    table = [(name, row["description"]) for name, row in report.items() if row["description"]]
    assert table == MANUAL
    assert {case.rewrite for case in CASES if isinstance(case, Fires)} == set(NAMES)
    declines = [case for case in CASES if isinstance(case, Declines)]
    assert {case.rewrite for case in declines if case.reason} == set(NAMES)
    assert {case.rewrite for case in declines if not case.reason} == set(NAMES)


def all_that_fire():
    """One graph with every case that fires, side by side."""
    inputs, lines, outputs = [], [], []
    for index, case in enumerate(case for case in CASES if isinstance(case, Fires)):
        text = f"{case.inputs}|{case.before}"
        own = re.findall(r"(\w+):", case.inputs) + re.findall(r"(\w+)(?=(?:, \w+)* = )", text)
        text = re.sub(rf"(?<![\w.])({'|'.join(own)})\b(?!=)", rf"\1_{index}", text)
        for parts, part in zip((inputs, lines, outputs), re.split(r"\||return", text), strict=True):
            parts.append(part)
    return graph(", ".join(inputs), f"{' '.join(lines)} return {', '.join(outputs)}")


@pytest.mark.parametrize("off", [None, *(name for name in NAMES if name != REQUIRED)])
def test_answers_stay_right_with_any_rewrite_off(off):
    report = lower(all_that_fire(), "--verify", off=[off] if off else [])
    if off:
        assert report[off]["status"] == "off"
    else:
        assert [name for name in NAMES if report[name]["effect_times"] == 0] == []
