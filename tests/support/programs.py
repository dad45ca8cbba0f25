"""Running the programs as a user does. They stand beside the Python that runs the tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def run(*command, env=None, status=0, **options):
    """Returns all that the command printed, after checking its exit code. `env` adds variables."""
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=300,
        check=False,
        **options,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def atc(*flags, **options):
    return run(BIN / "atc", *flags, **options)


def omrun(*flags, **options):
    return run(BIN / "omrun", *flags, **options)


def write(path, text):
    """Writes an indented block of text, such as a pass's source, and returns the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path
