"""The words for what went wrong in a job."""

import re
import signal


class TargetError(Exception):
    """A mistake that the user can mend. `atc` shows only its message, which should say how."""


class ToolError(Exception):
    """The vendor's tool failed. `atc` adds the end of what it printed."""


def describe_end(status: int) -> str:
    """How a process ended, from a status as `subprocess` gives it."""
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed, perhaps for want of memory (--target_option=jobs=1 needs least)"
    return f"crashed ({signal.strsignal(-status)})"


def without_colours(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text)
