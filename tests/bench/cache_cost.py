"""Times what the cache saves and costs when bert_base is compiled with three Python passes.

.venv/bin/python tests/bench/cache_cost.py
"""

import argparse
import filecmp
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import environment

PASSES = f"--py_pass_path={environment.HERE / 'bert_passes.py'}"


def compile_once(model, folder, name, flags):
    """Returns the seconds and the console's text."""
    output = folder / f"{name}.om"
    output.unlink(missing_ok=True)  # Freeing the old file's pages is no part of a compile.
    if name == "cold":
        shutil.rmtree(folder / "cold", ignore_errors=True)
    command = [Path(sys.executable).parent / "atc", f"--model={model}", f"--output={name}", *flags]
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return seconds, done.stdout


def measure(model, folder, variants, rounds):
    compile_once(model, folder, "warm", variants["warm"])
    seconds = {name: [] for name in variants}
    for _ in range(rounds):
        for name, flags in variants.items():
            taken, console = compile_once(model, folder, name, flags)
            seconds[name].append(taken)
            if name == "warm" and (" 0 misses" not in console or "uncacheable" in console):
                sys.exit(f"The warm compile was not all hits:\n{console}")
    for name in ("warm", "cold"):
        if not filecmp.cmp(folder / f"{name}.om", folder / "off.om", shallow=False):
            sys.exit(f"The {name} compile wrote other bytes than the one with no cache.")
    return {name: median(times) * 1e3 for name, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=environment.HOME / "models")
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    model = environment.model_path(options.models, "bert_base")
    variants = {
        "plain": [],
        "warm": [PASSES, "--cache_dir=warm"],
        "off": [PASSES, "--cache_mode=off"],
        "cold": [PASSES, "--cache_dir=cold"],
    }
    with tempfile.TemporaryDirectory(prefix="omkit-bench-") as folder, socket.socket() as silent:
        ms = measure(model, Path(folder), variants, options.rounds)
        silent.bind(("127.0.0.1", 0))
        silent.listen()
        remote = f"--remote_cache=http://127.0.0.1:{silent.getsockname()[1]}"
        stalled = compile_once(model, Path(folder), "cold", [*variants["cold"], remote])[0] * 1e3
    print(f"No plug-ins                    {ms['plain']:6.0f} ms")
    print(
        f"Three passes, warm cache       {ms['warm']:6.0f} ms, {ms['warm'] - ms['plain']:+.0f} ms"
    )
    print(f"Three passes, cache off        {ms['off']:6.0f} ms")
    print(f"Three passes, empty cache      {ms['cold']:6.0f} ms, {ms['cold'] / ms['off'] - 1:+.1%}")
    print(f"The same, with a silent server {stalled:6.0f} ms, {stalled - ms['cold']:+.0f} ms")


if __name__ == "__main__":
    main()
