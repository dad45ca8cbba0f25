"""Compares omkit with unoptimised ONNX Runtime on random graphs.

cd tests && python -m differential.compare FIRST_SEED COUNT
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from differential.random_graphs import random_graph
from differential.reference import Reference
from ge.graph import Graph
from ge.offline_compile import build_initialize, build_model, save_model
from ge.rt2 import Model
from support.models import compile_model, save

BATCH = 100


def with_atc(model):
    return compile_model(model, "--cache_mode=off", "--export_compile_stat=0")


def in_this_process(model):
    """Starting atc would take longer than all the rest, but a Graph holds no defaults."""
    if {x.name for x in model.graph.input} & {x.name for x in model.graph.initializer}:
        return with_atc(model)
    save_model("model", build_model(Graph.from_onnx(save(model))))
    return Model("model.om")


def check(seed, compile_graph=with_atc):
    model, runs = random_graph(seed)
    compiled = compile_graph(model)
    reference = Reference(model)
    for feeds in runs:
        reference.check(compiled.run(feeds), feeds)


def faults_of(seeds):
    faults = []
    build_initialize({"cache_mode": "off", "export_compile_stat": "0"})
    for seed in seeds:
        try:
            check(seed, in_this_process)
        except Exception as error:
            faults.append(f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())}")
    return faults


def faults_in_a_child(seeds):
    """A crash is traced to its seed by halving."""
    try:
        with ProcessPoolExecutor(1, get_context("fork")) as child:
            return child.submit(faults_of, seeds).result()
    except BrokenProcessPool:
        half = len(seeds) // 2
        if half == 0:
            return [f"seed {seeds[0]}: the process died"]
        return faults_in_a_child(seeds[:half]) + faults_in_a_child(seeds[half:])


def main(first, count):
    failures = 0
    for done in range(0, count, BATCH):
        seeds = range(first, first + count)[done : done + BATCH]
        for fault in faults_in_a_child(seeds):
            failures += 1
            print(fault[:400])
        print(f"{done + len(seeds) - failures} of {done + len(seeds)} graphs agree", flush=True)
    return failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(1 if main(*map(int, sys.argv[1:])) else 0)
