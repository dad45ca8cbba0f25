"""python -m ge.onnxruntime: runs a program whose `onnxruntime` is ge.onnxruntime."""

import os
import shlex
import sys
from itertools import takewhile

from ge import _stand_in
from ge.onnxruntime._loading import FLAGS_VARIABLE

_USAGE = """\
usage: python -m ge.onnxruntime [--FLAG=VALUE ...] (SCRIPT | -m MODULE | -c CODE) [ARGS ...]

Runs a Python program, and its child processes, with ge.onnxruntime in ONNX Runtime's place.
Each --FLAG=VALUE goes to atc, for every model that the program opens."""


def main() -> None:
    words = sys.argv[1:]
    flags = list(takewhile(lambda word: word.startswith("--"), words))
    program = words[len(flags) :]
    if "--help" in flags or program[:1] == ["-h"]:
        print(_USAGE)
        return
    if not program:
        sys.exit(_USAGE)
    if sys.flags.ignore_environment:
        sys.exit("python -m ge.onnxruntime works through PYTHONPATH; leave out -E and -I")
    env = _stand_in.added_to(os.environ)
    if flags:
        env[FLAGS_VARIABLE] = f"{env.get(FLAGS_VARIABLE, '')} {shlex.join(flags)}".lstrip()
    # A new interpreter, with this one's options, starts the program just as it would alone: with
    # nothing imported, and as the real __main__.
    *options, last = sys.orig_argv[1 : -len(words)]
    joined = options.pop() if last == __package__ else last.removesuffix(str(__package__))
    if joined != "-m":  # As in -um.
        options.append(joined.removesuffix("m"))
    os.execve(sys.executable, [sys.executable, *options, *program], env)


if __name__ == "__main__":
    main()
