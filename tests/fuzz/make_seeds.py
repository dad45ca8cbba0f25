"""make_seeds.py LEFT CORPORA: seeds the fuzzers with the small files that our own tests make.

LEFT is the --basetemp of a run of pytest. CORPORA gets a folder for each fuzzer.
"""

import ast
import contextlib
import hashlib
import os
import sys
from pathlib import Path
from unittest import mock

from ge import _op_registry, _queries
from ge.error import GeError
from ge.graph import Graph
from ge.offline_compile import build_initialize, build_model

ROOT = Path(__file__).resolve().parents[2]
LARGEST = 16 << 10
NOT_OURS = ("test_backend_cases", "test_light_model")  # They hold the onnx package's models.

# By fuzzer: patterns of file names, and the letter that tells it what the file is.
FILES = {
    "onnx_reader": {"*.onnx": b""},
    "om_loader": {"*.om": b""},
    "text_parsers": {
        "*.air": b"g",
        "aipp.cfg": b"a",
        "switch.cfg": b"s",
        "ops.json": b"o",
        "*.npy": b"n",
        "*.npz": b"z",
    },
}

CUSTOM_OP_GRAPHS = {
    "frames": "graph (x: float32[B,N]) { y = Frames(x, width=16, hop=6) return y }",
    "norm": "graph (x: float32[N,4], g: float32[4]) { y = ResidualNorm(x, _, g) return y }",
    "rotary": "graph (x: float32[B,N,4]) { y = Rotary(x) return y }",
    "split": "graph (x: float32[N,M]) { a, b = SplitEvenly(x, parts=2) return a, b }",
}


def files(left, pattern):
    for path in left.rglob(pattern):
        ours = not any(part.startswith(NOT_OURS) for part in path.parts)
        if ours and path.is_file() and path.stat().st_size <= LARGEST:
            yield path.read_bytes()


def strings(nodes):
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    return [value for value in constants if isinstance(value, str)]


def texts_in_tests():
    """The graphs and the lists of flags that the tests spell out."""
    for path in (ROOT / "tests").rglob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            texts = strings(ast.iter_child_nodes(node))
            yield from ("t" + text for text in texts if text.lstrip().startswith("graph"))
            if flags := [text[2:] for text in texts if text.startswith("--") and "=" in text]:
                yield "f" + "\n".join(flags)


def models_as_text(folder):
    for path in folder.iterdir():
        with contextlib.suppress(GeError, ValueError):  # Some are made to be refused.
            yield "t" + Graph.from_onnx(path).to_text()


def custom_op_answers(example, graph):
    """What Python tells the compiler during one compile, in order."""
    parts = {"graph": graph.encode()}

    def recording(function):
        return lambda *arguments: parts.setdefault(arguments, function(*arguments))

    plugin = ROOT / f"docs/examples/custom_ops/{example}.py"
    exec(compile(plugin.read_text(), plugin, "exec"), {})
    parts["registrations"] = _op_registry.registrations("")
    with mock.patch.object(_queries, "query", recording(_queries.query)):
        build_model(Graph.from_text(graph), {"export_compile_stat": "0"})
    return b"q" + b"\0".join(parts.values())


def write(folder, seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def main(left, corpora):
    for fuzzer, patterns in FILES.items():
        for pattern, letter in patterns.items():
            write(corpora / fuzzer, (letter + contents for contents in files(left, pattern)))
    write(corpora / "om_loader", map(Path.read_bytes, ROOT.glob("tests/runtime/format*/*.om")))
    texts = [*texts_in_tests(), *models_as_text(corpora / "onnx_reader")]
    write(corpora / "text_parsers", map(os.fsencode, texts))
    build_initialize()
    write(corpora / "cache_records", (custom_op_answers(*it) for it in CUSTOM_OP_GRAPHS.items()))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
