"""The folder whose `onnxruntime` is ge.onnxruntime. On PYTHONPATH, it reaches child processes."""

import os
import sys
from collections.abc import Mapping

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "onnxruntime", "stand-in")


def is_stand_in(folder: str) -> bool:
    """That of any installation of omkit."""
    return folder.rstrip("/").endswith("/ge/onnxruntime/stand-in")


def _others(env: Mapping[str, str]) -> list[str]:
    path = env.get("PYTHONPATH")
    return [folder for folder in path.split(os.pathsep) if not is_stand_in(folder)] if path else []


def added_to(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PYTHONPATH": os.pathsep.join([FOLDER, *_others(env)])}


def removed_from(env: Mapping[str, str]) -> dict[str, str]:
    return {**env, "PYTHONPATH": os.pathsep.join(_others(env))} if "PYTHONPATH" in env else {**env}


def withdraw() -> None:
    """From now on, this process and its children import the real one."""
    if any(map(is_stand_in, sys.path)):
        sys.path[:] = [folder for folder in sys.path if not is_stand_in(folder)]
        os.environ.update(removed_from(os.environ))
