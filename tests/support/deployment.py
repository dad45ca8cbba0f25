"""An installed runtime, and the ACL program that is built against it."""

import shlex

import numpy as np

from support.models import onnx_model
from support.programs import ROOT, run

BUILD = ROOT / "build"


def install_runtime(folder):
    """Moved after it is installed, as an unpacked tarball is."""
    run("cmake", "--install", BUILD, "--component", "runtime", "--prefix", folder / "staged")
    return (folder / "staged").rename(folder / "omkit")


def build_acl_client(prefix):
    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    found = run("pkg-config", "--cflags", "--libs", "ascendcl", env=search)
    assert "-lascendcl" in found
    program = prefix.parent / "acl_client"
    source = ROOT / "tests/runtime/programs/acl_client.c"
    linking = [*shlex.split(found), f"-Wl,-rpath,{prefix}/lib", "-pthread"]
    run("cc", "-std=c11", "-pedantic-errors", source, *linking, "-o", program)
    return program


def in_cann(script, command, *arguments, **options):
    """Runs a strict shell's command, with $1 and so on, after it has sourced a set_env.sh."""
    return run("bash", "-euc", f'source "$0"\n{command}', script, *arguments, **options)


def cann_variables(script=BUILD / "bin/set_env.sh", **options):
    """The whole environment after the script."""
    entries = in_cann(script, "env -0", **options).split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries)


def affine_model(dims):
    """y = 2x + 1, as that program expects."""
    text = f"(float[{dims}] x) => (y) {{ t = Mul(x, two) [shift] y = Add(t, one) }}"
    model = onnx_model(text, {"two": np.float32(2), "one": np.float32(1)})
    model.metadata_props.add(key="labels", value="cat\0dog")
    return model
