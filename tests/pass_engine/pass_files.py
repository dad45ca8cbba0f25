"""Writing pass files, and running atc with them."""

import json
import textwrap
from pathlib import Path

from support.models import onnx_model, save
from support.programs import atc, write

HEADER = """\
import numpy as np
from ge.es import GraphBuilder
from ge.es.all import *
from ge.passes import *
"""


def rule(name, pattern, replacement, stage="BEFORE_INFER_SHAPE", body=""):
    """The source of a pattern pass, from two expressions in a, b and c."""
    count = max(index + 1 for index, letter in enumerate("abc") if letter in _names(pattern))
    unpack = f"{', '.join('abc'[:count])}, = inputs[:{count}]"
    return f"""
@register_fusion_pass(name="{name}", stage=PassStage.{stage})
class {name}(PatternFusionPass):
    @pattern
    def shape(self, inputs):
        {unpack}
        return {pattern}

    def replacement(self, inputs):
        {unpack}
        return {replacement}
{textwrap.indent(textwrap.dedent(body), "    ")}
"""


def _names(expression):
    return compile(expression, "pattern", "eval").co_names


def build(model, *sources, flags=(), weights=None, **options):
    """Compiles ONNX text, or a model, to model.om, and returns what atc printed."""
    save(onnx_model(model, weights) if isinstance(model, str) else model)
    if sources:
        write("passes.py", HEADER + "".join(map(textwrap.dedent, sources)))
        flags = ["--py_pass_path=passes.py", *flags]
    return atc("--model=model.onnx", "--output=model", *flags, **options)


def counts(path="fusion_result.json"):
    """(matches, effects) by pass."""
    passes = json.loads(Path(path).read_text())["session_and_graph_id_0_0"]["graph_fusion"]
    return {name: (int(n["match_times"]), int(n["effect_times"])) for name, n in passes.items()}


def results(**feeds):
    from ge.rt2 import Model

    return Model("model.om").run(feeds)
