"""Times a Python rule that turns MatMul and Add into GEMM, beside the same rule in onnxscript.

.venv/bin/python tests/bench/rewriting.py [--nodes N ...]

Ours is the time that --report gives the pass with the cache off: matching, hooks, rewiring, and
verifying and inferring the graph afterwards. onnxscript's is that of apply_to_model alone.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import onnx
from chain import gemm_rule, make_chain
from workers import run_to_end

try:
    from onnxscript import ir
except ImportError:
    sys.exit(f"This needs onnxscript: {sys.executable} -m pip install onnxscript")

ATC = Path(sys.executable).with_name("atc")
PASS = Path(__file__).resolve().parents[2] / "docs/examples/demo/passes.py"


def time_omkit(folder, matches):
    """The seconds of the pass, and of a whole compile that writes no report."""
    command = [
        ATC,
        "--model=chain.onnx",
        "--output=chain",
        f"--py_pass_path={PASS}",
        "--cache_mode=off",
    ]
    whole, _ = run_to_end(command, folder)
    run_to_end([*command, "--report=report.json"], folder)
    outcome = json.loads((folder / "report.json").read_text())["passes"][0]
    if outcome["effect_times"] != matches:
        sys.exit(f"omkit made {outcome['effect_times']} fusions, not {matches}")
    return outcome["seconds"], whole


def time_onnxscript(proto, matches):
    rule = gemm_rule()
    model = ir.serde.deserialize_model(proto)
    start = time.perf_counter()
    made = rule.apply_to_model(model)
    seconds = time.perf_counter() - start
    if made != matches:
        sys.exit(f"onnxscript made {made} fusions, not {matches}")
    return seconds


def measure(nodes, rounds):
    model, matches = make_chain(nodes), nodes // 4
    with tempfile.TemporaryDirectory(prefix="omkit-bench-") as name:
        folder = Path(name)
        onnx.save(model, folder / "chain.onnx")
        turns = [
            (*time_omkit(folder, matches), time_onnxscript(model, matches)) for _ in range(rounds)
        ]
    ours, whole, theirs = map(median, zip(*turns, strict=True))
    cells = [f"{ours / matches * 1e6:.1f}", f"{theirs / matches * 1e6:.0f}", f"{theirs / ours:.1f}"]
    return f"| {nodes:,} | {matches:,} | {' | '.join(cells)} | {whole:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Nodes | Matches | omkit, µs a match | onnxscript, µs a match | Ratio | Whole atc, s |")
    print("|" + " ---: |" * 6)
    for nodes in options.nodes:
        print(measure(nodes, options.rounds), flush=True)


if __name__ == "__main__":
    main()
