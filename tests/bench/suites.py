"""What is measured. Each suite gives, for one model, one number for each engine; less is better."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import bfloat16
import callers
import chain
import engines
import environment
import floor
import numpy as np
import onnx
import single_ops
from workers import Worker, output_of, run_to_end

REFERENCE = "ONNX Runtime"
TOLERANCE = 1e-4  # Of the range of the reference's output.
# A value that rounds the other way is a whole step off, and changes all that follows it.
INT8_TOLERANCE = 5e-2

OWN_OUTPUT = "C++, own output memory"

IMAGE_MODELS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "vit_small")
TEXT_MODELS = ("minilm", "bert_base", "llama_small")
REFERENCE_MODELS = (*IMAGE_MODELS, *TEXT_MODELS, "click")
OTHER_MODELS = (
    "squeezenet", "densenet121", "convnext_tiny", "regnet_y_800mf", "swin_tiny", "distilgpt2",
    "lstm", "gru", "whisper_encoder", "wav2vec2",
)  # fmt: skip


@dataclass(frozen=True)
class Row:
    model: str
    results: dict[str, float]
    error: float | None = None


def sample_inputs(source):
    return dict(np.load(source.with_suffix(".npz")))


class Bench:
    """Measures one model, in a folder of its own."""

    def __init__(self, options, folder):
        self.options = options
        self.folder = folder

    def source(self, model):
        return environment.model_path(self.options.models, model)

    def prepare(self, source, inputs, threads):
        """Has each engine write its own optimised form. Returns the arguments for loading it."""
        for engine in engines.ENGINES:
            with Worker(engine) as worker:
                worker.call("compile", source, self.folder, threads)
        paths = [self.folder / f"inputs{index}.npz" for index in range(len(inputs))]
        for path, feeds in zip(paths, inputs, strict=True):
            np.savez(path, **feeds)
        return source, self.folder, threads, paths

    def error(self, model, worker, reference):
        """Returns the worker's greatest error, as a share of the output's range."""
        outputs = []
        for source in (worker, reference):
            source.call("save_outputs", self.folder / "outputs.npz")
            outputs.append(list(dict(np.load(self.folder / "outputs.npz")).values()))
        errors = []
        for ours, theirs in zip(*outputs, strict=True):
            if ours.shape != theirs.shape:
                sys.exit(f"{model}: an output has the shape {ours.shape}, not {theirs.shape}")
            difference = np.abs(ours.astype(float) - theirs).max()
            errors.append(difference / (np.ptp(theirs) or np.abs(theirs).max()))
        return float(np.max(errors))

    def check_outputs(self, model, workers):
        error = self.error(model, workers["omkit"], workers[REFERENCE])
        if not error <= (INT8_TOLERANCE if model.endswith("_int8") else TOLERANCE):
            sys.exit(f"{model}: outputs differ from {REFERENCE}'s by {error:.1e} of their range")
        return error

    def race(self, model, source, inputs, threads=None):
        loading = self.prepare(source, inputs, threads or self.options.threads)
        with ExitStack() as stack:
            workers = {engine: stack.enter_context(Worker(engine)) for engine in engines.ENGINES}
            for worker in workers.values():
                worker.call("load", *loading)
            error = self.check_outputs(model, workers)
            turns = self.alternate(
                workers, lambda engine: median(workers[engine].call("time", self.options.seconds))
            )
        return Row(model, turns, error)

    def race_processes(self, model, ours, reference_script, memory):
        commands = {"omkit": ours, REFERENCE: [sys.executable, *reference_script]}

        def measure(engine):
            with TemporaryDirectory(dir=self.folder) as empty:
                seconds, peak_bytes = run_to_end(commands[engine], empty)
            return peak_bytes if memory else seconds

        return Row(model, self.alternate(commands, measure))

    def alternate(self, names, measure):
        """The median of each engine's turns."""
        turns = [{name: measure(name) for name in names} for _ in range(self.options.rounds)]
        return {name: median(turn[name] for turn in turns) for name in names}


def latency(bench, model, threads=None):
    source = bench.source(model)
    return bench.race(model, source, [sample_inputs(source)], threads)


def batch_of_eight(bench, model):
    if model in IMAGE_MODELS:  # Their batch is fixed when they are exported.
        return latency(bench, f"{model}_batch8")
    source = bench.source(model)
    inputs = {name: np.concatenate([one] * 8) for name, one in sample_inputs(source).items()}
    return bench.race(f"{model}_batch8", source, [inputs])


def changing_length(bench, model):
    source = bench.source(model)
    sample = sample_inputs(source)
    full = sample["input_ids"].shape[1]
    lengths = np.random.default_rng(0).choice(np.arange(full // 4, full), 8, replace=False)
    return bench.race(
        model, source, [{name: x[:, :n] for name, x in sample.items()} for n in lengths]
    )


def decoding(bench, model):
    source = bench.source(model)
    sample = sample_inputs(source)
    steps = [
        {name: x[:, :, :past] if name.startswith("past") else x for name, x in sample.items()}
        for past in range(33, 65)
    ]
    return bench.race(model, source, steps)


def single_op(bench, case):
    node, dtype, shape = single_ops.CASES[case]
    source = bench.folder / "single.onnx"
    onnx.save(single_ops.make_model(node, dtype, shape), source)
    return bench.race(case, source, [single_ops.sample_input(dtype, shape)])


def one_call(bench, api):
    source = bench.folder / "call.onnx"
    onnx.save(single_ops.make_model("y = Relu(x)", np.float32, (1, 8)), source)
    if api == "Python":
        # Many inputs in a pass, so that reading the clock is no large share of it.
        return bench.race(api, source, [single_ops.sample_input(np.float32, (1, 8))] * 100)
    run_to_end(engines.Omkit.compile_command(source, "."), bench.folder)
    peer = environment.build_program("onnxruntime_call", *environment.onnxruntime_flags())
    programs = {
        "omkit": (environment.ROOT / "build/bin/rt2_call_cost", bench.folder / "model.om"),
        REFERENCE: (peer, source),
    }

    def measure(engine):
        times = dict(re.findall(r"(.+): (\S+) us", output_of(*programs[engine], 100_000)))
        # The caller of ACL brings the output's memory.
        return float(times[OWN_OUTPUT if (engine, api) == (REFERENCE, "ACL") else api]) * 1e-6

    return Row(api, bench.alternate(programs, measure))


def distance_from_floor(bench, model):
    source = bench.source(model)
    run_to_end(engines.Omkit.compile_command(source, "."), bench.folder)
    return floor.measure(model, bench.folder, source.with_suffix(".npz"), bench.options)


def fresh_process(bench, model, memory):
    source = bench.source(model)
    loading = bench.prepare(source, [sample_inputs(source)], bench.options.threads)

    def measure(engine):
        with Worker(engine) as worker:
            seconds = worker.call("load", *loading)
            if not memory:
                return seconds
            worker.call("time", 0)
            return worker.call("peak_bytes")

    return Row(model, bench.alternate(engines.ENGINES, measure))


def compiling(bench, model, memory):
    source = bench.source(model)
    ours = engines.Omkit.compile_command(source, ".")
    return bench.race_processes(model, ours, [engines.__file__, REFERENCE, source, "."], memory)


def long_chain(bench, nodes):
    source = bench.folder / "chain.onnx"
    onnx.save(chain.make_chain(int(nodes)), source)
    rule = f"--py_pass_path={environment.ROOT}/docs/examples/demo/passes.py"
    ours = [*engines.Omkit.compile_command(source, "."), rule]
    return bench.race_processes(f"{nodes} nodes", ours, [chain.__file__, source, "."], memory=False)


@dataclass(frozen=True)
class Suite:
    title: str
    models: tuple[str, ...]
    measure: Callable
    unit: str = "ms"
    table: Callable | None = None  # For a suite whose rows are no comparison with the peers.


SUITES = {
    "latency": Suite("Latency in float32", REFERENCE_MODELS, latency),
    "one-thread": Suite("Latency on one thread", REFERENCE_MODELS, partial(latency, threads=1)),
    "batch": Suite("Latency at batch 8", REFERENCE_MODELS, batch_of_eight),
    "lengths": Suite("Latency with another length on every call", TEXT_MODELS, changing_length),
    "int8": Suite("Latency of quantised models", ("minilm_int8", "resnet50_int8"), latency),
    "bf16": Suite(
        "Latency in bfloat16",
        (*REFERENCE_MODELS, "llama_decode"),
        partial(bfloat16.measure, reference=REFERENCE),
        table=bfloat16.table,
    ),
    "others": Suite("Latency of other architectures", OTHER_MODELS, latency),
    "decode": Suite("Decoding, for each token", ("llama_decode",), decoding),
    "first-result": Suite(
        "Load and first result", REFERENCE_MODELS, partial(fresh_process, memory=False)
    ),
    "memory": Suite(
        "Peak memory when running", REFERENCE_MODELS, partial(fresh_process, memory=True), "MB"
    ),
    "compile": Suite("Time to compile", REFERENCE_MODELS, partial(compiling, memory=False)),
    "compile-memory": Suite(
        "Peak memory when compiling", REFERENCE_MODELS, partial(compiling, memory=True), "MB"
    ),
    "chain": Suite("Time to compile a chain with a Python rule", ("100000",), long_chain),
    "call": Suite(
        "One call, on a model of one op", ("Python", "C++", OWN_OUTPUT, "ACL"), one_call, "µs"
    ),
    "callers": Suite(
        "Throughput of two callers",
        ("resnet50", "mobilenet_v2", "minilm", "bert_base", "click"),
        callers.measure,
        table=callers.table,
    ),
    "kernels": Suite("Latency of single ops", tuple(single_ops.CASES), single_op, "µs"),
    "floor": Suite(
        "Distance from the floor",
        (*IMAGE_MODELS, *TEXT_MODELS),
        distance_from_floor,
        table=floor.table,
    ),
}
