"""What Python says of an op may come from a shared cache, so the compiler trusts none of it."""

import json

import pytest
from ge import _queries
from ge.error import GeError
from support.custom_ops import EXAMPLES, build

GRAPH = "graph (x: float32[N,M]) { a, b = SplitEvenly(x, parts=2) return a, b }"


def step(op, inputs=(), sizes=()):
    return {"op": op, "inputs": inputs, "sizes": sizes, "attrs": {}, "line": ""}


def trace(terms, *endings):
    return {"terms": terms, "paths": [{"when": 0, "ending": ending} for ending in endings]}


def body(*steps, results=(0, 0)):
    ending = {"kind": "steps", "steps": steps, "results": results, "branches": ""}
    return trace([["const", [1]], ["const", [0]]], ending)


ALWAYS = [["const", [1]]]


@pytest.mark.parametrize(
    ("kind", "answer", "message"),
    [
        ("infer", trace([["select", []]]), "an expression is damaged"),
        ("infer", trace([["size", [9]]]), "something that it lacks"),
        ("infer", trace([["const", []]]), "something that it lacks"),
        ("infer", trace([["const", [-1e19]]]), "must be a whole number"),
        ("infer", trace([["root", [1]]]), "unknown kind"),
        ("infer", trace([]), "none of its cases"),
        ("infer", trace(ALWAYS, {"kind": "types", "outputs": []}), "not fit"),
        ("infer", trace(ALWAYS, {"kind": "yields"}), "unknown kind"),
        ("infer", trace(ALWAYS, {"kind": "types"}), "'outputs' not found"),
        ("infer", trace(ALWAYS, {"kind": "malformed", "problem": 1}), "must be string"),
        ("body", body(step("Input", sizes=[0])), "not fit"),
        ("body", body(step("Neg", inputs=[0])), "not fit"),
        ("body", body(step("Input", sizes=[1]), results=[0, 1]), "not fit"),
        ("body", body(step("Size", sizes=[0]), step("Slice", [0], [0] * 4)), "lacks axis 1"),
    ],
)
def test_a_damaged_answer_is_refused(monkeypatch, kind, answer, message):
    exec((EXAMPLES / "split.py").read_text(), {})
    real = _queries.query

    def query(request):
        damaged = json.loads(request)["kind"] == kind
        return json.dumps(answer).encode() if damaged else real(request)

    monkeypatch.setattr(_queries, "query", query)
    with pytest.raises(GeError, match=message):
        build(GRAPH)
