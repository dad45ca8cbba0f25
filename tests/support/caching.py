"""A small project whose OM shows what its Python passes saw, and builds that tell how they went."""

import json
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support.models import onnx_model, random, save
from support.programs import BIN, run, write

PASS = """\
import faulthandler, os, sys, zlib
from ge.passes import FusionBasePass, PassStage, register_fusion_pass
HERE = os.path.dirname(__file__)
{module}

@register_fusion_pass(name="{name}", stage=PassStage.{stage}{arguments})
class Tune(FusionBasePass):
    def run(self, graph, context):
        faulthandler.dump_traceback(all_threads=False)  # Unlike a print, a hit does not repeat it.
{hook}
        node = [n for n in graph.get_direct_nodes() if n.type == "LeakyRelu"][{node}]
        node.set_attr("negative_slope", zlib.crc32(repr(value).encode()) / 2**32)
"""


def pass_source(hook, module="", name="Tune", node=0, stage="AFTER_INFER_SHAPE", arguments=""):
    """A pass that runs `hook`, and stamps the `value` that it sets on one of the model's nodes."""
    hook = textwrap.indent(textwrap.dedent(hook), " " * 8)
    module = textwrap.dedent(module)
    return PASS.format(
        hook=hook, module=module, name=name, node=node, stage=stage, arguments=arguments
    )


def save_model(path="model.onnx", seed=0, rows=2, graph_name="graph"):
    text = f"""(float[{rows},4] x) => (a, b, c) {{
        h = Mul(x, weight)  a = LeakyRelu(h)  b = LeakyRelu(a)  c = LeakyRelu(b) }}"""
    model = onnx_model(text, {"weight": random(4, seed=seed)})
    model.graph.name = graph_name
    return save(model, path)


def make_project(files, root=".", **model):
    Path(root, "passes").mkdir(parents=True, exist_ok=True)
    save_model(Path(root, "model.onnx"), **model)
    for name, text in files.items():
        write(Path(root, name), text)


def command(*flags, program="atc", output="model"):
    return [
        BIN / program,
        "--model=model.onnx",
        f"--output={output}",
        "--py_pass_path=passes",
        *flags,
    ]


@dataclass
class Build:
    om: bytes
    output: str
    loaded_python: bool
    report: dict

    @property
    def summary(self):
        (line,) = re.findall(r"^Cache: .*", self.output, re.MULTILINE)
        return line

    @property
    def warnings(self):
        return re.findall(r"^Warning: .*", self.output, re.MULTILINE)

    @property
    def hooks(self):
        """The files whose passes really ran, in order."""
        return re.findall(r'\(most recent call first\):\n  File ".*/(\w+)\.py"', self.output)

    def assert_all_hits(self):
        assert re.match(r"Cache: \d+ hits?, 0 misses, [\d.]+ s saved", self.summary), self.output
        assert not self.loaded_python
        return self


def build(*flags, cwd=".", env=None, program="atc", under=(), **options):
    """Compiles the project in `cwd`. `under` is a command that runs the compiler."""
    # The loader's log goes through standard error, so the environment is the same in each build.
    output = run(
        *under,
        *command("--report=report.json", *flags, program=program),
        cwd=cwd,
        env={"LD_DEBUG": "files", "no_proxy": "*"} | (env or {}),
        **options,
    )
    loader_line = r" +\d+:\t.*\n"
    return Build(
        om=Path(cwd, "model.om").read_bytes(),
        output=re.sub(loader_line, "", output),
        loaded_python="libpython" in "".join(re.findall(loader_line, output)),
        report=json.loads(Path(cwd, "report.json").read_text()),
    )


def build_and_compare(*flags, **options):
    """A build that must write the bytes that one without a cache does."""
    cached = build(*flags, **options)
    assert cached.om == build(*flags, "--cache_mode=off", **options).om, cached.output
    return cached


def machine(name):
    """The environment of another user, whose cache is empty."""
    home = Path(name).absolute()
    return {"HOME": home, "XDG_CACHE_HOME": home / ".cache", "USER": name, "HOSTNAME": name}
