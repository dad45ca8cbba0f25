"""Building native ops, and compiling graphs of custom ops in the test's own process."""

from pathlib import Path

import numpy as np
from ge.custom_op import register_op, register_op_body, unregister_op
from ge.graph import Graph
from ge.graph.types import NUMPY_NAMES
from ge.offline_compile import build_finalize, build_initialize, build_model, save_model
from ge.rt2 import Model
from ge.runtime import TensorDesc

from support.programs import ROOT, run, write

EXAMPLES = ROOT / "docs/examples/custom_ops"
TYPES = {name: data_type for data_type, name in NUMPY_NAMES.items()}

IMPORTS = """\
from __future__ import annotations
import ctypes, math
from typing import List, Optional, Tuple
from ge.custom_op import *
from ge.graph import DataType
from ge.runtime import Tensor, TensorDesc
"""


def write_ops(text, path="ops.py"):
    """A plug-in with the usual imports on its first lines."""
    source = write(path, text).read_text()
    return write(path, IMPORTS + ("import numpy as np\n" if "np." in source else "") + source)


def build_library(source, library="ops.so", compiler="cc"):
    flags = ["-O1", "-Wall", "-Werror", "-shared", "-fPIC", f"-I{ROOT}/runtime_rt2/custom"]
    run(compiler, *flags, source, "-o", library)
    return Path(library).resolve()


def build(graph, **options):
    """Compiles a Graph or its text to model.om, and loads it with consent to all that it holds."""
    build_initialize()
    try:
        graph = Graph.from_text(graph) if isinstance(graph, str) else graph
        options = {"export_compile_stat": "0"} | {key: str(value) for key, value in options.items()}
        save_model("model", build_model(graph, options))
    finally:
        build_finalize()
    return Model("model.om", threads=1, allow_embedded_code=True, allow_python_runtime=True)


def plain_results(body, *inputs):
    with np.errstate(all="ignore"):
        result = body(*(x.copy() for x in inputs))
    return [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]


def build_body(body, x, y, result_type=None, **options):
    """Compiles body(x, y) for these types and ranks. Every size is open, and the body's own."""
    samples = plain_results(body, x, y)

    @register_op(op_type="Subject")
    def meta(x: TensorDesc, y: TensorDesc) -> list[TensorDesc]:
        return [TensorDesc([-1] * z.ndim, TYPES[result_type or z.dtype.name]) for z in samples]

    register_op_body(op_type="Subject")(body)
    inputs = ", ".join(
        f"{name}: {z.dtype}[{','.join('ABCD'[: z.ndim])}]" for name, z in {"x": x, "y": y}.items()
    )
    results = ", ".join(f"z{i}" for i in range(len(samples)))
    try:
        return build(
            f"graph g({inputs}) {{ {results} = Subject(x, y) return {results} }}", **options
        )
    finally:
        unregister_op("Subject")
