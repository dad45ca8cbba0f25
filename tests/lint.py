"""Runs ruff, mypy, clang-format and clang-tidy on all the code, after a build in build/."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = ROOT / "build"
OPTIONAL = {ROOT / "runtime_rt2/cuda", ROOT / "runtime_rt2/drivers/qnn"}
ROOMS = ["atc", "cache", "compiler", "docs", "python", "runtime_rt2", "tests"]
NEEDS_PEER_HEADERS = ROOT / "tests/bench/programs/onnxruntime_call.cc"

# From release 22 on, clang-tidy skips system headers, which makes it three times as fast.
CLANG_TIDY = [
    "clang-tidy-22",
    "--quiet",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-deprecated-declarations",  # GCC 12's own std::stable_sort raises it.
]


def passes(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout, done.stderr, sep="", flush=True)
    return done.returncode == 0


def sources(*suffixes):
    paths = (path for room in ROOMS for path in (ROOT / room).rglob("*"))
    return sorted(path for path in paths if path.suffix in suffixes)


def as_clang_command(command):
    """clang takes none of nvcc's own options."""
    nvcc, *words = command["command"].split()
    toolkit = Path(nvcc).parents[1]
    paths = [word.replace("=", " ") for word in words if word.startswith(("-I", "-isystem="))]
    return command | {
        "command": f"clang++ -x cuda --cuda-host-only --cuda-path={toolkit} -nocudalib -std=c++20 "
        f"-Wno-unknown-cuda-version -isystem {toolkit}/include/cccl {' '.join(paths)} "
        f"-c {command['file']} -o {words[words.index('-o') + 1]}"
    }


def write_database():
    """One command for each source, though kernels are compiled once for each vector target."""
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    by_source = {Path(command["file"]): command for command in commands}
    by_source |= {
        path: as_clang_command(by_source[path]) for path in by_source if path.suffix == ".cu"
    }
    (BUILD / "tidy").mkdir(exist_ok=True)
    (BUILD / "tidy/compile_commands.json").write_text(json.dumps(list(by_source.values())))
    return by_source


def is_tidy(source, command):
    """A source that passed is checked again once it has been recompiled, as for a new header."""
    if command is None:
        # Examples and test programs that the build leaves out get a neighbour's flags.
        return passes(*CLANG_TIDY, "-p", BUILD / "tidy", source)
    words = command["command"].split()
    compiled = Path(command["directory"], words[words.index("-o") + 1])
    stamp = compiled.with_suffix(".tidy")
    changed = max(path.stat().st_mtime for path in (compiled, ROOT / ".clang-tidy"))
    if stamp.exists() and stamp.stat().st_mtime > changed:
        return True
    if not passes(*CLANG_TIDY, "-p", BUILD / "tidy", source):
        return False
    stamp.touch()
    return True


def clang_tidy():
    commands = write_database()
    paths = [path for path in sources(".c", ".cc", ".cu") if path != NEEDS_PEER_HEADERS]
    # Where the build leaves these out, they have no headers to be checked with.
    paths = [path for path in paths if path in commands or OPTIONAL.isdisjoint(path.parents)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = [pool.submit(is_tidy, path, commands.get(path)) for path in paths]
    return all(result.result() for result in results)


LINTERS = {
    "ruff check": lambda: passes(sys.executable, "-m", "ruff", "check"),
    "ruff format": lambda: passes(sys.executable, "-m", "ruff", "format", "--diff"),
    "mypy": lambda: passes(sys.executable, "-m", "mypy"),
    "clang-format": lambda: passes(
        "clang-format-19", "--dry-run", "--Werror", *sources(".c", ".cc", ".h", ".cu", ".cuh")
    ),
    "clang-tidy": clang_tidy,
}


def main():
    failed = []
    for name, linter in LINTERS.items():
        print(f"{name} ...", flush=True)
        if not linter():
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
