"""Writing Python passes for tests, as files and as classes."""

import json
import textwrap
from pathlib import Path

from support.programs import write

IMPORTS = """\
from ge.es import GraphBuilder
from ge.es.all import Abs, Add, Neg, Relu, Sigmoid, Tanh
from ge.passes import *
"""


def pass_file(path, source):
    """`source` may use ge.passes, GraphBuilder and a few ops. It starts at line 4."""
    return write(path, IMPORTS + textwrap.dedent(source).lstrip("\n"))


def announcing_pass(path, name, stage="BEFORE_INFER_SHAPE"):
    """A file with a pass that prints "ran <name>"."""
    source = f"""
        @register_fusion_pass(name="{name}", stage=PassStage.{stage})
        class Announce(FusionBasePass):
            def run(self, graph, context):
                print("ran", context.get_pass_name())
        """
    return pass_file(path, source)


def announced(printed):
    return [line.removeprefix("ran ") for line in printed.splitlines() if line.startswith("ran ")]


def fusion_counts(name):
    """The matches and effects of a pass, from fusion_result.json."""
    (report,) = json.loads(Path("fusion_result.json").read_text()).values()
    counts = report["graph_fusion"].get(name, {"match_times": "0", "effect_times": "0"})
    return int(counts["match_times"]), int(counts["effect_times"])


def direct_pass(run):
    """The class of a pass whose run(graph, context) is this function."""
    from ge.passes import FusionBasePass

    return type("Direct", (FusionBasePass,), {"run": staticmethod(run)})


def rule(find, replace, meet=None, config=None):
    """The class of a pattern pass with these functions as its hooks. They take no self."""
    from ge.passes import PatternFusionPass, pattern

    members = {"find": staticmethod(pattern(find)), "replacement": staticmethod(replace)}
    if meet is not None:
        members["meet_requirements"] = staticmethod(meet)
    members["__init__"] = lambda self: PatternFusionPass.__init__(self, config)
    return type("Rule", (PatternFusionPass,), members)
