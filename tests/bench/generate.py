"""Times SmolLM2-135M in 4 bits beside ONNX Runtime GenAI and llama.cpp.

.venv/bin/python tests/bench/generate.py
"""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import environment
import generators
import numpy as np
import report
from engines import Omkit
from suites import Bench, Row
from workers import Worker

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FLAGS = (
    "--state=past_key_values.*:present.*",
    f"--py_pass_path={environment.ROOT}/docs/examples/chat/last_logits.py",
)
PROMPT = 1000
PIECE = 512  # llama.cpp cuts a prompt so by default, and all engines get the same runs.
TOKENS_IN_A_TURN = 48
# It repeats, so after a while a sound model can tell which token comes next.
TEXT = np.resize(np.random.default_rng(0).integers(1000, 9000, 13), generators.MOST_TOKENS).tolist()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--models",
        type=Path,
        default=environment.HOME / "models" / "smollm2_4bit",
        help="where the models are, or will be made",
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5, help="turns that each engine takes")
    parser.add_argument("--contexts", type=int, nargs="+", default=[16, PROMPT, 4000])
    parser.add_argument("--precision", default="origin", help="omkit's --precision_mode_v2")
    options = parser.parse_args()
    longest = len(TEXT) - TOKENS_IN_A_TURN - 1
    if not all(16 <= length <= longest for length in options.contexts):
        parser.error(f"a context has from 16 to {longest} tokens")
    return options


def make_models(folder):
    """Returns GenAI's export, which we compile too, and llama.cpp's file."""
    source, hub, gguf = folder / "int4" / "model.onnx", folder / "hf", folder / "q4_0.gguf"
    if not source.with_name("tokenizer.json").exists():  # It is written last.
        python, site = environment.exporter_python(), folder / "site"
        pip = ["-m", "pip", "install", "--quiet", "--upgrade", f"--target={site}"]
        subprocess.run([python, "-E", *pip, "onnxruntime-genai==0.18.0", "onnx-ir"], check=True)
        builder = ["-m", "onnxruntime_genai.models.builder", "-m", MODEL, "-p", "int4", "-e", "cpu"]
        places = ["-o", source.parent, "-c", hub, "--extra_options", "hf_token=false"]
        paths = {"PYTHONPATH": str(site), "LD_LIBRARY_PATH": str(python.parents[1] / "lib")}
        subprocess.run([python, *builder, *places], check=True, env=os.environ | paths)
    if not gguf.exists():
        published = next(hub.glob("*/snapshots/*/model.safetensors")).parent
        subprocess.run(
            [sys.executable, environment.HERE / "make_gguf.py", published, gguf], check=True
        )
    return source, gguf


def seconds_of(worker, first, runs):
    seconds, best = worker.call("time", first, runs)
    end = first + sum(map(len, runs))
    if end >= PROMPT and best != TEXT[end]:
        print(f"Note: {worker.engine} does not continue the text after {end} tokens")
    return seconds


def pieces(first, end):
    return [TEXT[at : min(at + PIECE, end)] for at in range(first, end, PIECE)]


def measure(bench, workers):
    """Yields the rows for each context, from the shortest on."""

    def race(title, first, runs, summary):
        def milliseconds(name):
            return 1e3 * summary(seconds_of(workers[name], first, runs))

        return Row(title, bench.alternate(workers, milliseconds))

    held = 0
    for length in sorted(set(bench.options.contexts)):
        if length == PROMPT:
            yield race(f"A prompt of {PROMPT:,} tokens, ms", 0, pieces(0, PROMPT), sum)
        else:
            for worker in workers.values():
                seconds_of(worker, held, pieces(held, length))
        held = length
        tokens = [[token] for token in TEXT[length : length + TOKENS_IN_A_TURN]]
        yield race(f"A token after {length:,}, ms", length, tokens, median)
    yield Row(
        "Peak memory, MB", {name: one.call("peak_bytes") / 1e6 for name, one in workers.items()}
    )


def megabytes_of(path):
    """With its external data."""
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / 1e6


def table(rows):
    names = list(generators.GENERATORS)
    lines = [["", *names, "Best peer / omkit"], ["---", *["---:"] * (len(names) + 1)]]
    for row in rows:
        figures = [report.figure(row.results[name]) for name in names]
        lines.append([row.model, *figures, f"{report.ratio(row):.2f}"])
    return report.markdown(lines)


def main():
    options = parse_arguments()
    requirements = environment.HERE / "generate-requirements.txt"
    modules = ("onnxruntime_genai", "llama_cpp", "gguf")
    environment.install(modules, requirements, environment.HOME / "generators")
    source, gguf = make_models(options.models.resolve())
    with TemporaryDirectory(prefix="omkit-bench-") as folder, ExitStack() as stack:
        Omkit().compile(
            source, folder, options.threads, *FLAGS, f"--precision_mode_v2={options.precision}"
        )
        files = dict(
            zip(generators.GENERATORS, [Path(folder, "model.om"), source, gguf], strict=True)
        )
        workers = {name: stack.enter_context(Worker(name, generators.__file__)) for name in files}
        for name, worker in workers.items():
            worker.call("load", files[name], options.threads)
        rows = list(measure(Bench(options, Path(folder)), workers))
        rows.append(Row("File, MB", {name: megabytes_of(path) for name, path in files.items()}))
    print(table(rows))


if __name__ == "__main__":
    main()
