"""Making files for an NPU's driver, and running them in a process of their own."""

import sys
import textwrap
from pathlib import Path

from support.models import save
from support.programs import atc, run, write

PRELUDE = """
import ctypes, os
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from ge.rt2 import Error, Model

def failure_of(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except Error as error:
        return str(error)
    raise AssertionError("it did not fail")
"""


def compile_in(folder, model, *flags):
    """Returns the OM. It needs no working folder, so that several tests can share a file."""
    source = save(model, Path(folder, "model.onnx").absolute())
    atc(f"--model={source}", "--output=model", "--cache_mode=off", *flags, cwd=folder)
    return source.with_suffix(".om")


def compile_with_code(model, device, code):
    """One part, whose code is these bytes."""
    Path("code").write_bytes(code)
    target = f"""
        from ge.targets import Target, register_target

        @register_target(device="{device}")
        class Literal(Target):
            def check(self, model):
                return {{}}

            def compile(self, model):
                return open({str(Path("code").absolute())!r}, "rb").read()
    """
    return compile_in(".", model, f"--target={write('literal.py', target)}")


def run_python(script, **options):
    """A driver stays open for as long as its process lasts."""
    return run(sys.executable, "-c", PRELUDE + textwrap.dedent(script), **options)
