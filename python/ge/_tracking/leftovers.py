"""Finds what could still read or write after the last hook, when nothing watches any more."""

import _thread
import gc
import sys
import time
from types import FrameType, GeneratorType

from ge._tracking import generators, tracker
from ge._tracking.origins import LIBRARIES, origin_of, standard_module_of

_POOLS = "concurrent.futures.thread"
_POLL_SECONDS = 0.002
_MAX_POLLS = 250


def _is_idle(frame: FrameType) -> bool:
    work = standard_module_of(frame) == _POOLS and frame.f_locals.get("work_queue")
    return bool(work and work.empty())


def _threads_finish() -> bool:
    """A pool's workers take a moment to run out of work, or to end."""
    for _ in range(_MAX_POLLS if _POOLS in sys.modules else 1):
        threads = sys._current_frames()
        del threads[_thread.get_ident()]
        if all(map(_is_idle, threads.values())):
            return True
        time.sleep(_POLL_SECONDS)
    return False


def _acts_at_exit(kind: type) -> bool:
    logging = sys.modules.get("logging")
    if logging and issubclass(kind, logging.Handler) and kind.__module__ != "logging":
        return True  # It is flushed and closed then.
    finalizer = next((vars(base)["__del__"] for base in kind.__mro__ if "__del__" in vars(base)), 0)
    code = getattr(finalizer, "__code__", None)
    return code is not None and origin_of(code.co_filename) not in LIBRARIES


def report() -> None:
    generators.check()
    if not _threads_finish():
        tracker.untracked("it left a thread running")
    objects = gc.get_objects()
    for kind in filter(_acts_at_exit, set(map(type, objects))):
        tracker.untracked(f"it left an object that acts when Python exits ({kind.__name__})")
    for item in [item for item in objects if type(item) is GeneratorType and item.gi_frame]:
        # Its `finally` and `with` blocks end when it is destroyed.
        if origin_of(item.gi_code.co_filename) not in LIBRARIES and item.__name__ != "<genexpr>":
            tracker.untracked(f"it left the generator {item.__name__} unfinished")
