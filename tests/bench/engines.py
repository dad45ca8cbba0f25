"""The three engines behind one interface. Each lives in a process of its own, which runs this file:

engines.py ENGINE                          serves calls to a Session, one JSON line each
engines.py ENGINE MODEL.onnx FOLDER        only compiles
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def import_openvino():
    # Importing the model converter would report usage to its makers.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    return openvino


class Omkit:
    def __init__(self):
        from ge.rt2 import Model

        self.model_type = Model

    @staticmethod
    def compile_command(source, folder, flags=()):
        """The cache is off unless a flag names one."""
        atc = Path(sys.executable).parent / "atc"
        cached = any(flag.startswith("--cache_dir") for flag in flags)
        command = [atc, f"--model={source}", f"--output={folder}/model", *flags]
        return command if cached else [*command, "--cache_mode=off"]

    def compile(self, source, folder, threads, *flags):
        command = self.compile_command(source, folder, flags)
        subprocess.run(command, check=True, cwd=folder, stdout=subprocess.DEVNULL)

    def load(self, source, folder, threads):
        return self.model_type(f"{folder}/model.om", threads=threads).run


class OnnxRuntime:
    def __init__(self):
        import onnxruntime

        self.api = onnxruntime

    def options(self, threads):
        options = self.api.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        return options

    def compile(self, source, folder, threads):
        options = self.options(threads)
        options.optimized_model_filepath = f"{folder}/optimized.onnx"
        # Weights in a file of their own are mapped, which loads faster than parsing them.
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "optimized.data"
        )
        self.api.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def path(self, source, folder):
        return f"{folder}/optimized.onnx"

    def load(self, source, folder, threads):
        options = self.options(threads)
        options.graph_optimization_level = self.api.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = self.api.InferenceSession(
            self.path(source, folder), options, providers=["CPUExecutionProvider"]
        )
        return lambda feeds: session.run(None, feeds)


class OnnxRuntimeAsWritten(OnnxRuntime):
    """Runs each node of the model itself, as a reference."""

    def compile(self, source, folder, threads):
        pass

    def path(self, source, folder):
        return source


class OpenVino:
    precision = "f32"

    def __init__(self):
        self.core = import_openvino().Core()
        self.core.get_versions("CPU")  # Loads the plug-in, which is part of the library.

    def load(self, source, folder, threads):
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": threads,
            "CACHE_DIR": f"{folder}/openvino",
        }
        request = self.core.compile_model(source, "CPU", config).create_infer_request()
        return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()

    compile = load  # The first load fills the cache.


class OpenVinoBfloat16(OpenVino):
    """Its default: bfloat16 on a CPU that has the instructions, and otherwise float32."""

    def __init__(self):
        super().__init__()
        if "BF16" in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            self.precision = "bf16"


VARIANTS = {"OpenVINO bf16": OpenVinoBfloat16, "ONNX Runtime as written": OnnxRuntimeAsWritten}
ENGINES = {"omkit": Omkit, "ONNX Runtime": OnnxRuntime, "OpenVINO": OpenVino}


class Session:
    """One engine with one model and the inputs that it is run on, in turn."""

    def __init__(self, engine):
        import numpy

        self.numpy = numpy
        self.engine = engine

    def compile(self, source, folder, threads, flags=()):
        self.engine.compile(source, folder, threads, *flags)

    def use_inputs(self, paths):
        self.inputs = [dict(self.numpy.load(path)) for path in paths]

    def load(self, source, folder, threads, inputs):
        """Returns the seconds from the start of loading to the first result."""
        self.use_inputs(inputs)
        start = time.perf_counter()
        self.run = self.engine.load(source, folder, threads)
        self.run(self.inputs[0])
        return time.perf_counter() - start

    def save_outputs(self, path):
        outputs = [output.copy() for feeds in self.inputs for output in self.run(feeds)]
        self.numpy.savez(path, *outputs)

    def time(self, seconds):
        """Returns the seconds of a run, for each pass over the inputs but the first."""
        passes = []
        end = time.perf_counter() + seconds
        while len(passes) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            for feeds in self.inputs:
                self.run(feeds)
            passes.append((time.perf_counter() - start) / len(self.inputs))
        return passes[1:]

    def peak_bytes(self):
        return peak_bytes()


def peak_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


def serve(session):
    # Whatever a library prints must not be taken for an answer.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(session, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    # NumPy's own threads would spin beside the engine's.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    chosen = (ENGINES | VARIANTS)[sys.argv[1]]()
    if len(sys.argv) > 2:
        chosen.compile(sys.argv[2], sys.argv[3], threads=0)
    else:
        serve(Session(chosen))
