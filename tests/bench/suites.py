"""What is measured. Each suite gives, for one model, one number for each engine; less is better."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import budget
import callers
import chain
import engines
import environment
import floor
import numpy as np
import onnx
import op_sweep
import python_calls
import single_ops
from errors import INT8_TOLERANCE, TOLERANCE, greatest_error
from ways import as_exported, batch_of_eight, changing_length, decoding, sample_inputs
from workers import (
    REFERENCE,
    EngineError,
    Setting,
    Worker,
    output_of,
    outputs,
    run_to_end,
    start,
)

# ONNX Runtime's optimiser alone moves a quantised ViT by more than INT8_TOLERANCE.
INT8_REFERENCE = "ONNX Runtime as written"

OWN_OUTPUT = "C++, own output memory"

IMAGE_MODELS = ("resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "vit_small")
TEXT_MODELS = ("minilm", "bert_base", "llama_small")
REFERENCE_MODELS = (*IMAGE_MODELS, *TEXT_MODELS, "click")
OTHER_MODELS = (
    "squeezenet", "densenet121", "convnext_tiny", "regnet_y_800mf", "swin_tiny", "distilgpt2",
    "lstm", "gru", "whisper_encoder", "wav2vec2",
)  # fmt: skip
# Whoever profiles one of these to tune for it moves it to OTHER_MODELS, and adds a new one.
UNTUNED_MODELS = (
    "inception_v3", "shufflenet_v2", "mobilenet_v3", "efficientnet_v2_s", "mc3_18", "segformer_b0",
    "mobilevit", "poolformer", "t5_encoder", "deberta",
)  # fmt: skip
INT8_MODELS = (*IMAGE_MODELS, *TEXT_MODELS, "yolov8n")
PUBLISHED_TEXT_MODELS = ("minilm", "bert_base", "smollm2")
PUBLISHED_MODELS = (
    "resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0", "dinov2_small",
    *PUBLISHED_TEXT_MODELS,
)  # fmt: skip


@dataclass(frozen=True)
class Row:
    model: str
    results: dict[str, float]
    error: float | None = None
    agrees: bool = True  # With the reference, within the suite's tolerance.


class Bench:
    """Measures one model, in a folder of its own."""

    def __init__(self, options, folder, threads=None):
        self.options = options
        self.folder = folder
        self.threads = threads or options.threads

    def source(self, model):
        return environment.model_path(self.options.models, model)

    def save_inputs(self, inputs):
        paths = [self.folder / f"inputs{index}.npz" for index in range(len(inputs))]
        for path, feeds in zip(paths, inputs, strict=True):
            np.savez(path, **feeds)
        return paths

    def prepare(self, source, inputs):
        """Has each engine write its own optimised form. Returns the arguments for loading it."""
        for engine in engines.ENGINES:
            with Worker(engine) as worker:
                worker.call("compile", source, self.folder, self.threads)
        return source, self.folder, self.threads, self.save_inputs(inputs)

    def race(self, model, source, inputs, tolerance=TOLERANCE, reference=REFERENCE):
        paths = self.save_inputs(inputs)
        with start(self, source, Setting(reference), paths) as worker:
            expected = outputs(self, worker, paths)
        with ExitStack() as stack:
            workers = {}
            for engine in engines.ENGINES:
                try:
                    worker = start(self, source, Setting(engine), paths)
                except EngineError:
                    if engine in ("omkit", REFERENCE):
                        raise
                    print(f"{engine} cannot run {model}, and is left out", flush=True)
                else:
                    workers[engine] = stack.enter_context(worker)
            error = greatest_error(outputs(self, workers["omkit"], paths), expected)
            turns = self.alternate(
                workers, lambda engine: median(workers[engine].call("time", self.options.seconds))
            )
        return Row(model, turns, error, agrees=error <= tolerance)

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


def latency(bench, model, way=as_exported):
    return bench.race(model, *way(model, bench.source))


def int8_latency(bench, model, way=as_exported):
    source, inputs = way(model, lambda name: environment.quantized_path(bench.source(name)))
    return bench.race(model, source, inputs, INT8_TOLERANCE, INT8_REFERENCE)


def within_budget(bench, model, way=as_exported, max_error=1e-3):
    return budget.within_budget(bench, model, max_error, way)


def one_call(bench, api):
    source = bench.folder / "call.onnx"
    case = single_ops.Case(api, "y = Relu(x)", x=single_ops.normal(1, 8))
    onnx.save(case.model(), source)
    if api == "Python":
        # Many inputs in a pass, so that reading the clock is no large share of it.
        return bench.race(api, source, [case.inputs] * 100)
    run_to_end(engines.Omkit.compile_command(source, "."), bench.folder)
    if api in python_calls.APIS:
        script, names = (
            (sys.executable, python_calls.__file__),
            {"omkit": api, REFERENCE: REFERENCE},
        )
        return Row(
            api, bench.alternate(names, lambda x: float(output_of(*script, names[x], bench.folder)))
        )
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
    loading = bench.prepare(source, [sample_inputs(source)])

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
    table: Callable | None = None  # In place of the usual one.
    threads: int | None = None


def in_every_way(prefix, title, models, text_models, measure, **rest):
    """The suite PREFIX, and three more: on one thread, at batch 8 and with changing lengths."""
    return {
        prefix: Suite(title, models, measure, **rest),
        f"{prefix}-one-thread": Suite(f"{title}, one thread", models, measure, threads=1, **rest),
        f"{prefix}-batch": Suite(
            f"{title}, batch 8", models, partial(measure, way=batch_of_eight), **rest
        ),
        f"{prefix}-lengths": Suite(
            f"{title}, a new length on every call",
            text_models,
            partial(measure, way=changing_length),
            **rest,
        ),
    }


def against_bfloat16(mode):
    measure = partial(budget.in_mode, mode=mode, way=as_exported)
    title = f"`{mode}` against OpenVINO's bfloat16"
    return Suite(title, (*IMAGE_MODELS, *TEXT_MODELS), measure, table=budget.table)


SUITES = {
    **in_every_way(
        "budget",
        "`--max_error=1e-3`",
        PUBLISHED_MODELS,
        PUBLISHED_TEXT_MODELS,
        within_budget,
        table=budget.table,
    ),
    "wide-budget": Suite(
        "`--max_error=5e-2`",
        PUBLISHED_MODELS,
        partial(within_budget, max_error=5e-2),
        table=budget.table,
    ),
    "float16": against_bfloat16("mixed_float16"),
    "bfloat16": against_bfloat16("mixed_bfloat16"),
    **in_every_way("int8", "Quantised models", INT8_MODELS, TEXT_MODELS, int8_latency),
    **in_every_way("float32", "float32", REFERENCE_MODELS, TEXT_MODELS, latency),
    "others": Suite("float32, ten more architectures", OTHER_MODELS, latency),
    "untuned": Suite("float32, ten architectures never profiled", UNTUNED_MODELS, latency),
    "decode": Suite("float32, one token", ("llama_decode",), partial(latency, way=decoding)),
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
        "One call, on a model of one op",
        ("Python", "C++", OWN_OUTPUT, "ACL", *python_calls.APIS),
        one_call,
        "µs",
    ),
    "callers": Suite(
        "Throughput of two callers",
        ("resnet50", "mobilenet_v2", "minilm", "bert_base", "click"),
        callers.measure,
        table=callers.table,
    ),
    "kernels": Suite(
        "Single ops: ONNX Runtime's time over ours",
        tuple(single_ops.FAMILIES),
        op_sweep.measure,
        table=op_sweep.table,
    ),
    "floor": Suite(
        "Distance from the floor",
        (*IMAGE_MODELS, *TEXT_MODELS),
        distance_from_floor,
        table=floor.table,
    ),
}
