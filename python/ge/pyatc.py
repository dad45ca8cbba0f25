"""atc's command line, run in this interpreter, which therefore needs no libpython."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

__all__ = ["main"]

# The restarted interpreter puts its environment and path back as atc's own would have them.
_RESTARTED = """
import os, sys
seed = sys.argv.pop(1)
os.environ.update(PYTHONHASHSEED=seed) if seed else os.environ.pop("PYTHONHASHSEED")
sys.path[:] = [folder for folder in sys.path if folder]
sys.path.insert(0, sys.argv[1])
import ge
del sys.path[0]
from ge.pyatc import _run_as_atc
_run_as_atc(sys.argv[2:])
"""


def main(cmdline_argv0: str | None = None, args: Sequence[str] | None = None) -> NoReturn:
    """Exits with atc's code. Passes that this program has registered take part.

    `args` are by default the program's own. `cmdline_argv0` is accepted for GE's callers.
    """
    from ge import _bridge

    words = sys.argv[1:] if args is None else args
    sys.stdout.flush()
    sys.exit(_bridge.atc_main([os.fsencode(word) for word in words]))


def run_program() -> NoReturn:
    """The pyatc program. The cache needs a fixed hash seed, which takes a new interpreter."""
    os.execve(sys.executable, *_command(sys.argv[1:], os.environ))


def _command(args: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The words and the environment of a process that runs atc in a new interpreter."""
    seed = env.get("PYTHONHASHSEED", "")
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    words = [sys.executable, "-X", "utf8", "-c", _RESTARTED, seed, site, *args]
    return words, {**env, "PYTHONHASHSEED": "0"}


def _run_as_atc(args: Sequence[str]) -> NoReturn:
    import _locale
    import signal

    from ge import _bridge

    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for the compiler.
    # The cache does not watch these, so plug-ins find them as in atc.
    sys.argv[:], sys.orig_argv[:] = [""], []
    _locale.setlocale(_locale.LC_CTYPE, "C")
    _bridge.vouch_for_interpreter()
    main(args=args)


if __name__ == "__main__":
    run_program()
