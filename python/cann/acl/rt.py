"""Devices, contexts, streams, events, callbacks and memory: `x_y` is C's aclrtXY."""

from typing import TYPE_CHECKING

from acl import _absent, _threads
from acl._native import rt as _rt
from acl._native.rt import *  # noqa: F403

_REPORT_TIMEOUT = 507012
_LONGEST_WAIT_MS = 100


def process_report(timeout: int) -> int:  # type: ignore[no-redef]
    """Runs one callback, after waiting up to `timeout` milliseconds, or without end for -1."""
    # In short waits, so that Ctrl-C and stop_thread are noticed.
    while True:
        wait = timeout if 0 <= timeout <= _LONGEST_WAIT_MS else _LONGEST_WAIT_MS
        status = _rt.process_report(wait)
        if status != _REPORT_TIMEOUT or _threads.should_stop_waiting() or timeout == wait:
            return status
        if timeout > 0:
            timeout -= wait


if not TYPE_CHECKING:
    __getattr__ = _absent.refusal(__name__)
