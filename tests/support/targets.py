"""Targets of a few lines, whose code no driver runs, and builds that tell which jobs they ran."""

import os
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support.models import onnx_model, random, save
from support.programs import atc, write

TARGET = """\
import hashlib, os, signal, subprocess, sys, time
from pathlib import Path
from ge.targets import Target, TargetError, register_target, run_tool

def note(job, model):
    with open(os.environ["JOBS"], "a") as jobs:
        print(job, *[node.op_type for node in model.nodes], file=jobs)

@register_target(device="acme")
class Acme(Target):
    def __init__(self, setup):
        self.setup, self.salt = setup, ""
{setup}

    def check(self, model):
        note("check", model)
{check}
        refused = [node for node in model.nodes if node.op_type == "Erf"]
        return {{node: f"no Erf of {{node.inputs[0]}} in {{node.name}}" for node in refused}}

    def compile(self, model):
        note("compile", model)
{compile}
        return hashlib.sha256(model.onnx + str(self.salt).encode()).digest()
"""


def write_target(path="acme.py", **bodies):
    """It refuses Erf. `setup`, `check` and `compile` are what those methods do first."""
    code = {
        name: textwrap.indent(textwrap.dedent(bodies.get(name, "")), " " * 8)
        for name in ("setup", "check", "compile")
    }
    return write(path, TARGET.format(**code))


def save_two_parts(seeds=(0, 1), prefix="", rows="2"):
    text = f"""(float[{rows},8] x) => (y) {{
        [{prefix}first] {prefix}a = MatMul(x, u)  [{prefix}leak] {prefix}b = LeakyRelu({prefix}a)
        [{prefix}between] c = Erf({prefix}b)
        [{prefix}second] d = MatMul(c, v)  [{prefix}last] y = Tanh(d) }}"""
    weights = {"u": random(8, 8, seed=seeds[0]), "v": random(8, 8, seed=seeds[1])}
    return save(onnx_model(text, weights))


@dataclass
class Build:
    output: str
    jobs: list
    om: bytes

    @property
    def compiled(self):
        return sorted(
            job.removeprefix("compile ") for job in self.jobs if job.startswith("compile")
        )

    @property
    def summary(self):
        return re.search(r"^Cache: .*", self.output, re.MULTILINE)[0]


def build(*flags, target="acme.py", env=None, **options):
    """Compiles model.onnx to model.om. Temporary files go to tmp/."""
    jobs, om = write("jobs.txt", "").absolute(), Path("model.om")
    os.makedirs("tmp", exist_ok=True)
    output = atc(
        *("--model=model.onnx", "--output=model", f"--target={target}", *flags),
        env={"JOBS": jobs, "TMPDIR": Path("tmp").absolute(), "no_proxy": "*"} | (env or {}),
        **options,
    )
    return Build(output, jobs.read_text().splitlines(), om.read_bytes() if om.exists() else b"")


def failure(*flags, **options):
    """The message of a build that must fail, and leave an earlier OM and no temporary file."""
    write("model.om", "earlier")
    done = build(*flags, status=255, **options)
    assert (done.om, os.listdir("tmp")) == (b"earlier", [])
    return done.output


def build_watching_programs(*flags, env=None, **options):
    """Also returns the names of the programs that ran, with "libpython" if one loaded that."""
    logs = Path("loader").absolute()
    logs.mkdir()
    watched = {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": logs / "log"}
    done = build(*flags, env=watched | (env or {}), **options)
    text = "".join(log.read_text() for log in logs.iterdir())
    programs = [Path(path).name for path in re.findall(r"transferring control: (.*)", text)]
    for log in logs.iterdir():
        log.unlink()
    logs.rmdir()
    return done, sorted(programs) + ["libpython"] * ("libpython" in text)
