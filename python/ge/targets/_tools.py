from __future__ import annotations

import os
import sys
from collections.abc import Mapping

from ge.targets._errors import TargetError, ToolError, describe_end


def run_tool(*command: str | os.PathLike[str], env: Mapping[str, str] | None = None) -> None:
    """Runs a program, with no shell. If it fails, the user sees the end of what it printed."""
    import subprocess  # Slow to import, and not every job needs it.

    program = os.fspath(command[0])
    sys.stdout.flush()
    try:
        status = subprocess.call(command, env=env)
    except OSError as error:
        raise TargetError(
            f"cannot run '{program}': {error.strerror}; install the vendor's tools again"
        ) from None
    if status != 0:
        raise ToolError(f"'{program}' {describe_end(status)}")
