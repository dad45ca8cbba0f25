"""Times omkit beside ONNX Runtime and OpenVINO. docs/performance.md describes the method.

.venv/bin/python tests/bench/run.py [--suite NAME ...] [MODEL ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import environment
import report
from suites import SUITES, Bench


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="MODEL", help="default: all of each suite")
    parser.add_argument(
        "--suite", action="append", choices=[*SUITES, "all"], help="default: budget"
    )
    parser.add_argument(
        "--models",
        type=Path,
        default=environment.HOME / "models",
        help="where the models are, or will be made",
    )
    parser.add_argument(
        "--out", type=Path, default=environment.HOME, help="where each suite's table and chart go"
    )
    parser.add_argument("--docs", action="store_true", help="also update docs/performance.md")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7, help="turns that each engine takes")
    parser.add_argument("--seconds", type=float, default=0.3, help="the length of a turn")
    return parser.parse_args()


def main():
    options = parse_arguments()
    environment.install_peers()
    environment.compile_package()
    chosen = options.suite or ["budget"]
    differing = []
    for name in SUITES if "all" in chosen else chosen:
        suite = SUITES[name]
        rows = []
        models = options.names or suite.models
        for model in models:
            with tempfile.TemporaryDirectory(prefix="omkit-bench-") as folder:
                rows.append(suite.measure(Bench(options, Path(folder), suite.threads), model))
            print(f"{name}: measured {model}", flush=True)
        report.publish(name, suite, rows, options.out)
        if options.docs:
            report.update_docs(name, options.out, environment.ROOT / "docs")
        differing += [f"{row.model} in {name}" for row in rows if not report.agrees(row)]
    if differing:
        sys.exit(f"Outputs differ from ONNX Runtime's, and are not counted: {', '.join(differing)}")


if __name__ == "__main__":
    main()
