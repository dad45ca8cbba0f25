"""Drives the engines' processes."""

import json
import signal
import subprocess
import sys
from dataclasses import dataclass
from tempfile import mkdtemp

import engines
import environment
import numpy as np

REFERENCE = "ONNX Runtime"


@dataclass(frozen=True)
class Setting:
    engine: str
    quantizer: str = ""  # One of quantize.py's.
    flags: tuple[str, ...] = ()

    def __str__(self):
        return f"{self.engine}, {self.quantizer} int8" if self.quantizer else self.engine


class EngineError(Exception):
    pass


class Worker:
    """An engine's Session. Between calls its process is stopped, with all its spinning threads."""

    def __init__(self, engine, script=engines.__file__):
        self.engine = engine
        self.process = subprocess.Popen(
            [sys.executable, script, engine],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def call(self, method, *arguments):
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps([method, *arguments], default=str), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise EngineError(f"{self.engine} failed to {method}: {arguments}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(answer)


def start(bench, source, setting, inputs):
    """Returns a worker that has loaded the model."""
    if setting.quantizer:
        source = environment.quantized_path(source, setting.quantizer)
    loading = source, mkdtemp(dir=bench.folder), bench.threads
    worker = Worker(setting.engine)
    worker.call("compile", *loading, setting.flags)
    worker.call("load", *loading, inputs)
    return worker


def outputs(bench, worker, inputs):
    worker.call("use_inputs", inputs)
    worker.call("save_outputs", bench.folder / "outputs.npz")
    return list(dict(np.load(bench.folder / "outputs.npz")).values())


# A process inherits its parent's size as its least peak, so a small one starts what is measured.
LAUNCHER = """
import os, sys, time
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss * 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def output_of(*command, folder=None):
    words = list(map(str, command))
    return subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_to_end(command, folder):
    """Returns the seconds and the peak bytes of a whole process."""
    printed = output_of(sys.executable, "-I", "-S", "-c", LAUNCHER, *command, folder=folder)
    seconds, peak_bytes = printed.split()
    return float(seconds), int(peak_bytes)
