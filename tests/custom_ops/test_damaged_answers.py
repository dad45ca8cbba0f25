"""What Python says of an op may come from a shared cache, so the compiler trusts none of it."""

import json

import pytest
from ge import _op_host
from ge.error import GeError
from support.custom_ops import EXAMPLES, build

GRAPH = "graph (x: float32[N,M]) { a, b = SplitEvenly(x, parts=2) return a, b }"


def step(op, inputs=(), sizes=()):
    return {"op": op, "inputs": inputs, "sizes": sizes, "attrs": {}}


def body(*steps, results=(0, 0)):
    path = {"when": 0, "steps": steps, "results": results, "branches": ""}
    return {"terms": [["const", 1], ["const", 0]], "paths": [path]}


@pytest.mark.parametrize(
    ("kind", "answer", "message"),
    [
        ("infer", {"terms": [["select"]], "paths": []}, "an expression is damaged"),
        ("infer", {"terms": [["size", 9]], "paths": []}, "something that it lacks"),
        ("infer", {"terms": [["const", -1e19]], "paths": []}, "must be a whole number"),
        ("infer", {"terms": [], "paths": []}, "none of its cases"),
        ("infer", {"terms": [["const", 1]], "paths": [{"when": 0, "outputs": []}]}, "not fit"),
        ("body", body(step("Input", sizes=[0])), "not fit"),
        ("body", body(step("Neg", inputs=[0])), "not fit"),
        ("body", body(step("Input", sizes=[1]), results=[0, 1]), "not fit"),
        ("body", body(step("Size", sizes=[0]), step("Slice", [0], [0] * 4)), "lacks axis 1"),
    ],
)
def test_a_damaged_answer_is_refused(monkeypatch, kind, answer, message):
    exec((EXAMPLES / "split.py").read_text(), {})
    real = _op_host.query

    def query(plugin, request):
        damaged = json.loads(request)["kind"] == kind
        return json.dumps(answer).encode() if damaged else real(plugin, request)

    monkeypatch.setattr(_op_host, "query", query)
    with pytest.raises(GeError, match=message):
        build(GRAPH)
